package rollout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	onTCP       = "{name: tcp, protocol: TCP, port: 5432}"
	passthrough = "protocol: TLS, port: 443, tls: {mode: Passthrough}"
	toDB        = "{backendRefs: [{name: db-stable, port: 80}, {name: db-canary, port: 80}]}"
	toStable    = "{backendRefs: [{name: db-stable, port: 80}]}"
	followed    = "v2/tcp=20 v1/tcp=80"
)

func gatewayWith(listeners string) string {
	return document(gatewayAPIVersion, "Gateway", "public", "spec: {gatewayClassName: vendor, listeners: ["+listeners+"]}")
}

func forwarded(kind, name, hostnames, rules string) string {
	if hostnames != "" {
		hostnames = "hostnames: [" + hostnames + "], "
	}
	return document(gatewayAPIVersion, kind, name, "spec: {parentRefs: [{name: public}], "+hostnames+"rules: ["+rules+"]}")
}

// dbAt20 is the Rollout db at a weight of 20, after the given steps.
func dbAt20(routing, steps string) []string {
	const status = "currentPodHash: v2, currentStepIndex: %d, canary: {weights: " +
		"{canary: {weight: 20, podTemplateHash: v2}, stable: {weight: 80, podTemplateHash: v1}}}"
	texts := app("db", routing, steps+"{setWeight: 20}, {pause: {}}")
	texts[0] = strings.Replace(texts[0], "currentPodHash: v2", fmt.Sprintf(status, strings.Count(steps, "{set")+1), 1)
	return texts
}

func ourPlugin(config string) string { return "plugins: {rollout-xds/envoy: {" + config + "}}" }

// forwarders gives the split of each, as GROUP/PROTOCOL=WEIGHT.
func (c *crowd) forwarders() map[string]string {
	plan := c.Plan("ns/public")
	if _, err := snapshot.Resources(plan, snapshot.Settings{}); err != nil {
		c.tb.Error(err)
	}
	all := map[string]string{}
	for _, f := range plan.Forwarders {
		shares := []string{"closed"}
		if f.Route != nil && len(f.Route.Split) > 0 {
			shares = nil
			for _, d := range f.Route.Split {
				parts, _ := d.Cluster.Parts()
				protocol := string(d.Cluster[strings.LastIndex(string(d.Cluster), "/")+1:])
				shares = append(shares, fmt.Sprintf("%s/%s=%d", parts.Group, protocol, d.Weight))
			}
		}
		all[f.Name] = strings.Join(shares, " ")
	}
	return all
}

func (c *crowd) problemsByField() (all []string) {
	for _, p := range c.Problems() {
		all = append(
			all,
			fmt.Sprint(p.Severity, " ", p.Code, " ", p.Object.Name, " ", p.Field[strings.LastIndex(p.Field, ".")+1:]),
		)
	}
	slices.Sort(all)
	return all
}

