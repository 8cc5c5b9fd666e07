package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const rescueHost = "app.default.test"

var (
	rescueFault = lab.Behaviour{Status: http.StatusInternalServerError}
	rescueHang  = lab.Behaviour{Delay: time.Hour}
)

// midUpdate is the manifest of a Rollout whose canary, v2, has this weight. It is at its last step.
func midUpdate(config string, weight int, steps ...string) string {
	steps = append(steps, lab.Weight(weight), lab.Pause)
	const status = `{stableRS: v1, currentPodHash: v2, currentStepIndex: %d, canary: {weights: {` +
		`canary: {weight: %d, podTemplateHash: v2}, stable: {weight: %d, podTemplateHash: v1}}}}`
	return lab.Rollout{
		Config: config,
		Steps:  steps,
		Status: fmt.Sprintf(status, len(steps)-1, weight, 100-weight),
	}.YAML()
}

// rescueRig serves one Rollout from files, with one pod of each revision.
// At full weight, each first try is the canary's.
type rescueRig struct {
	*lab.Files
	stable, canary *lab.Backend
	client         lab.Client
	t              *testing.T
}

func startRescueRig(t *testing.T, o lab.FilesOptions, manifests ...string) *rescueRig {
	t.Helper()
	r := &rescueRig{t: t, stable: lab.StartBackend(t, "v1"), canary: lab.StartBackend(t, "v2")}
	o.Files = map[string]string{
		"app.yaml":    strings.Join(manifests, "\n---\n"),
		"stable.yaml": r.stable.Pod("default", "app", "v1"),
		"canary.yaml": r.canary.Pod("default", "app", "v2"),
	}
	r.Files = lab.StartFiles(t, o)
	r.client = r.Client(rescueHost)
	return r
}

// startRescuedRoutes serves an HTTPRoute with these rules, which may name the Service app. The canary has all weight.
func startRescuedRoutes(t *testing.T, config, rules string) *rescueRig {
	t.Helper()
	ip := lab.IP(t)
	args := []string{"--bind-address", ip, "--port-offset", "21000", "--gateway-class", "ours"}
	options := lab.FilesOptions{
		Serve: lab.ServeOptions{Args: args},
		Envoy: lab.EnvoyOptions{Gateway: "default/edge"},
	}
	const routes = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec: {gatewayClassName: ours, listeners: [{name: http, port: 80, protocol: HTTP}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: app}
spec:
  parentRefs: [{name: edge}]
  hostnames: [` + rescueHost + `]
  rules:`
	rollout := midUpdate("hosts: null\ngateway: null\n"+config, 100)
	r := startRescueRig(t, options, rollout, lab.Service("app", "app"), routes+rules)
	r.client = lab.NewClient(t, rescueHost, ip+":21080")
	return r
}

// tries runs send, and says how many requests each revision got meanwhile. Copies count too.
func (r *rescueRig) tries(send func()) string {
	canary := len(r.canary.Received())
	stable := len(r.stable.Received())
	send()
	return fmt.Sprintf("canary %d, stable %d", len(r.canary.Received())-canary, len(r.stable.Received())-stable)
}

// expect sends one request. want is as in "200 from v1 after canary 1, stable 1".
func (r *rescueRig) expect(c lab.Client, want string) (resp lab.Response) {
	r.t.Helper()
	tries := r.tries(func() { resp = c.Send() })
	from := resp.Version
	if from == "" {
		from = "Envoy"
	}
	if got := fmt.Sprintf("%d from %s after %s", resp.Status, from, tries); got != want {
		r.t.Errorf("%v: got %s, want %s", c, got, want)
	}
	return resp
}

// What becomes of a request that the canary answers with 500.
const (
	wasRescued    = "200 from v1 after canary 1, stable 1"
	wasNotRescued = "500 from v2 after canary 1, stable 0"
)
