package istio

import (
	"strings"
	"testing"
)

func TestWhichDestinationRuleApplies(t *testing.T) {
	rule := func(id, host, v string) string {
		return object("DestinationRule", id, `host: "`+host+`", subsets: [{name: v, labels: {v: "`+v+`"}}]`)
	}
	to := func(host string) string { return shop(`{route: [{destination: {host: ` + host + `, subset: v}}]}`) }
	first := lines{"80 shop.test -> shop/web:8080/v1*1"}
	run(t, []readCase{
		{
			"the Service's beats the root's",
			lines{public, to("web"), rule("shop/b", "web", "1"), rule("istio-system/a", "web.shop.svc.cluster.local", "2")},
			first,
			nil,
		},
		{"the root's is the last resort", lines{public, to("web"), rule("istio-system/a", "*.local", "1")}, first, nil},
		{"a partial name is no name", lines{public, to("web"), rule("shop/a", "web.shop", "2"), rule("shop/b", "web", "1")},
			first, lines{"warning IgnoredIstioField DestinationRule spec.host"}},
		{
			"unless the destination has it too",
			lines{public, to("web.shop.svc"), rule("shop/a", "web.shop.svc", "1")},
			first,
			nil,
		},
	})
}

func TestOnlyTheTrafficPolicyInEffectCounts(t *testing.T) {
	const mutual, plain = `tls: {mode: ISTIO_MUTUAL}`, `tls: {mode: DISABLE}`
	onPort := func(number, settings string) string {
		return `portLevelSettings: [{port: {number: ` + number + `}, ` + settings + `}]`
	}
	manifests := func(top, subset string) lines {
		return lines{
			public,
			shop(`{route: [{destination: {host: web, subset: v}}]}`),
			object(
				"DestinationRule",
				"shop/a",
				`host: web, trafficPolicy: {`+top+`}, subsets: [{name: v, trafficPolicy: {`+subset+`}}, {name: w, trafficPolicy: {`+mutual+`}}]`,
			),
		}
	}
	served := func(name string, manifests lines, problems ...string) readCase {
		return readCase{name, manifests, lines{"80 shop.test -> shop/web:8080/v*1"}, problems}
	}
	refused := func(name string, manifests lines, code, field string) readCase {
		return readCase{
			name,
			manifests,
			lines{"80 shop.test -> 500*1"},
			lines{
				"error " + code + " VirtualService spec.http[0].route[0].destination",
				"error " + code + " DestinationRule " + field,
			},
		}
	}
	const unsupported = "UnsupportedIstioField"
	run(t, []readCase{
		served("another port", manifests(onPort("8443", `tls: {caCrl: list}`), ``)),
		served("a port's entry replaces the whole", manifests(mutual+`, tunnel: {targetHost: a}, `+onPort("8080", ``), ``)),
		served("the subset overrides", manifests(mutual, plain)),
		served("the subset's entry overrides with nothing", manifests(mutual, onPort("8080", ``))),
		served(
			"a younger rule",
			append(manifests(``, ``), object("DestinationRule", "shop/b", `host: web, trafficPolicy: {`+mutual+`}`)),
		),
		served(
			"a newer tuning field",
			manifests(`connectionPool: {http: {novel: 1}}`, ``),
			"warning UnknownIstioField DestinationRule spec.trafficPolicy.connectionPool.http.novel",
		),
		refused("the subset inherits", manifests(mutual, onPort("8443", plain)), unsupported, "spec.trafficPolicy.tls.mode"),
		refused(
			"this port",
			manifests(plain+`, `+onPort("8080", mutual), ``),
			unsupported,
			"spec.trafficPolicy.portLevelSettings[0].tls.mode",
		),
		refused("the subset", manifests(plain, mutual), unsupported, "spec.subsets[0].trafficPolicy.tls.mode"),
		refused(
			"a tunnel",
			manifests(`tunnel: {targetHost: a}`, onPort("8080", ``)),
			unsupported,
			"spec.trafficPolicy.tunnel",
		),
		refused("a misspelt setting", manifests(`tsl: {mode: SIMPLE}`, ``), "UnknownIstioField", "spec.trafficPolicy.tsl"),
		refused("a bad mode", manifests(`tls: {mode: MUTAL}`, ``), "InvalidIstioField", "spec.trafficPolicy.tls.mode"),
		refused(
			"a port that cannot be read may be ours",
			manifests(onPort("http", plain), ``),
			"InvalidIstioField",
			"spec.trafficPolicy.portLevelSettings[0].port.number",
		),
	})
}

func TestTheProtocolToThePods(t *testing.T) {
	const upgrade = `connectionPool: {http: {h2UpgradePolicy: UPGRADE}}`
	for _, c := range []struct {
		port, policy string
		http2        bool
		warning      string
	}{
		{port: `name: http, targetPort: grpc`},
		{port: `targetPort: grpc`},
		{port: `name: grpcish`},
		{port: `name: grpc, appProtocol: http`},
		{port: `name: grpc-api`, http2: true},
		{port: `name: grpc-web`, http2: true},
		{port: `name: http, appProtocol: HTTP2`, http2: true},
		{port: `appProtocol: kubernetes.io/h2c`, http2: true},
		{port: `name: h2c`, http2: true},
		{port: `name: http`, policy: upgrade, http2: true},
		{port: `name: http`, policy: upgrade + `, portLevelSettings: [{port: {number: 80}}]`},
		{port: `name: grpc`, policy: `connectionPool: {http: {h2UpgradePolicy: DO_NOT_UPGRADE}}`, http2: true},
		{port: `name: http`, policy: `connectionPool: {http: {h2UpgradePolicy: UPGRADE, http2KeepAlive: {interval: 1s}}}`, http2: true, warning: "http.http2KeepAlive: this setting is not applied"},
		{port: `name: http`, policy: `connectionPool: {http: {h2UpgradePolicy: UPGRADE, useClientProtocol: true}}`, warning: "gRPC"},
	} {
		got := read(options(t), load(
			t,
			public,
			shop(`{mirror: {host: web}, `+toWeb+`}`),
			object(
				"Service",
				"shop/web",
				`ports: [{port: 80, `+c.port+`}]`,
			),
			object("DestinationRule", "shop/web", `host: web, trafficPolicy: {`+c.policy+`}`),
		))
		backend, mirror := got.Routes[0].Backends[0], got.Routes[0].Mirrors[0]
		if backend.HTTP2 != c.http2 || backend.HTTP1 == c.http2 || mirror.HTTP2 != c.http2 || mirror.HTTP1 == c.http2 {
			t.Errorf("%+v: got %+v and %+v", c, backend, mirror)
		}
		if len(got.Problems) != btoi(c.warning != "") ||
			c.warning != "" && !strings.Contains(got.Problems[0].String(), c.warning) {
			t.Errorf("%+v: got %v", c, got.Problems)
		}
	}
}

func TestDestinationsThatSetDifferentHostsAreRefused(t *testing.T) {
	run(
		t,
		[]readCase{
			{
				"one of two",
				lines{
					public,
					shop(
						`{route: [{destination: {host: web}, headers: {request: {set: {host: inner}}}}, {destination: {host: web}}]}`,
					),
				},
				lines{
					"80 shop.test -> 500*1 shop/web:8080*1",
				},
				lines{"error UnsupportedIstioField VirtualService spec.http[0].route[0].headers.request"},
			},
		},
	)
}