func TestWhichRouteGetsAConnection(t *testing.T) {
	var many []string
	for i := range 257 {
		many = append(many, fmt.Sprintf("h%d.test", i))
	}
	for name, tc := range map[string]struct {
		routing  string
		objects  []string
		want     map[string]string
		problems []string
	}{
		"a TCPRoute follows the steps": {
			objects: []string{gatewayWith(onTCP), forwarded("TCPRoute", "a", "", toDB)},
			want:    map[string]string{"tcp://*:5432": followed},
		},
		"the Gateway API plugin lists it": {
			routing: "plugins: {argoproj-labs/gatewayAPI: {tcpRoutes: [{name: a}]}}",
			objects: []string{
				gatewayWith(onTCP + ", {name: tls, " + passthrough + "}"),
				forwarded("TCPRoute", "a", "", toDB), forwarded("TLSRoute", "unlisted", "", toDB),
			},
			want: map[string]string{"tcp://*:5432": followed, "tls://*:443": "v1/tcp=1 v2/tcp=1"},
		},
		"the older of two has the listener": {
			objects:  []string{gatewayWith(onTCP), forwarded("TCPRoute", "a", "", toDB), forwarded("TCPRoute", "b", "", toStable)},
			want:     map[string]string{"tcp://*:5432": followed},
			problems: []string{"warning RouteNotAttached b parentRefs"},
		},
		"a Rollout whose route has lost is told why": {
			objects:  []string{gatewayWith(onTCP), forwarded("TCPRoute", "a", "", "{}"), forwarded("TCPRoute", "b", "", toDB)},
			want:     map[string]string{"tcp://*:5432": "closed"},
			problems: []string{"error NotServed db rollout-xds/envoy", "warning RouteNotAttached b parentRefs"},
		},
		"a narrower hostname goes before an older route": {
			objects: []string{
				gatewayWith("{name: tls, hostname: a.test, " + passthrough + "}"),
				forwarded("TLSRoute", "a", "'*.test'", toStable), forwarded("TLSRoute", "b", "a.test", toDB),
			},
			want:     map[string]string{"tls://a.test:443": followed},
			problems: []string{"warning RouteNotAttached a parentRefs"},
		},
		"a listener that is not served keeps its names from a wider one": {
			objects: []string{
				gatewayWith("{name: all, " + passthrough + "}, " +
					"{name: a, hostname: a.test, protocol: TLS, port: 443, tls: {certificateRefs: [{name: none}]}}, " +
					"{name: b, hostname: b.test, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: none}]}}"),
				forwarded("TLSRoute", "a", "'*.test'", toDB),
			},
			want: map[string]string{
				"tls://*:443": "closed", "tls://*.test:443": followed, "tls://a.test:443": "closed", "tls://b.test:443": "closed",
			},
			problems: []string{
				"error CertificateRefInvalid public certificateRefs[0]", "error CertificateRefInvalid public certificateRefs[0]",
			},
		},
		"a port that says TLS needs no policy to pass it through": {
			objects: []string{
				gatewayWith("{name: tls, " + passthrough + "}"), forwarded("TLSRoute", "a", "", toDB),
				serviceWith("db-stable", "selector: {app: db}, ports: [{name: grpc, port: 80, targetPort: 8080, appProtocol: tls}]"),
			},
			want: map[string]string{"tls://*:443": followed},
		},
		"several rules": {
			objects:  []string{gatewayWith(onTCP), forwarded("TCPRoute", "a", "", toDB+", "+toStable)},
			want:     map[string]string{"tcp://*:5432": "closed"},
			problems: []string{"error RouteRuleRefused a rules"},
		},
		"a filter": {
			objects:  []string{gatewayWith(onTCP), forwarded("TCPRoute", "a", "", "{filters: [], "+toDB[1:])},
			want:     map[string]string{"tcp://*:5432": "closed"},
			problems: []string{"error RouteRuleRefused a filters"},
		},
		"hostnames on a TCPRoute": {
			objects:  []string{gatewayWith(onTCP), forwarded("TCPRoute", "a", "a.test", toDB)},
			want:     map[string]string{"tcp://*:5432": "closed"},
			problems: []string{"error RouteRuleRefused a hostnames"},
		},
		"too many names": {
			objects: []string{
				gatewayWith("{name: tls, " + passthrough + "}"), forwarded("TLSRoute", "a", strings.Join(many, ", "), toDB),
			},
			want:     map[string]string{"tls://*:443": "closed"},
			problems: []string{"error TooManyRoutes a spec"},
		},
		"UDP, and TCP on HTTP's port": {
			objects: []string{
				gatewayWith(onTCP + ", {name: udp, protocol: UDP, port: 5432}, " +
					"{name: a, protocol: TCP, port: 80}, {name: b, protocol: HTTP, port: 80}"),
				forwarded("TCPRoute", "a", "", toDB),
			},
			want:     map[string]string{"tcp://*:5432": followed},
			problems: slices.Repeat([]string{"error ListenerRefused public protocol"}, 3),
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newMesh(t, withoutMesh)
			if tc.routing == "" {
				tc.routing = ourPlugin("")
			}
			c.write(append(dbAt20(tc.routing, ""), tc.objects...)...)
			if diff := cmp.Diff(tc.want, c.forwarders()); diff != "" {
				t.Errorf("forwarders (-want +got):\n%s", diff)
			}
			if got := c.problemsByField(); !slices.Equal(got, tc.problems) {
				t.Errorf("got %q, want %q:\n%v", got, tc.problems, c.Problems())
			}
			// Envoy would never ask for them, and so be behind for good.
			if plan := c.Plan("ns/public"); len(plan.Scopes)+len(plan.Tables) > 0 {
				t.Errorf("a gateway with no HTTP listener has the scopes %v", plan.Scopes)
			}
		})
	}
}

