package rollout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

// newMesh has the real readers, the built-in gateways default and mesh, and short names in the namespace ns.
func newMesh(t *testing.T, change ...func(*rollout.Options)) *crowd {
	workload, err := istio.ParseWorkload(istio.DefaultWorkload)
	if err != nil {
		t.Fatal(err)
	}
	c := &crowd{tb: t}
	listeners := []traffic.Listener{{Port: 10000}}
	options := rollout.Options{
		Gateways:       []traffic.Gateway{{Name: "default", Listeners: listeners}, {Name: "mesh", Listeners: listeners}},
		MeshGateway:    "mesh",
		MeshShortNames: "ns",
		Staged: []readers.Reader{
			gatewayapi.NewReader(gatewayapi.Options{Classes: []string{"vendor"}, BindAddress: "::"}),
			istio.NewReader(istio.Options{Workloads: []istio.Workload{workload}}),
			func(s *readers.Stages) { c.graph = s.Graph },
		},
	}
	for _, f := range change {
		f(&options)
	}
	c.Planner = rollout.NewPlanner(options)
	return c
}

func withoutMesh(o *rollout.Options) { o.MeshGateway = "" }

// in moves an object out of the namespace ns.
func in(namespace, object string) string {
	return strings.Replace(object, "namespace: ns,", "namespace: "+namespace+",", 1)
}

// routedBy is a Rollout whose pods have the ports 8080 and 9090.
func routedBy(name, canary string) string {
	const spec = "spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, " +
		"spec: {containers: [{ports: [{containerPort: 8080}, {containerPort: 9090}]}]}}, strategy: {canary: {%s}}}, " +
		"status: {stableRS: v1, currentPodHash: v1}"
	return document("argoproj.io/v1alpha1", "Rollout", name, fmt.Sprintf(spec, name, canary))
}

func configured(name, config string) string {
	return routedBy(name, "trafficRouting: {plugins: {rollout-xds/envoy: {"+config+"}}}")
}

const (
	twoPorts = "ports: [{name: http, port: 80, targetPort: 8080}, {name: rpc, port: 9000, targetPort: 9090}]"
	toMesh   = "type: ExternalName, externalName: mesh.rollout-xds.svc.cluster.local, "
)

func serviceWith(name, spec string) string {
	return document("v1", "Service", name, "spec: {"+spec+"}")
}

func alias(name, app string) string {
	return serviceWith(name, toMesh+"selector: {app: "+app+"}, "+twoPorts)
}

func onService(kind, name, parent, rules string) string {
	spec := "spec: {parentRefs: [{group: '', kind: Service, " + parent + "}], rules: [" + rules + "]}"
	return document(gatewayAPIVersion, kind, name, spec)
}

// oneGateway shows explain a single gateway of a Planner.
type oneGateway struct {
	*rollout.Planner
	name string
}

func (oneGateway) Ready() bool                          { return true }
func (oneGateway) Settings(string) snapshot.Settings    { return snapshot.Settings{} }
func (g oneGateway) Rollout(id input.ID) *traffic.State { return g.State(id) }

func (g oneGateway) Gateways() []traffic.Gateway {
	isOther := func(other traffic.Gateway) bool { return other.Name != g.name }
	return slices.DeleteFunc(slices.Clone(g.Planner.Gateways()), isOther)
}

// follow says what becomes of "GATEWAY HOST/PATH": a status, or the rule's object and then NAMESPACE/NAME:PORT.
func (c *crowd) follow(request string) string {
	c.tb.Helper()
	gateway, url, _ := strings.Cut(request, " ")
	e, err := explain.Follow(oneGateway{c.Planner, gateway}, explain.Request{URL: url})
	if err != nil {
		c.tb.Fatal(err)
	}
	if len(e.Answers) == 0 || e.Answers[0].Route == nil {
		return "404"
	}
	route := e.Answers[0].Route
	if len(route.Split) == 0 {
		return fmt.Sprint(e.Answers[0].Status)
	}
	parts, ok := route.Split[0].Cluster.Parts()
	if !ok {
		return "500"
	}
	kind, _, _ := strings.Cut(route.Name, "/")
	return fmt.Sprintf("%s %s:%s", kind, parts.Owner.ID, parts.Port)
}

// meshCase has objects, what becomes of some requests, and each Problem as "SEVERITY CODE NAMESPACE/NAME".
type meshCase struct {
	objects  []string
	owners   map[string]map[string][]string
	change   []func(*rollout.Options)
	requests map[string]string
	problems []string
	// says is in the text of a Problem.
	says string
}

func runMeshCases(t *testing.T, cases map[string]meshCase) {
	t.Helper()
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := newMesh(t, tc.change...)
			c.SetHostOwners(tc.owners)
			c.write(tc.objects...)
			for request, want := range tc.requests {
				if got := c.follow(request); got != want {
					t.Errorf("%s: got %q, want %q", request, got, want)
				}
			}
			var problems []string
			for _, p := range c.Problems() {
				problems = append(problems, fmt.Sprint(p.Severity, " ", p.Code, " ", p.Object.ID))
			}
			slices.Sort(problems)
			if !slices.Equal(slices.Compact(problems), tc.problems) || !strings.Contains(fmt.Sprint(c.Problems()), tc.says) {
				t.Errorf("got the Problems %v, want %v and %q", c.Problems(), tc.problems, tc.says)
			}
		})
	}
}
