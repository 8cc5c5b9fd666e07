package rollout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	staffOnly = "filters: [{type: ExtensionRef, extensionRef: {group: rollout-xds.io, kind: Policy, name: staff}}]"
	askNobody = "filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: gone, port: 80}}}]"
	toApp     = "backendRefs: [{name: app, port: 80}]"

	// openHost has a gateway of each API, on which another object sends all of a.test to the Rollout.
	openHost = `---
{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {selector: {app: app}, ports: [{name: http, port: 80}]}}
---
{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: app}, spec: {selector: {matchLabels: {app: app}},
  template: {metadata: {labels: {app: app}}},
  strategy: {canary: {trafficRouting: {managedRoutes: [{name: testers}], plugins: {rollout-xds/envoy: {}}}}}}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge},
  spec: {gatewayClassName: vendor, listeners: [{name: http, port: 80, protocol: HTTP}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: open},
  spec: {parentRefs: [{name: edge}], hostnames: [a.test], rules: [{` + toApp + `}]}}
---
{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: edge},
  spec: {selector: {istio: ingressgateway}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}]}}
---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: open},
  spec: {hosts: [a.test], gateways: [edge], http: [{route: [{destination: {host: app}}]}]}}
---
`
)

func shopRoute(rules ...string) string {
	return `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: shop},
  spec: {parentRefs: [{name: edge}], hostnames: [a.test], rules: [` + strings.Join(rules, ", ") + "]}}"
}

func shopRule(matches, fields string) string {
	return "{matches: [" + matches + "], " + toApp + ", " + fields + "}"
}

func shopService(choice, rules string) string {
	return `{apiVersion: networking.istio.io/v1, kind: VirtualService,
  metadata: {name: shop, annotations: {rollout-xds/policies: "` + choice + `"}},
  spec: {hosts: [a.test], gateways: [edge], http: [` + rules + "]}}"
}

// numbered joins n copies of an item, each with its number.
func numbered(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ", ")
}

// routesWith lists the routes of a.test in order, on the gateway of the object's API, and then its Problems' codes.
func routesWith(t *testing.T, object string, policyBytes int) string {
	t.Helper()
	workload, err := istio.ParseWorkload(istio.DefaultWorkload)
	if err != nil {
		t.Fatal(err)
	}
	file, err := manifest.Parse("test.yaml", []byte(openHost+object))
	if err != nil {
		t.Fatal(err)
	}
	p := rollout.NewPlanner(rollout.Options{Staged: []readers.Reader{
		gatewayapi.NewReader(gatewayapi.Options{Classes: []string{"vendor"}}),
		istio.NewReader(istio.Options{Workloads: []istio.Workload{workload}}),
	}})
	gateway := "default/edge"
	if strings.Contains(object, "VirtualService") {
		gateway = workload.String()
	}
	p.SetPolicies(map[string]map[string]traffic.NamedPolicy{gateway: {"staff": {Bytes: policyBytes}}})
	for _, o := range file.Objects {
		p.Put(o)
	}
	p.Flush()

	var words []string
	for _, table := range p.Plan(gateway).Tables {
		for _, host := range table.Hosts {
			for _, r := range host.Routes {
				words = append(words, outcome(r))
			}
		}
	}
	for _, problem := range p.Problems() {
		if problem.Object.Name == "shop" && problem.Severity == input.Error {
			words = append(words, string(problem.Code))
		}
	}
	return strings.Join(slices.Compact(words), " ")
}

func outcome(r traffic.Route) string {
	path := r.Match.Path.Value
	if r.Match.AnyPath() {
		path = "/"
	}
	switch {
	case r.Policy.Respond != nil:
		return fmt.Sprint(path, "=", r.Policy.Respond.Status)
	case r.Policy.Protects():
		return path + "=protected"
	}
	return path + "=open"
}

