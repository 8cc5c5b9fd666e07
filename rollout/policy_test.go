package rollout

import (
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var (
	someTLS   = traffic.BackendTLS{Mode: traffic.OwnTLS, CA: "ca", Names: traffic.NewNames("app.test")}
	someCA    = routeObject("ca", Reading{Credentials: []traffic.Credential{{Name: "ca", CAFile: "/ca.pem"}}})
	twoSides  = "stableService: stable, canaryService: canary"
	bothSides = append(pods("v1", "v2"),
		service("stable", "selector: {app: app}"), service("canary", "selector: {app: app}"))
)

func withTLS(backend traffic.Backend, tls traffic.BackendTLS) traffic.Backend {
	backend.Policy.TLS = tls
	return backend
}

// policies describes each share of the host's base route, as "GROUP: POLICY".
func policies(p *Planner) string {
	plan := p.Plan("default")
	all := routesOf(p, "default", "a.test")
	var shares []string
	for _, d := range all[len(all)-1].Split {
		parts, ok := d.Cluster.Parts()
		if !ok {
			shares = append(shares, "500")
			continue
		}
		text := "default"
		if policy := plan.Endpoints[slices.Index(plan.Clusters, d.Cluster)].Policy; policy != nil {
			text = policy.Describe()
		}
		shares = append(shares, parts.Group+": "+text)
	}
	return strings.Join(shares, " | ")
}

func TestTheTLSOfAStableAndACanaryBackend(t *testing.T) {
	const overTLS = "TLS, verified as app.test"
	var (
		unsaid    traffic.BackendTLS
		unusable  = traffic.BackendTLS{Mode: traffic.UnusableTLS}
		unknownCA = traffic.BackendTLS{Mode: traffic.OwnTLS, CA: "missing"}
	)
	for name, c := range map[string]struct {
		stable, canary traffic.BackendTLS
		want, problems string
	}{
		"both":                  {someTLS, someTLS, "v2: " + overTLS + " | v1: " + overTLS, ""},
		"stable lends its own":  {someTLS, unsaid, "v2: " + overTLS + " | v1: " + overTLS, ""},
		"the canary brings it":  {unsaid, someTLS, "v2: " + overTLS + " | v1: default", "BackendTLSDiffers"},
		"the canary refuses it": {someTLS, traffic.BackendTLS{Mode: traffic.NoTLS}, "v2: default | v1: " + overTLS, ""},
		"stable's is unusable":  {unusable, unsaid, "500", "BackendTLSUnusable"},
		"the canary's CA lacks": {someTLS, unknownCA, "500 | v1: " + overTLS, "BackendTLSUnusable"},
		"no Istio identity":     {traffic.BackendTLS{Mode: traffic.IstioTLS}, unsaid, "500", "BackendTLSUnusable"},
	} {
		t.Run(name, func(t *testing.T) {
			rule := traffic.BaseRoute{Backends: []traffic.Backend{
				withTLS(to("stable", 1), c.stable), withTLS(to("canary", 0), c.canary),
			}}
			rollout := app{config: "{}", canary: twoSides, status: updating + weights(20, 80)}
			p := planned(t, append([]doc{rollout.doc(), someCA, routes(rule)}, bothSides...)...)
			equal(t, "policies", policies(p), c.want)
			equal(t, "problems", codes(p.Problems()), c.problems)
			checkWhole(t, p)
		})
	}
}

func TestOnlyAChangeOfPolicyReplacesACluster(t *testing.T) {
	rule := func(tls traffic.BackendTLS) doc {
		return routes(traffic.BaseRoute{Backends: []traffic.Backend{withTLS(to("stable", 1), tls)}})
	}
	rollout := app{config: "{}", canary: twoSides, status: promoted}
	p := planned(t, append([]doc{rollout.doc(), someCA, rule(someTLS)}, bothSides...)...)
	equal(t, "the credentials of a gateway with no such rule", len(p.Plan("mesh").Credentials), 0)
	equal(t, "the status", p.State(input.ID{Namespace: "ns", Name: "app"}).Backends, []string{"TLS, verified as app.test"})

	rotated := []traffic.Credential{{Name: "ca", CAFile: "/next.pem"}}
	changes := apply(t, p, routeObject("ca", Reading{Credentials: rotated})).Changes
	equal(t, "a rotation", changes, []traffic.Change{{Gateway: "default", Put: traffic.Plan{Credentials: rotated}}})

	before := p.Plan("default").Clusters
	change := apply(t, p, rule(traffic.BackendTLS{})).Changes[0]
	equal(t, "the clusters that go", change.Drop.Clusters, before)
	equal(t, "the credentials that go", change.Drop.Credentials, rotated)
	equal(t, "the routes", served(p, "default", "a.test"), "> v1")
}

func TestTheConfigFillsInWhatABackendLeavesUnsaid(t *testing.T) {
	backend := to("all", 1)
	backend.Policy.Balancer.Algorithm = traffic.Random
	rollout := app{config: "{backend: {balancer: leastRequest, ejectAfter: 2, maxRequests: 7}}", status: promoted}
	rule := routes(traffic.BaseRoute{Backends: []traffic.Backend{backend}})
	p := planned(t, append(pods("v1"), rollout.doc(), service("all", "selector: {app: app}"), rule)...)
	const want = "v1: a random pod; ejection after 2 of 502 to 504 in a row; from each proxy at most 7 requests"
	equal(t, "policies", policies(p), want)
}

func TestAGuardedCanaryIsNotEjectedUntilItIsPromoted(t *testing.T) {
	const guarded = "{hosts: [a.test], guard: {}}"
	p := planned(t, append(pods("v1", "v2"), app{config: guarded, status: updating + weights(20, 80)}.doc())...)
	equal(t, "in the update", policies(p), "v2: no ejection | v1: default")
	apply(t, p, app{config: guarded, status: "stableRS: v2, currentPodHash: v2"}.doc())
	equal(t, "promoted", policies(p), "v2: default")
	apply(t, p, app{status: updating + weights(20, 80)}.doc())
	equal(t, "with no guard", policies(p), "v2: default | v1: default")
}

func TestAGuardedBlueGreenIsNotEjectedUntilItsTrialEnds(t *testing.T) {
	rollout := app{
		meta:     `annotations: {rollout-xds/config: "{hosts: [a.test], guard: {}}"}`,
		strategy: "{blueGreen: {activeService: active}}",
		status:   updating + ", blueGreen: {activeSelector: v2}",
	}
	equal(t, "after the switch", policies(planned(t, append(pods("v1", "v2"), rollout.doc())...)), "v2: no ejection")
}

// tlsReader gives the Service stable a policy, and exempts every pod from Istio's mutual TLS.
func tlsReader(port string) readers.Reader {
	return func(s *readers.Stages) {
		s.SetSidecarExemption(func(readers.Pods) bool { return true })
		flow.Once(s.Graph, func() {
			s.SetPortTLS(readers.NamedPort{Service: input.ID{Namespace: "ns", Name: "stable"}, Name: port}, someTLS)
		})
	}
}

func TestNoPlainTextWhereTLSIsAskedFor(t *testing.T) {
	const overTLS = "TLS, verified as app.test"
	pair := func(tls traffic.BackendTLS) doc {
		return routes(traffic.BaseRoute{Backends: []traffic.Backend{withTLS(to("stable", 1), tls), to("canary", 0)}})
	}
	for name, c := range map[string]struct {
		config, policyPort string
		docs               []doc
		want               string
	}{
		"an exempt canary": {
			config: "{}", docs: append([]doc{pair(someTLS)}, bothSides...),
			want: "v2: " + overTLS + " | v1: " + overTLS,
		},
		"an exempt canary beside Istio's mutual TLS": {
			config: "{}", docs: append([]doc{pair(traffic.BackendTLS{Mode: traffic.IstioTLS})}, bothSides...),
			want: "v2: Istio's mutual TLS | v1: Istio's mutual TLS",
		},
		"hosts, without the policy's Service":  {docs: pods("v1", "v2"), want: "v2: " + overTLS + " | v1: " + overTLS},
		"the same, with a policy for one port": {policyPort: "https", docs: pods("v1", "v2"), want: "500"},
	} {
		options := testOptions()
		options.Staged = []readers.Reader{tlsReader(c.policyPort)}
		p := NewPlanner(options)
		p.SetTrustDomains(map[string]string{"default": "cluster.local"})
		rollout := app{config: c.config, canary: twoSides, status: updating + weights(20, 80)}
		apply(t, p, append(c.docs, rollout.doc(), someCA)...)
		equal(t, name, policies(p), c.want)
	}
}
