package gatewayapi

import (
	"strings"
	"testing"
)

func rules(matches ...string) string {
	return "rules: [{" + toWeb + ", matches: [{" + strings.Join(matches, "}]}, {"+toWeb+", matches: [{") + "}]}]"
}

func TestHostsAndPrecedence(t *testing.T) {
	const all = "rules: [{" + toWeb + "}]"
	for name, c := range map[string]struct {
		manifests []string
		hosts     map[string]string
		problems  []string
	}{
		"matches go by rank, not by order": {
			manifests: []string{httpRoute("a", rules(
				"", "queryParams: [{name: q, value: v}]", "headers: [{name: h, value: v}]", "headers: [{name: h, value: v}, {name: i, value: v}]",
				"method: GET", "path: {value: /a}", "path: {value: /a/b}", "path: {type: RegularExpression, value: /.}", "path: {type: Exact, value: /}"))},
			hosts: map[string]string{"80/*": "a[8] a[7] a[6] a[5] a[4] a[3] a[2] a[1] a[0]"},
		},
		"ties go to the oldest route, then by name, then to the first rule": {
			manifests: []string{createdIn(2021, httpRoute("b", all)), createdIn(2021, httpRoute("a", rules("", ""))), createdIn(2020, httpRoute("c", all))},
			hosts:     map[string]string{"80/*": "c[0] a[0] a[1] b[0]"},
		},
		"gRPC goes by service, method and headers": {
			manifests: []string{grpcRoute("g", rules("", "headers: [{name: h, value: v}]", "method: {method: Long}", "method: {service: s}", "method: {service: s, method: M}"))},
			hosts:     map[string]string{"80/*": "g[4] g[3] g[2] g[1] g[0]"},
		},
		"a host falls through to wildcards, until one takes everything": {
			manifests: []string{
				httpRoute("exact", "hostnames: [a.shop.test, A.blog.test], "+rules("path: {value: /a}")),
				httpRoute("shop", `hostnames: ["*.shop.test", a.shop.test], `+rules("path: {value: /long/er}")),
				httpRoute("blog", `hostnames: ["*.blog.test"], `+all),
				httpRoute("any", rules("path: {type: Exact, value: /health}")),
			},
			hosts: map[string]string{
				"80/a.shop.test": "shop[0] exact[0] any[0]", "80/*.shop.test": "shop[0] any[0]",
				"80/a.blog.test": "exact[0] blog[0]", "80/*.blog.test": "blog[0]", "80/*": "any[0]",
			},
		},
		"a listener narrows a route's hosts": {
			manifests: []string{
				gatewayWith(`{name: a, port: 80, protocol: HTTP, hostname: "*.shop.test"}, {name: b, port: 81, protocol: HTTP, hostname: b.shop.test}`),
				httpRoute("wide", `hostnames: ["*.test"], `+all),
				httpRoute("deep", "hostnames: [x.y.shop.test, shop.test, other.example], "+rules("method: GET")),
				httpRoute("astray", "hostnames: [shop.test, myshop.test], "+all),
			},
			hosts:    map[string]string{"80/*.shop.test": "wide[0]", "80/x.y.shop.test": "deep[0] wide[0]", "81/b.shop.test": "wide[0]"},
			problems: []string{"RouteNotAttached spec.parentRefs[0]"},
		},
		"a route cannot take a more specific listener's host": {
			manifests: []string{
				gatewayWith(`{name: any, port: 80, protocol: HTTP}, {name: bank, port: 80, protocol: HTTP, hostname: "*.bank.test"}`),
				object("HTTPRoute", "a", "parentRefs: [{name: edge, sectionName: any}], "+all),
				object("HTTPRoute", "b", "parentRefs: [{name: edge, sectionName: any}], hostnames: [www.bank.test], "+all),
			},
			hosts: map[string]string{"80/*": "a[0]", "80/*.bank.test": "edge[1]=404"},
		},
		"a port or a section picks listeners, and two references attach once": {
			manifests: []string{
				gatewayWith("{name: a, port: 80, protocol: HTTP}, {name: b, port: 81, protocol: HTTP}"),
				object("HTTPRoute", "r", "parentRefs: [{name: edge, port: 81}, {name: edge, sectionName: b}, {name: edge, sectionName: a, port: 81}], "+all),
			},
			hosts:    map[string]string{"81/*": "r[0]"},
			problems: []string{"RouteNotAttached spec.parentRefs[2]"},
		},
		"the older kind of route keeps a host": {
			manifests: []string{
				createdIn(2020, grpcRoute("g", "hostnames: [api.test], "+all)), createdIn(2021, httpRoute("h", "hostnames: [api.test], "+all)), httpRoute("any", all),
			},
			hosts:    map[string]string{"80/api.test": "g[0]", "80/*": "any[0]"},
			problems: []string{"RouteNotAttached spec.parentRefs[0]"},
		},
		"allowedRoutes": {
			manifests: []string{
				gatewayWith(`{name: same, port: 1, protocol: HTTP},
				 {name: grpc, port: 2, protocol: HTTP, allowedRoutes: {kinds: [{kind: GRPCRoute}]}},
				 {name: label, port: 3, protocol: HTTP, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {public: "yes"}}}}},
				 {name: name, port: 4, protocol: HTTP, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {kubernetes.io/metadata.name: unseen}}}}},
				 {name: not, port: 5, protocol: HTTP, allowedRoutes: {namespaces: {from: Selector, selector: {matchExpressions: [{key: private, operator: DoesNotExist}]}}}},
				 {name: nil, port: 6, protocol: HTTP, allowedRoutes: {namespaces: {from: Selector}}}`),
				`{apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {public: "yes"}}}`,
				httpRoute("own", all), httpRoute("team/team", "rules: [{}]"), httpRoute("unseen/unseen", "rules: [{}]"), httpRoute("out/out", all),
			},
			hosts:    map[string]string{"1/*": "own[0]", "3/*": "team[0]=500", "4/*": "unseen[0]=500", "5/*": "team[0]=500"},
			problems: []string{"BackendRefInvalid spec.rules[0].backendRefs[0]", "RouteNotAttached spec.parentRefs[0]"},
		},
		"a match that lost a condition hides no sound one": {
			manifests: []string{
				createdIn(2020, httpRoute("bad", rules(`path: {type: RegularExpression, value: "("}`, `path: {value: /admin}, headers: [{name: "a b", value: v}]`))),
				createdIn(2021, httpRoute("good", all)),
			},
			hosts:    map[string]string{"80/*": "bad[1]=500 good[0] bad[0]=500"},
			problems: []string{"RouteRuleRefused spec.rules[0].matches[0].path", "RouteRuleRefused spec.rules[1].matches[0].headers[0]"},
		},
		"a fault outside the rules refuses them all": {
			manifests: []string{httpRoute("a", `hostnames: [a.test, "b.test:80"], retries: 3, `+rules("", "method: GET"))},
			hosts:     map[string]string{"80/a.test": "a[1]=500 a[0]=500"},
			problems:  []string{"RouteRuleRefused spec.retries", "RouteRuleRefused spec.hostnames[1]"},
		},
		"a route with no rules answers 500": {
			manifests: []string{httpRoute("a", "hostnames: [a.test]")},
			hosts:     map[string]string{"80/a.test": "a[0]=500"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := read(t, c.manifests...)
			same(t, "hosts", hosts(r), c.hosts)
			same(t, "problems", problems(r), sorted(c.problems))
		})
	}
}