func TestAProtectedRulesRequestsFallToNoOpenRule(t *testing.T) {
	const (
		admin     = "{path: {value: /admin}}"
		badPath   = "{path: {type: RegularExpression, value: '/admin(?!/help).*'}}"
		badHeader = "{path: {value: /admin}, headers: [{type: RegularExpression, name: a, value: '('}]}"
		testers   = "{path: {value: /admin}, headers: [{name: x-canary, value: 'y'}]}"
		toService = "route: [{destination: {host: app}}]"
		// Ten rules with this policy are past the limit.
		hugePolicy = 1 << 20
	)
	filler := shopRule(numbered(10_001, "{path: {value: /%d}}"), "")
	tenMatches := numbered(10, "{path: {value: /admin}, headers: [{name: a, value: v%d}]}")
	istioAdmin := "{name: admin, match: [{uri: {prefix: /admin}}], " + toService + "}, "
	istioFiller := "{match: [" + numbered(10_001, "{uri: {prefix: /%d}}") + "], " + toService + "}"
	for name, c := range map[string]struct {
		object, want string
		policyBytes  int
	}{
		"a path that cannot be read": {
			object: shopRoute(shopRule(badPath, staffOnly), shopRule(admin, "")),
			want:   "/=500 /admin=open /=open RouteRuleRefused",
		},
		"a header that cannot be read": {
			object: shopRoute(shopRule(admin, ""), shopRule("{path: {value: /admin/help}}", ""), shopRule(badHeader, staffOnly)),
			want:   "/admin/help=open /admin=500 /admin=open /=open RouteRuleRefused",
		},
		"misspelt matches": {
			object: shopRoute("{match: [" + admin + "], " + toApp + ", " + staffOnly + "}"),
			want:   "/=500 /=open RouteRuleRefused",
		},
		"a fault in the filter alone takes no other path": {
			object: shopRoute(shopRule(admin, strings.Replace(staffOnly, "name:", "nam:", 1)), shopRule("{path: {value: /admin/help}}", "")),
			want:   "/admin/help=open /admin=500 /=open RouteRuleRefused",
		},
		"an open rule with a bad path still yields": {
			object: shopRoute(shopRule(badPath, "")),
			want:   "/=open /=500 RouteRuleRefused",
		},
		"too many routes": {
			object: shopRoute(shopRule(admin, staffOnly), shopRule("{path: {value: /pay}}", askNobody), filler),
			want:   "/admin=500 /pay=500 /=open TooManyRoutes BackendRefInvalid",
		},
		"too many routes, none protected": {object: shopRoute(filler), want: "/=open TooManyRoutes"},
		"a policy that has grown": {
			object:      shopRoute(shopRule(tenMatches, staffOnly)),
			policyBytes: hugePolicy,
			want:        "/admin=500 /=open TooManyRoutes",
		},
		"too many protected paths to keep apart": {
			object:      shopRoute(shopRule(numbered(10, "{path: {value: /%d}}"), staffOnly)),
			policyBytes: hugePolicy,
			want:        "/=500 /=open TooManyRoutes",
		},
		"a VirtualService too large to read": {
			object: shopService("admin=staff", istioAdmin+istioFiller),
			want:   "/=500 /=open TooManyRoutes",
		},
		"a rule with the name of a managed route": {
			object: shopRoute(shopRule(admin, "name: testers, "+staffOnly)),
			want:   "/admin=500 /=open PolicyUnusable",
		},
		"the plugin's copy of a protected rule": {
			object: shopRoute(shopRule(admin, staffOnly), shopRule(testers, "name: testers, "+staffOnly)),
			want:   "/admin=protected /=open",
		},
		"a choice for Argo's own rule": {
			object: shopService("testers=staff", istioAdmin+"{name: testers, "+toService+"}"),
			want:   "/admin=500 /=open InvalidIstioField",
		},
		"a choice for all rules, among them Argo's": {
			object: shopService("staff", "{name: testers, "+toService+"}, "+istioAdmin),
			want:   "/admin=protected /=open",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := routesWith(t, c.object, c.policyBytes); got != c.want {
				t.Errorf("got %.300s, want %s", got, c.want)
			}
		})
	}
}
