package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// ruleRig serves one Rollout in mid-update through a VirtualService, with a DestinationRule for its two subsets.
type ruleRig struct {
	*lab.Files
	stable, canary []*lab.Backend
	client         lab.Client
	// addr is where the gateway listens.
	addr string
	t    *testing.T
}

type ruleRigOptions struct {
	// pods is how many each revision has, and weight is the canary's.
	pods, weight int
	steps        []string
	// tool and sotw are as in lab.EnvoyOptions.
	tool string
	sotw bool
}

// startRuleRig has no route until the first setPolicy, so that no request can be sent without one.
func startRuleRig(t *testing.T, o ruleRigOptions) *ruleRig {
	t.Helper()
	ip := lab.IP(t)
	r := &ruleRig{t: t, addr: ip + ":21080"}
	manifests := []string{midUpdate("", o.weight, o.steps...), lab.Service("app", "app")}
	for i := range o.pods {
		r.stable = append(r.stable, lab.StartBackend(t, "v1"))
		r.canary = append(r.canary, lab.StartBackend(t, "v2"))
		manifests = append(manifests, r.stable[i].Pod("default", "app", "v1"), r.canary[i].Pod("default", "app", "v2"))
	}
	r.Files = lab.StartFiles(t, lab.FilesOptions{
		Files: map[string]string{"app.yaml": strings.Join(manifests, "\n---\n"), "istio.yaml": istioShop(" []")},
		Serve: lab.ServeOptions{Args: []string{"--bind-address", ip, "--port-offset", "21000"}},
		Envoy: lab.EnvoyOptions{Gateway: "istio-system/ingressgateway", Tool: o.tool, SotW: o.sotw},
	})
	r.client = lab.NewClient(t, "shop.test", r.addr)
	return r
}

// setPolicy returns once Envoy has the route that came with the policy, and so its clusters too.
func (r *ruleRig) setPolicy(policy string, manifests ...string) {
	r.t.Helper()
	r.setPolicies(policy, "", manifests...)
}

// setPolicies gives the canary's subset a policy of its own too.
func (r *ruleRig) setPolicies(policy, canary string, manifests ...string) {
	r.t.Helper()
	mark := rand.Text()
	routes := istioShop(fmt.Sprintf(`
  - match: [{uri: {exact: /mark}}]
    directResponse: {status: 200, body: {string: %s}}
  - route:
    - {destination: {host: app, subset: stable}, weight: 100}
    - {destination: {host: app, subset: canary}}`, mark))
	rule := fmt.Sprintf(`apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: app}
spec:
  host: app
  trafficPolicy: {%s}
  subsets: [{name: stable}, {name: canary, trafficPolicy: {%s}}]`, policy, canary)
	r.Write("istio.yaml", append(manifests, routes, rule)...)
	lab.Until(r.t, "the new policy", func() bool {
		response, err := r.client.Path("/mark").Do()
		return err == nil && response.Body == mark
	})
}
