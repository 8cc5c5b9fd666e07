//go:build system

// Package adoption tests that a backend means here what it means to Kubernetes, with the real
// EndpointSlice controller beside Argo and Envoy.
//
// The API server refuses loopback addresses in EndpointSlices, so the tests run in a network
// namespace that they make without root.
package adoption

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const insideEnv = "ADOPTION_IN_NAMESPACE"

var podIPs atomic.Int32

var sharedLab = lab.Shared{Options: lab.Options{
	Cluster: lab.ClusterOptions{
		CRDs: []string{lab.IstioCRDs},
		PodIP: func() (string, error) {
			n := podIPs.Add(1)
			return fmt.Sprintf("10.200.%d.%d", 1+n/250, 1+n%250), nil
		},
	},
	Mesh:       true,
	ServeArgs:  []string{"--grace=10m"},
	PluginArgs: []string{"--grace=10m", "--max-hold=10m"},
}}

func TestMain(m *testing.M) {
	if os.Getenv(insideEnv) != "" {
		os.Exit(sharedLab.Close(m.Run()))
	}
	// An address on the loopback device makes its whole range local.
	const script = `ip link set lo up && ip address add 10.200.0.1/16 dev lo && exec "$@"`
	cmd := exec.Command("unshare", append([]string{"-Urn", "sh", "-c", script, "sh"}, os.Args...)...)
	cmd.Env = append(os.Environ(), insideEnv+"=1")
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// shop is a namespace with a Rollout called app, which may not exist yet, behind a VirtualService.
func shop(t *testing.T, rules ...string) *lab.App {
	ns := sharedLab.Get(t).Mesh(t)
	ns.Apply(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: app},
  spec: {hosts: [$NAMESPACE.test], http: [%s]}}`, strings.Join(rules, ", ")))
	return ns.App("app", ns.Name+".test")
}

const (
	toApp     = "{route: [{destination: {host: app}}]}"
	toBoth    = "{route: [{destination: {host: stable}, weight: 100}, {destination: {host: canary}, weight: 0}]}"
	toSubsets = "{route: [{destination: {host: app, subset: stable}, weight: 100}, {destination: {host: app, subset: canary}, weight: 0}]}"

	bothServices = "{stableService: stable, canaryService: canary}"
	noRouter     = "{trafficRouting: null}"
)

// routed is a Rollout that is served through its route alone.
func routed(app *lab.App, r lab.Rollout) string {
	r.Namespace = app.NS.Name
	r.Config = "{hosts: null, gateway: null}"
	if r.Canary != noRouter {
		r.Canary = lab.Merge("{scaleDownDelaySeconds: 1}", r.Canary)
	}
	return r.YAML()
}