func TestAStepChangesAForwarderAndNoListener(t *testing.T) {
	c := newMesh(t, withoutMesh)
	db := dbAt20(ourPlugin(""), "")
	c.write(append(db, gatewayWith("{name: tls, "+passthrough+"}"), forwarded("TLSRoute", "a", "a.test", toDB))...)
	changes := c.write(strings.NewReplacer("weight: 20", "weight: 60", "weight: 80", "weight: 40").Replace(db[0])).Changes
	if len(changes) != 1 || len(changes[0].Put.Forwarders) != 1 || len(snapshot.Keys(changes[0].Put)) != 1 {
		t.Errorf("the step changes %+v", changes)
	}
	served := c.State(input.ID{Namespace: "ns", Name: "db"}).Served
	if want := []string{"tls://a.test:443"}; len(served) != 1 || !slices.Equal(served[0].Tables, want) {
		t.Errorf("the step waits for %+v, want %v", served, want)
	}
}

// A proxy gets listeners and forwarders apart. If both modes had one filter, a listener that has begun to end TLS would
// send plain text through the forwarder that passed TLS on, even where a policy asks for TLS to the pods.
func TestAListenerThatBeginsToEndTLSHasAnotherForwarder(t *testing.T) {
	c := newMesh(t, withoutMesh)
	pair := lab.NewAuthority(t).Issue("a.test")
	secret := document("v1", "Secret", "cert", fmt.Sprintf("stringData: {tls.crt: %q, tls.key: %q}", pair.Cert, pair.Key))
	c.write(append(dbAt20(ourPlugin(""), ""), secret,
		gatewayWith("{name: tls, hostname: a.test, "+passthrough+"}"), forwarded("TLSRoute", "a", "", toDB))...)
	const ended = "{name: tls, hostname: a.test, protocol: TLS, port: 443, tls: {certificateRefs: [{name: cert}]}}"
	change := c.write(gatewayWith(ended)).Changes[0]
	put := snapshot.Keys(traffic.Plan{Forwarders: change.Put.Forwarders})
	dropped := snapshot.Keys(traffic.Plan{Forwarders: change.Drop.Forwarders})
	if len(put) != 1 || len(dropped) != 1 || put[0] == dropped[0] {
		t.Fatalf("the edit puts %v and drops %v", put, dropped)
	}
	served := c.State(input.ID{Namespace: "ns", Name: "db"}).Served[0]
	if !slices.Equal(served.Tables, []string{put[0].Name}) || !slices.Equal(served.Hosts, []string{"tls://a.test:443"}) {
		t.Errorf("it is served on %+v", served)
	}
}

