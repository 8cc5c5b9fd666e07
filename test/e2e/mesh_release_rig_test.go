package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	storeHost     = "store.example.com"
	storeInFlight = 16

	// The steps at which the example pauses.
	pauseForTesters = 2
	pauseAt25       = 5
	pauseAt50       = 7
)

func storeExample(file string) string {
	return filepath.Join(lab.Root(), "deploy", "examples", "three-services", file)
}

// store is the example of three services, in a lab of its own: only one namespace of a server has short names.
type store struct {
	t                 *testing.T
	ns                *lab.Namespace
	shop, cart, stock *lab.App
	public            *lab.Envoy
	// visitor asks the public gateway. Each answer's Version has those of all three services, as in "v2 v1 v1".
	visitor lab.Client
	calls   *lab.Calls
}

func startStore(t *testing.T) *store {
	ip := lab.IP(t)
	values := readStoreValues(t)
	mesh := values.Gateways[1]
	l := lab.Start(t, lab.Options{
		Cluster:  lab.ClusterOptions{CRDs: []string{lab.GatewayAPICRDs}},
		Replicas: 1,
		Mesh:     true,
		Rights:   lab.WriteGatewayStatus,
		ServeArgs: []string{
			"--config", lab.WriteFile(t, t.TempDir(), "settings.yaml", string(values.Settings)),
			"--mesh-short-names", mesh.ShortNames, "--bind-address", ip, "--port-offset", "21000", "--grace=10m",
		},
		PluginArgs: []string{"--grace=10m", "--max-hold=10m"},
	})
	s := &store{t: t, ns: l.Mesh(t)}
	s.ns.Name = "store"
	dns := l.StartDNS(t)
	// The lab installs the chart in a namespace of another name.
	name, rest, _ := strings.Cut(dns.ExposeMesh(t, s.ns.Envoys, mesh.Ports...), ".")
	files := readIstioExample(t, "three-services", name+".rollout-xds.svc.cluster.local", name+"."+rest)
	s.ns.Apply(files["namespaces"], files["services"], files["routes"], files["rollouts"])
	s.shop = s.ns.App("shop", "")
	s.cart = s.ns.App("cart", "")
	s.stock = s.ns.App("stock", "")
	s.connect(dns.Caller(s.ns.Name).DialContext)

	s.public = l.Replicas[0].StartEnvoy(t, lab.EnvoyOptions{Gateway: "store/public"})
	s.public.Addr = ip + ":21080"
	s.ns.Envoys = []*lab.Envoy{s.public, s.ns.Envoys[0]}
	s.visitor = s.ns.Client(storeHost).Via(s.public)
	for _, app := range s.all() {
		app.AwaitHealthy()
	}
	s.visitor.Await(lab.All("v1 v1 v1"))
	return s
}

// storeValues are the example's values for the chart.
type storeValues struct {
	Gateways []struct {
		ShortNames string
		Ports      []int
	}
	Settings json.RawMessage
}

func readStoreValues(t *testing.T) (values storeValues) {
	if err := yaml.Unmarshal([]byte(storeFile(t, storeExample("chart-values.txt"))), &values); err != nil {
		t.Fatal(err)
	}
	return values
}

func storeFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// connect has the pods call the addresses in their environment, and forward the headers that the manual lists.
func (s *store) connect(dial lab.Dial) {
	address := func(app *lab.App) string {
		return s.ns.Kubectl("get", "rollout", app.Name, "-o", "jsonpath={.spec.template.spec.containers[0].env[0].value}")
	}
	s.calls = &lab.Calls{Next: map[string]lab.Client{
		"shop": dial.HTTP(s.t, address(s.shop)),
		"cart": dial.GRPC(s.t, address(s.cart)),
	}}
	page := storeFile(s.t, filepath.Join(lab.Root(), "docs", "releasing-together.md"))
	for _, row := range regexp.MustCompile("(?m)^\\| `([-a-z]+)` \\|").FindAllStringSubmatch(page, -1) {
		s.calls.Forward = append(s.calls.Forward, row[1])
	}
	for _, version := range []string{"v1", "v2", "v3"} {
		s.ns.Behave(version, lab.Behaviour{Calls: s.calls})
	}
}

func (s *store) all() []*lab.App { return []*lab.App{s.shop, s.cart, s.stock} }

func (s *store) tester() lab.Client { return s.visitor.With("x-tester", "yes") }

func (s *store) user(n int) lab.Client { return s.visitor.With("x-user", fmt.Sprint("user-", n)) }

// load sends the requests of many users, and of visitors with no name. No request may have failed when stop is called.
func (s *store) load(others ...lab.Client) (stop func()) {
	for n := range 40 {
		others = append(others, s.user(n), s.visitor)
	}
	stream := s.visitor.StreamUpTo(storeInFlight, 80, others...)
	return func() {
		s.t.Helper()
		counts := stream.Stop()
		s.t.Logf("under load: %v", counts)
		if counts.Failed > 0 || counts.Total() == 0 {
			s.t.Errorf("requests failed under load: %v", counts)
		}
	}
}

// awaitPause waits until the Rollouts have paused at a step, and the proxies have that step.
func (*store) awaitPause(step int, apps ...*lab.App) {
	for _, app := range apps {
		app.AwaitPause(step)
		app.AwaitServed()
	}
}

func (s *store) promoteTo(step int, apps ...*lab.App) {
	for _, app := range apps {
		app.Promote()
	}
	s.awaitPause(step, apps...)
}

// reached counts what each service got for one request, as in "shop 2 (1 marked as copies), cart 2, stock 2".
func (s *store) reached(request lab.Response) string {
	requests := map[string]int{}
	copies := map[string]int{}
	for _, got := range append(s.ns.Received("v2"), s.ns.Received("v3")...) {
		if got.Header.Get("x-request-id") != request.Header.Get("x-request-id") {
			continue
		}
		requests[got.Rollout()]++
		if got.Mirror {
			copies[got.Rollout()]++
		}
	}
	var parts []string
	for _, app := range s.all() {
		part := fmt.Sprint(app.Name, " ", requests[app.Name])
		if copies[app.Name] > 0 {
			part += fmt.Sprintf(" (%d marked as copies)", copies[app.Name])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
