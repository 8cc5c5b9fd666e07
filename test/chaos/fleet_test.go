package chaos

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// Each Rollout is served by its hosts on the built-in gateway, and by an HTTPRoute on this Gateway.
const (
	gatewayClass = "chaos"
	gatewayPort  = "22080"
	gateway      = `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: public},
  spec: {gatewayClassName: ` + gatewayClass + `, listeners: [{name: http, protocol: HTTP, port: ` + gatewayPort + `}]}}`
)

func (w *world) publicGateway() string { return w.ns.Name + "/public" }

func route(app, host string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %s},
  spec: {parentRefs: [{name: public}], hostnames: [%s], rules: [{backendRefs: [{name: %[1]s, port: 80}]}]}}`, app, host)
}

// fleet is the proxies that serve, on both gateways.
type fleet struct {
	mu     sync.RWMutex
	envoys []*lab.Envoy
}

func (f *fleet) add(envoys ...*lab.Envoy) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.envoys = append(f.envoys, envoys...)
}

// remove returns once no user is reading the Envoy's tables.
func (f *fleet) remove(e *lab.Envoy) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.Index(f.envoys, e)
	f.envoys = slices.Delete(f.envoys, i, i+1)
}

func (f *fleet) list() []*lab.Envoy {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.Clone(f.envoys)
}

func (f *fleet) onePerGateway() map[string]*lab.Envoy {
	byAddress := map[string]*lab.Envoy{}
	for _, e := range f.list() {
		byAddress[e.Addr] = e
	}
	return byAddress
}

// shares reads a revision's share from each proxy's own table, by node id.
func (f *fleet) shares(t lab.T, host, hash string) map[string]lab.Share {
	f.mu.RLock()
	defer f.mu.RUnlock()
	shares := map[string]lab.Share{}
	for _, e := range f.envoys {
		shares[e.ID] = e.Share(t, host, hash)
	}
	return shares
}

// expectFreshRoutes compares each proxy with a new one of its gateway, on a new replica.
func (w *world) expectFreshRoutes() {
	t := w.t
	t.Helper()
	replica := lab.Serve(t, lab.ServeOptions{Name: "fresh", Args: []string{
		"--kubeconfig", w.lab.Kubeconfig, "--gateway-class", gatewayClass, "--bind-address", lab.IP(t),
	}})
	defer replica.Kill()
	builtIn := replica.StartEnvoy(t, lab.EnvoyOptions{NoWait: true})
	defer builtIn.Kill()
	public := replica.StartEnvoy(t, lab.EnvoyOptions{Gateway: w.publicGateway()})
	defer public.Kill()
	builtIn.AwaitReady()
	for _, e := range w.proxies.list() {
		fresh := builtIn
		if strings.HasSuffix(e.Addr, ":"+gatewayPort) {
			fresh = public
		}
		lab.Await(t, e.ID+" to hold what a fresh start gives", func() error {
			got := w.configOf(e)
			want := w.configOf(fresh)
			if got != want || !strings.Contains(want, "weighted_clusters") {
				return fmt.Errorf("it has\n%s\nand a fresh one has\n%s", got, want)
			}
			return nil
		})
	}
}

// configOf lists an Envoy's tables, with their clusters and endpoints. Which retired ones it has depends on its past.
func (w *world) configOf(e *lab.Envoy) string {
	var lines []string
	for _, u := range w.users {
		lines = append(lines, e.Table(w.t, u.host))
	}
	tables := strings.Join(lines, "\n")
	for line := range strings.Lines(e.Get(w.t, "/clusters")) {
		cluster, _, _ := strings.Cut(line, "::")
		// One such line stands for each cluster, and one for each endpoint.
		if strings.HasPrefix(line, "rollout/") && strings.Contains(tables, `"`+cluster+`"`) &&
			(strings.Contains(line, "::added_via_api::") || strings.Contains(line, "::health_flags::")) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
