package istio

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func webPolicy(policy string) string {
	return object("DestinationRule", "shop/web", `host: web, trafficPolicy: {`+policy+`}`)
}

// withMirror has web as its destination and as its mirror.
var withMirror = shop(`{mirror: {host: web}, ` + toWeb + `}`)

// expectServed wants the policy on the destination and on its mirror, and a warning for each of the fields.
func expectServed(t *testing.T, got rollout.Reading, want traffic.ClusterPolicy, section, fields string) {
	t.Helper()
	var warnings lines
	for field := range strings.FieldsSeq(fields) {
		code, rest, hasCode := strings.Cut(field, ":")
		if !hasCode {
			code = string(IgnoredIstioField)
			rest = field
		}
		warnings = append(warnings, "warning "+code+" DestinationRule spec.trafficPolicy."+section+"."+rest)
	}
	expect(t, got, lines{"80 shop.test -> shop/web:8080*1 copy shop/web 100%"}, warnings)
	if t.Failed() {
		return
	}
	for _, backend := range []traffic.Backend{got.Routes[0].Backends[0], got.Routes[0].Mirrors[0].Backend} {
		if diff := cmp.Diff(want, backend.Policy); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

type tuningCase[T any] struct {
	written  string
	want     T
	warnings string
}

func runTuning[T any](t *testing.T, section string, policy func(T) traffic.ClusterPolicy, cases []tuningCase[T]) {
	for _, c := range cases {
		t.Run(c.written, func(t *testing.T) {
			got := read(options(t), load(t, public, web, withMirror, webPolicy(section+`: {`+c.written+`}`)))
			expectServed(t, got, policy(c.want), section, c.warnings)
		})
	}
}

func TestOutlierDetection(t *testing.T) {
	type ejection = traffic.Ejection
	const split = `splitExternalLocalOriginErrors: true, `
	policy := func(e ejection) traffic.ClusterPolicy { return traffic.ClusterPolicy{Ejection: e} }
	runTuning(t, "outlierDetection", policy, []tuningCase[ejection]{
		{``, ejection{ServerErrors: 5}, ""},
		{
			`consecutive5xxErrors: 7, interval: 1m, baseEjectionTime: 1h, maxEjectionPercent: 50, minHealthPercent: 30`,
			ejection{ServerErrors: 7, Interval: time.Minute, Time: time.Hour, MaxPercent: 50, MinHealthyPercent: 30},
			"",
		},
		{`consecutiveGatewayErrors: 2`, ejection{ServerErrors: 5, GatewayErrors: 2}, ""},
		{`consecutiveGatewayErrors: 2, consecutive5xxErrors: 0`, ejection{GatewayErrors: 2}, ""},
		{`consecutive5xxErrors: 0, interval: 1s, maxEjectionPercent: 100`, ejection{Off: true}, ""},
		{split + `consecutiveLocalOriginFailures: 3`, ejection{ServerErrors: 5, SplitLocal: true, LocalErrors: 3}, ""},
		{split + `consecutive5xxErrors: 0`, ejection{SplitLocal: true, LocalErrors: 5}, ""},
		{`consecutiveLocalOriginFailures: 3`, ejection{ServerErrors: 5}, "consecutiveLocalOriginFailures"},
		{`consecutiveErrors: 1`, ejection{ServerErrors: 5}, "consecutiveErrors"},
		{`outlierDetectionHttpErrorCodes: [429]`, ejection{ServerErrors: 5}, "outlierDetectionHttpErrorCodes"},
		{
			`interval: 1ms, baseEjectionTime: 1s, maxEjectionPercent: 101, minHealthPercent: -1`,
			ejection{ServerErrors: 5, Time: time.Second},
			"interval maxEjectionPercent minHealthPercent",
		},
		{
			`interval: soon, intreval: 1s`,
			ejection{ServerErrors: 5},
			"InvalidIstioField:interval UnknownIstioField:intreval",
		},
	})
}

func TestConnectionPool(t *testing.T) {
	type pool = traffic.Pool
	policy := func(p pool) traffic.ClusterPolicy { return traffic.ClusterPolicy{Pool: p} }
	runTuning(t, "connectionPool", policy, []tuningCase[pool]{
		{``, pool{}, ""},
		{
			`http: {http1MaxPendingRequests: 1, http2MaxRequests: 2, maxRequestsPerConnection: 3, maxRetries: 4,
			  maxConcurrentStreams: 5}`,
			pool{MaxPending: 1, MaxRequests: 2, RequestsPerConnection: 3, MaxRetries: 4, MaxStreams: 5},
			"",
		},
		{
			`tcp: {maxConnections: 100, connectTimeout: 30ms, maxConnectionDuration: 1h, idleTimeout: 1m}`,
			pool{MaxConnections: 100, ConnectTimeout: 30 * time.Millisecond, MaxAge: time.Hour, IdleTimeout: time.Minute},
			"",
		},
		{`tcp: {idleTimeout: 1m}, http: {idleTimeout: 1s}`, pool{IdleTimeout: time.Second}, ""},
		{`http: {idleTimeout: 0s}`, pool{IdleTimeout: 8760 * time.Hour}, ""},
		{`tcp: {tcpKeepalive: {}}`, pool{Keepalive: traffic.Keepalive{On: true}}, ""},
		{
			`tcp: {tcpKeepalive: {time: 2h, interval: 1m, probes: 9}}`,
			pool{Keepalive: traffic.Keepalive{On: true, Time: 2 * time.Hour, Interval: time.Minute, Probes: 9}},
			"",
		},
		{
			`tcp: {maxConnections: -1, connectTimeout: 1us}, http: {maxRetries: 1}`,
			pool{MaxRetries: 1},
			"tcp.maxConnections tcp.connectTimeout",
		},
		{`tcp: {maxConnections: many}`, pool{}, "InvalidIstioField:tcp.maxConnections"},
	})
}

func balancerPolicy(b traffic.Balancer) traffic.ClusterPolicy {
	return traffic.ClusterPolicy{Balancer: b}
}

func TestSimpleLoadBalancers(t *testing.T) {
	type balancer = traffic.Balancer
	least := balancer{Algorithm: traffic.LeastRequest}
	warm := func(algorithm traffic.Algorithm, percent, aggression float64) balancer {
		slowStart := traffic.SlowStart{Window: time.Minute, MinPercent: percent, Aggression: aggression}
		return balancer{Algorithm: algorithm, SlowStart: slowStart}
	}
	runTuning(t, "loadBalancer", balancerPolicy, []tuningCase[balancer]{
		{`simple: ROUND_ROBIN`, balancer{}, ""},
		{`simple: LEAST_REQUEST`, least, ""},
		{`simple: LEAST_CONN`, least, ""},
		{`simple: RANDOM`, balancer{Algorithm: traffic.Random}, ""},
		{`simple: PASSTHROUGH`, balancer{}, "simple"},
		{`simple: FASTEST`, least, "InvalidIstioField:simple"},
		{`localityLbSetting: {enabled: true}`, least, "localityLbSetting"},
		{`localityLbSetting: {enabled: false}`, least, ""},
		{`zoneAwareLbSetting: {enabled: true}`, least, "zoneAwareLbSetting"},
		{`warmupDurationSecs: 1m`, warm(traffic.LeastRequest, 0, 0), ""},
		{
			`simple: ROUND_ROBIN, warmupDurationSecs: 1s, warmup: {duration: 1m, minimumPercent: 5, aggression: 2}`,
			warm(traffic.RoundRobin, 5, 2),
			"",
		},
		{`warmup: {duration: 1m, minimumPercent: 0}`, warm(traffic.LeastRequest, 0.01, 0), ""},
		{
			`warmup: {duration: 1m, minimumPercent: 101, aggression: NaN}`,
			warm(traffic.LeastRequest, 0, 0),
			"warmup.minimumPercent warmup.aggression",
		},
		{`warmup: {aggression: 2}`, least, "warmup"},
		{`simple: RANDOM, warmupDurationSecs: 1m`, balancer{Algorithm: traffic.Random}, "warmupDurationSecs"},
	})
}

func TestConsistentHashing(t *testing.T) {
	type key = traffic.HashKey
	ring := func(k key, size uint64) traffic.Balancer {
		return traffic.Balancer{Algorithm: traffic.RingHash, Key: k, Size: size}
	}
	user := key{Header: "x-user"}
	maglev := func(size uint64) traffic.Balancer {
		return traffic.Balancer{Algorithm: traffic.Maglev, Key: user, Size: size}
	}
	hash := func(text string) string { return `consistentHash: {` + text + `}` }
	byUser := func(more string) string { return hash(`httpHeaderName: X-User, ` + more) }
	cookie := func(more string) string { return hash(`httpCookie: {name: id, ` + more + `}`) }
	readOnly := ring(key{Cookie: traffic.HashCookie{Name: "id"}}, 0)
	created := traffic.HashCookie{Name: "id", Create: true, TTL: time.Hour, Path: "/a"}
	created.Attributes = traffic.NewNames("Secure", "SameSite=Lax")
	runTuning(t, "loadBalancer", balancerPolicy, []tuningCase[traffic.Balancer]{
		{byUser(``), ring(user, 0), ""},
		{hash(`httpQueryParameterName: User`), ring(key{Query: "User"}, 0), ""},
		{hash(`useSourceIp: true`), ring(key{SourceIP: true}, 0), ""},
		{cookie(`path: /a`), readOnly, ""},
		{cookie(`ttl: 0s`), ring(key{Cookie: traffic.HashCookie{Name: "id", Create: true}}, 0), ""},
		{
			cookie(`ttl: 1h, path: /a, attributes: [{name: Secure}, {name: SameSite, value: Lax}]`),
			ring(key{Cookie: created}, 0),
			"",
		},
		{cookie(`ttl: 1h, path: "/; Domain=a.test"`), readOnly, "consistentHash.httpCookie"},
		{cookie(`ttl: 1h, attributes: [{name: a, value: "b\nc"}]`), readOnly, "consistentHash.httpCookie"},
		{byUser(`minimumRingSize: 64`), ring(user, 64), ""},
		{byUser(`minimumRingSize: 64, ringHash: {minimumRingSize: 2048}`), ring(user, 2048), ""},
		{byUser(`ringHash: {minimumRingSize: 8000000}`), ring(user, 0), "consistentHash.ringHash.minimumRingSize"},
		{byUser(`maglev: {}`), maglev(0), ""},
		{byUser(`maglev: {tableSize: 251}`), maglev(251), ""},
		{byUser(`maglev: {tableSize: 250}`), maglev(0), "consistentHash.maglev.tableSize"},
		{byUser(``) + `, warmup: {duration: 1m}`, ring(user, 0), "warmup"},
		{hash(`useSourceIp: false`), traffic.Balancer{}, "consistentHash"},
		{hash(`httpHeaderName: "a b"`), traffic.Balancer{}, "consistentHash"},
	})
}

func TestEachSectionComesWholeFromOneLevel(t *testing.T) {
	const (
		all = `loadBalancer: {simple: RANDOM}, outlierDetection: {consecutive5xxErrors: 1}, tls: {mode: DISABLE},
		  connectionPool: {tcp: {maxConnections: 1}}, `
		retries = `connectionPool: {http: {maxRetries: 2}}`
	)
	onPort := func(number string) string {
		return `portLevelSettings: [{port: {number: ` + number + `}, ` + retries + `}]`
	}
	host := traffic.ClusterPolicy{
		TLS:      traffic.BackendTLS{Mode: traffic.NoTLS},
		Balancer: traffic.Balancer{Algorithm: traffic.Random},
		Ejection: traffic.Ejection{ServerErrors: 1},
		Pool:     traffic.Pool{MaxConnections: 1},
	}
	onlyRetries := traffic.ClusterPolicy{Pool: traffic.Pool{MaxRetries: 2}}
	withRetries := host
	withRetries.Pool = onlyRetries.Pool
	for name, c := range map[string]struct {
		host, subset string
		want         traffic.ClusterPolicy
	}{
		"the host's":               {all, ``, host},
		"another port's":           {all + onPort("9090"), onPort("9090"), host},
		"the port's replaces all":  {all + onPort("8080"), ``, onlyRetries},
		"the subset's own section": {all, retries, withRetries},
		"all of the subset's":      {retries + `, loadBalancer: {simple: PASSTHROUGH}, outlierDetection: {}`, all, host},
		"the subset's port":        {all, all + onPort("8080"), onlyRetries},
	} {
		spec := `host: web, trafficPolicy: {` + c.host + `}, subsets: [{name: v, trafficPolicy: {` + c.subset + `}}]`
		route := shop(`{route: [{destination: {host: web, subset: v}}]}`)
		got := read(options(t), load(t, public, web, route, object("DestinationRule", "shop/web", spec)))
		if diff := cmp.Diff(c.want, got.Routes[0].Backends[0].Policy); diff != "" || len(got.Problems) > 0 {
			t.Errorf("%s: %v (-want +got):\n%s", name, got.Problems, diff)
		}
	}
}