func TestWhatNeedsHTTPSaysSoWhereOnlyConnectionsFollowTheSteps(t *testing.T) {
	const config = "guard: {}, rescue: {}, sticky: {header: u}, backend: {hash: {header: u}}"
	const steps = "{setHeaderRoute: {name: h, match: [{headerName: a, headerValue: {exact: b}}]}}, {setHeaderRoute: {name: h}}, " +
		"{setMirrorRoute: {name: h, match: [{method: {exact: GET}}]}}, "
	cannotAct := []string{
		"warning CannotGuard db guard", "warning CannotRescue db rescue",
		"warning NeedsHTTP db hash", "warning NeedsHTTP db setHeaderRoute", "warning NeedsHTTP db setMirrorRoute",
		"warning NeedsHTTP db sticky",
	}
	for name, tc := range map[string]struct {
		hasMesh bool
		config  string
		want    []string
	}{
		"alone":                           {want: cannotAct},
		"beside default internal names":   {hasMesh: true, want: cannotAct},
		"beside internal names asked for": {hasMesh: true, config: ", internal: true"},
		"beside hosts":                    {config: ", hosts: [db.test]"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newMesh(t, withoutMesh)
			if tc.hasMesh {
				c = newMesh(t)
			}
			c.write(
				append(dbAt20(ourPlugin(config+tc.config), steps), gatewayWith(onTCP), forwarded("TCPRoute", "a", "", toDB))...)
			if got := c.problemsByField(); !slices.Equal(got, tc.want) {
				t.Errorf("got %q, want %q", got, tc.want)
			}
			for _, p := range c.Problems() {
				if !strings.Contains(p.Cause, "only TCP and TLS routes") {
					t.Errorf("%v does not say why", p)
				}
			}
			notes := fmt.Sprint(c.State(input.ID{Namespace: "ns", Name: "db"}).Notes)
			if hasNote := strings.Contains(notes, "follow only the weights"); hasNote != (tc.want == nil) {
				t.Errorf("the notes are %s", notes)
			}
			plan := c.Plan("ns/public")
			route := plan.Forwarders[0].Route
			isPlain := route.Guarded == nil && route.Rescue == nil && route.Sticky == traffic.Sticky{} && route.Mirrors == nil
			if !isPlain || len(plan.Clusters) != 2 {
				t.Errorf("the forwarder has %+v, and its gateway the clusters %v", route, plan.Clusters)
			}
			for _, e := range plan.Endpoints {
				if e.Policy.Ejection.Off {
					t.Errorf("%s ejects no pod, though the guard does not judge it", e.Cluster)
				}
			}
			if tc.hasMesh && c.follow("mesh db.ns") == "404" {
				t.Error("the TCPRoute has taken the Rollout's internal names away")
			}
		})
	}
}

func TestATCPRouteOnAServiceSaysWhyItIsNotServed(t *testing.T) {
	c := newMesh(t)
	c.write(append(dbAt20(ourPlugin("internal: false"), ""), onService("TCPRoute", "a", "name: db-stable", toDB))...)
	if got := fmt.Sprint(c.Problems()); !strings.Contains(got, "the mesh gateway serves only HTTP and gRPC") {
		t.Errorf("the Problems are %s", got)
	}
}

func TestARouteOnAListenerOfAnotherProtocolTellsItsRolloutWhy(t *testing.T) {
	c := newMesh(t, withoutMesh)
	c.write(append(dbAt20(ourPlugin(""), ""), gatewayWith(onTCP), forwarded("TLSRoute", "a", "a.test", toDB))...)
	got := fmt.Sprint(c.State(input.ID{Namespace: "ns", Name: "db"}).Problems)
	if !strings.Contains(got, "listener tcp of Gateway ns/public is for TCP, which takes no TLSRoute") {
		t.Errorf("the Problems are %s", got)
	}
}

func TestIncrementalEqualsFreshWithForwarders(t *testing.T) {
	checkIncrementalWithReaders(t, func(d dice) string {
		switch d.IntN(8) {
		case 0:
			return gatewayWith(d.pick(onTCP+",", "{name: tcp, protocol: HTTP, port: 5432},", "") +
				"{name: tls, " + d.pick("", "hostname: a.test, ", "hostname: '*.test', ") + passthrough + "}")
		case 1, 2:
			rule := "{backendRefs: [{name: stable, port: 80}, {name: " + d.service() + ", port: 80}]}"
			return d.pick(
				forwarded("TCPRoute", d.pick("a", "b"), "", rule),
				forwarded("TLSRoute", d.pick("a", "b"), d.pick("", "a.test", "'*.test'", manyHosts), rule))
		}
		return d.manifest()
	})
}
