package rollout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// doc is an object as YAML.
type doc struct {
	kind input.Kind
	yaml string
}

// app builds a Rollout. Its fields are YAML in flow style.
type app struct {
	name, namespace, meta, spec, template string
	// config is the plugin's; canary holds more fields of that strategy, and strategy replaces it.
	config, canary, steps, strategy string
	status                          string
}

func (a app) doc() doc {
	name := cmp.Or(a.name, "app")
	canary := fmt.Sprintf(
		`{canary: {trafficRouting: {managedRoutes: [{name: h}, {name: m}], plugins: {rollout-xds/envoy: %s}}, steps: [%s], %s}}`,
		cmp.Or(a.config, "{hosts: [a.test]}"),
		a.steps,
		a.canary,
	)
	template := `{metadata: {labels: {app: ` + name + `}}, spec: {containers: [{name: main, image: "img:t", ports: [{name: http, containerPort: 8080}]}]}}`
	return doc{
		input.KindRollout,
		fmt.Sprintf("metadata: {name: %s, namespace: %s, %s}\nspec: {template: %s, strategy: %s, %s}\nstatus: {%s}",
			name, cmp.Or(a.namespace, "ns"), a.meta, cmp.Or(a.template, template), cmp.Or(a.strategy, canary),
			cmp.Or(a.spec, "selector: {matchLabels: {app: "+name+"}}"), a.status),
	}
}

const (
	promoted = "stableRS: v1, currentPodHash: v1"
	updating = "stableRS: v1, currentPodHash: v2"
)

func weights(canary, stable int) string {
	return fmt.Sprintf(
		", canary: {weights: {canary: {weight: %d, podTemplateHash: v2}, stable: {weight: %d, podTemplateHash: v1}}}",
		canary,
		stable,
	)
}

// pod builds a Pod, ready unless its name says otherwise.
type pod struct{ name, namespace, app, hash, owner, labels, meta, containers string }

func (p pod) doc() doc {
	appName := cmp.Or(p.app, "app")
	name, owners := cmp.Or(p.name, appName+"-"+p.hash+"-0"), "[]"
	if p.owner != "-" {
		owners = "[{kind: ReplicaSet, controller: true, name: " + cmp.Or(p.owner, appName+"-"+p.hash) + "}]"
	}
	ready, sum := "True", crc32.ChecksumIEEE([]byte(name))
	if strings.Contains(name, "unready") {
		ready = "False"
	}
	return doc{
		input.KindPod,
		fmt.Sprintf(
			`{metadata: {name: %s, namespace: %s, ownerReferences: %s, labels: {app: %s, %s: "%s", %s}, %s},
  spec: {containers: %s}, status: {podIP: 10.0.%d.%d, conditions: [{type: Ready, status: "%s"}]}}`,
			name,
			cmp.Or(p.namespace, "ns"),
			owners,
			appName,
			input.HashLabel,
			p.hash,
			p.labels,
			p.meta,
			cmp.Or(
				p.containers,
				`[{name: main, image: "img:`+p.hash+`", ports: [{name: http, containerPort: 8080}]}]`,
			),
			sum>>8&255,
			sum&255,
			ready,
		),
	}
}

func pods(hashes ...string) (docs []doc) {
	for i, hash := range hashes {
		docs = append(docs, pod{name: fmt.Sprintf("app-%s-%d", hash, i), hash: hash}.doc())
	}
	return docs
}

func replicaSet(name string, ownerKind input.Kind, owner, hash, number, labels string) doc {
	return doc{
		input.KindReplicaSet,
		fmt.Sprintf(
			`{metadata: {name: %s, namespace: ns, annotations: {%s: "%s"}, ownerReferences: [{kind: %s, name: %s, controller: true}]},
  spec: {template: {metadata: {labels: {%s: %s, %s}}, spec: {containers: [{name: main, image: "img:%s", ports: [{name: http, containerPort: 8080}]}]}}}}`,
			name,
			input.RevisionAnnotation,
			number,
			ownerKind,
			owner,
			input.HashLabel,
			hash,
			labels,
			hash,
		),
	}
}

func service(name, spec string) doc {
	if !strings.Contains(spec, "ports") {
		spec += ", ports: [{port: 80, targetPort: http}]"
	}
	return doc{input.KindService, fmt.Sprintf("{metadata: {name: %s, namespace: ns}, spec: {%s}}", name, spec)}
}

func slice(name, serviceName, endpoints string) doc {
	return doc{
		input.KindEndpointSlice,
		fmt.Sprintf(
			`{metadata: {name: %s, namespace: ns, labels: {kubernetes.io/service-name: %s}}, ports: [{port: 8080}], endpoints: [%s]}`,
			name,
			serviceName,
			endpoints,
		),
	}
}

func to(serviceName string, weight uint32) traffic.Backend {
	return traffic.Backend{Service: input.ID{Namespace: "ns", Name: serviceName}, Port: 80, Weight: weight}
}

// routeObject is a document that testReader turns into exactly this Reading.
func routeObject(name string, reading Reading) doc {
	for i := range reading.Routes {
		r := &reading.Routes[i]
		r.Gateway, r.Port, r.Host = cmp.Or(r.Gateway, "default"), cmp.Or(r.Port, 80), cmp.Or(r.Host, "a.test")
		r.Source, r.Field = input.Ref{
			Kind: input.KindVirtualService,
			ID:   input.ID{Namespace: "ns", Name: name},
		}, fmt.Sprintf(
			"spec.http[%d]",
			i,
		)
	}
	return doc{
		input.KindVirtualService,
		fmt.Sprintf(`{"metadata": {"name": %q, "namespace": "ns"}, "spec": %s}`, name, asJSON(reading)),
	}
}

func asJSON[T any](v T) string {
	data, _ := json.Marshal(v)
	return string(data)
}

func routes(rules ...traffic.BaseRoute) doc { return routeObject("vs", Reading{Routes: rules}) }

func testReader(o *Objects) Reading {
	var objects []input.Object
	for _, kind := range []input.Kind{input.KindVirtualService, input.KindHTTPRoute, input.KindGRPCRoute} {
		for _, d := range o.Documents[kind] {
			objects = append(objects, d)
		}
	}
	var all Reading
	for _, d := range ofType[*input.Document](objects) {
		var r Reading
		if err := json.Unmarshal(d.Spec, &r); err != nil {
			panic(err)
		}
		all = Reading{
			Gateways:    append(all.Gateways, r.Gateways...),
			Routes:      append(all.Routes, r.Routes...),
			Problems:    append(all.Problems, r.Problems...),
			Credentials: append(all.Credentials, r.Credentials...),
		}
	}
	return all
}

func testOptions() Options {
	listeners := []traffic.Listener{{Address: "0.0.0.0", Port: 80}}
	return Options{
		Gateways: []traffic.Gateway{{Name: "default", Listeners: listeners}, {Name: "mesh", Listeners: listeners}},
		Readers:  []Reader{testReader},
	}
}

// meshOptions also serve internal names, and so warn of each Rollout that lacks them.
func meshOptions() Options {
	options := testOptions()
	options.MeshGateway = "mesh"
	return options
}

func (d doc) object(t testing.TB) input.Object {
	t.Helper()
	object, err := decodeYAML(t, d.kind, d.yaml)
	if err != nil {
		t.Fatalf("%v in\n%s", err, d.yaml)
	}
	return object
}

func planned(t testing.TB, docs ...doc) *Planner {
	t.Helper()
	p := NewPlanner(testOptions())
	apply(t, p, docs...)
	return p
}

func plannedWithMesh(t testing.TB, docs ...doc) *Planner {
	t.Helper()
	p := NewPlanner(meshOptions())
	apply(t, p, docs...)
	return p
}

func apply(t testing.TB, p *Planner, docs ...doc) Update {
	t.Helper()
	for _, d := range docs {
		p.Put(d.object(t))
	}
	return p.Flush()
}

// short leaves out of a cluster's name what most tests have in common. A star stands for a variant.
func short(c traffic.Cluster) string {
	// describe marks the cluster of a mirror's copies in its own way.
	if parts, _ := c.Parts(); parts.Policy == (traffic.ClusterPolicy{Copies: true}).Hash() {
		parts.Policy = ""
		return short(parts.Cluster())
	}
	if parts, _ := c.Parts(); parts.Variant != "" {
		parts.Variant = ""
		return short(parts.Cluster()) + "*"
	}
	name := strings.NewReplacer("rollout/ns/app/", "", "rollout/", "", "service/ns/", "svc:", "/8080/h1", "", "/http/h1", "", "/-/80/h1", "", "/80/h1", "").
		Replace(string(c))
	return cmp.Or(name, "500")
}

// describe gives a route as "CONDITIONS > CLUSTER=WEIGHT ... ~MIRROR=PERCENT".
func describe(r traffic.Route) string {
	var words []string
	if r.Match.Path != (traffic.Text{}) {
		words = append(words, r.Match.Path.Value)
	}
	for _, c := range r.Match.Headers {
		words = append(words, c.Name+"="+c.Value)
	}
	words = append(words, ">")
	if r.Policy.Respond != nil {
		words = append(words, fmt.Sprint(r.Policy.Respond.Status))
	}
	for _, d := range r.Split {
		if len(r.Split) == 1 {
			words = append(words, short(d.Cluster))
		} else {
			words = append(words, fmt.Sprintf("%s=%d", short(d.Cluster), d.Weight))
		}
	}
	for _, m := range r.Mirrors {
		words = append(words, fmt.Sprintf("~%s=%v", short(m.Cluster), m.Percent))
	}
	return strings.Join(words, " ")
}

func routesOf(p *Planner, gateway, host string) []traffic.Route {
	for _, table := range p.Plan(gateway).Tables {
		for _, h := range table.Hosts {
			for _, name := range h.Names {
				if name == host {
					return h.Routes
				}
			}
		}
	}
	return nil
}

func served(p *Planner, gateway, host string) string {
	var lines []string
	for _, r := range routesOf(p, gateway, host) {
		lines = append(lines, describe(r))
	}
	return strings.Join(lines, " | ")
}

func codes(problems []input.Problem) string {
	var names []string
	for _, p := range problems {
		names = append(names, string(p.Code))
	}
	return strings.Join(names, " ")
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(want, got) {
		t.Errorf("%s (-want +got):\n%s", what, gocmp.Diff(want, got))
	}
}

// ruleCase says what a.test serves, and the codes of all Problems.
type ruleCase struct {
	name     string
	app      app
	docs     []doc
	want     string
	problems string
}

func runCases(t *testing.T, common []doc, cases []ruleCase) {
	t.Helper()
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			p := planned(t, append(append([]doc{tc.app.doc()}, common...), tc.docs...)...)
			equal(t, "routes", served(p, "default", "a.test"), tc.want)
			equal(t, fmt.Sprint(p.Problems()), codes(p.Problems()), tc.problems)
			checkWhole(t, p)
		})
	}
}

// checkWhole holds a Plan to what Envoy needs: every name resolves, and every route is valid.
func checkWhole(t testing.TB, p *Planner) {
	t.Helper()
	for _, g := range p.Gateways() {
		plan := p.Plan(g.Name)
		known := map[string]bool{"": true}
		for _, c := range plan.Clusters {
			if _, known[string(c)] = c.Parts(); !known[string(c)] {
				t.Errorf("cluster %s cannot be taken apart", c)
			}
		}
		for _, table := range plan.Tables {
			known[table.Name] = true
			for _, h := range table.Hosts {
				for _, r := range h.Routes {
					if err := r.Match.Validate(); err != nil {
						t.Errorf("route %s: %v", r.Name, err)
					}
					for _, d := range r.Split {
						if !known[string(d.Cluster)] || d.Weight == 0 {
							t.Errorf("route %s has the destination %v; the clusters are %v", r.Name, d, plan.Clusters)
						}
					}
					if r.Rescue != nil {
						checkRescue(t, r, known)
					}
					if auth := r.Policy.Auth; auth != nil && (auth.Cluster == "" || !known[string(auth.Cluster)]) {
						t.Errorf("route %s asks the unknown %q", r.Name, auth.Cluster)
					}
					for _, m := range r.Mirrors {
						if !known[string(m.Cluster)] {
							t.Errorf("route %s mirrors to the unknown %s", r.Name, m.Cluster)
						}
					}
				}
			}
		}
		for _, f := range plan.Forwarders {
			if f.Route == nil {
				continue
			}
			for _, d := range f.Route.Split {
				parts, _ := d.Cluster.Parts()
				if !known[string(d.Cluster)] || d.Weight == 0 || (d.Cluster != "" && !parts.TCP) {
					t.Errorf("forwarder %s has the destination %v; the clusters are %v", f.Name, d, plan.Clusters)
				}
			}
		}
		if !slices.ContainsFunc(plan.Listeners, traffic.Listener.ServesHTTP) {
			equal(t, "scopes with no HTTP listener", len(plan.Scopes), 0)
			continue
		}
		wildcards := 0
		for _, s := range plan.Scopes {
			if !known[s.Table] {
				t.Errorf("scope %v has no table", s)
			}
			if s.Host == "*" {
				wildcards++
			}
		}
		equal(t, "scopes for *", wildcards, len(plan.Listeners))
	}
}

func checkRescue(t testing.TB, r traffic.Route, known map[string]bool) {
	t.Helper()
	if r.Rescue.To == "" || !known[string(r.Rescue.To)] {
		t.Errorf("route %s is rescued by the unknown %q", r.Name, r.Rescue.To)
	}
	for _, d := range r.Split {
		if d.Cluster == "" || !sameHeaders(&d.Headers, &r.Split[0].Headers) {
			t.Errorf("route %s is rescued, with the split %v", r.Name, r.Split)
		}
	}
}
