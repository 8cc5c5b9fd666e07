package rollout

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var seeds = flag.Uint64("seeds", 15, "random histories for each test of the Planner")

// model is a gateway as one sees it who only applies Changes.
type model map[string]string

func items(p traffic.Plan) model {
	m := model{}
	add := func(kind, name, value string) { m[kind+" "+name] = value }
	for _, v := range p.Listeners {
		add("listener", fmt.Sprint(v.Port), asJSON(v))
	}
	for _, v := range p.Scopes {
		add("scope", tableName(v.Port, v.Host), v.Table)
	}
	for _, v := range p.Tables {
		add("table", v.Name, asJSON(v))
	}
	for _, v := range p.Forwarders {
		add("forwarder", v.Name, asJSON(v))
	}
	for _, v := range p.Clusters {
		add("cluster", string(v), "")
	}
	for _, v := range p.Endpoints {
		add("endpoints", string(v.Cluster), asJSON(v))
	}
	for _, v := range p.Certificates {
		add("certificate", v.Secret.String(), string(v.Chain)+string(v.Key))
	}
	for _, v := range p.Credentials {
		add("credential", v.Name, asJSON(v)+string(v.CA)+string(v.Chain)+string(v.Key))
	}
	return m
}

func randomDoc(rng *rand.Rand) doc {
	pick := func(options ...string) string { return options[rng.IntN(len(options))] }
	name, hash := pick("app", "web", "api"), pick("v1", "v2", "v3")
	serviceName := func() string { return pick("app", "web", "api") + pick("", "-stable", "-canary") }
	switch rng.IntN(12) {
	case 0, 1, 2:
		a := app{
			name:      name,
			meta:      fmt.Sprintf("creationTimestamp: %d-01-01T00:00:00Z", 2020+rng.IntN(2)),
			namespace: pick("ns", "ns", "ns", "other"),
			config: pick(
				"{}",
				"{}",
				"{hosts: [a.test]}",
				"{hosts: [a.test, '*.test'], pathPrefix: /"+name+"}",
				"{hosts: [b.test], port: 81, sticky: {header: u}, policies: [p]}",
				"{routes: [r], oops: 1}",
				"{guard: {}, rescue: {after: 1s}, timeout: 1s}",
				"{hosts: [a.test], guard: {sample: 50%}, rescue: {}, timeout: 5s}",
				"{hosts: [a.test, b.test, c.test, d.test, e.test, f.test], pathPrefix: /"+name+"}",
			),
			canary: pick(
				"",
				"stableService: "+name+"-stable, canaryService: "+name+"-canary",
			),
			steps: headerStep + ", " + mirrorStep,
			status: pick(
				promoted,
				updating,
				updating+weights(20, 80),
				"stableRS: v2, currentPodHash: v3"+weights(50, 50),
				updating+", canary: {weights: {stable: {weight: 1, podTemplateHash: v1}, additional: [{weight: 1, podTemplateHash: v3, serviceName: "+name+"-x-a}]}}",
			) +
				pick("", ", abort: true", ", currentStepIndex: 1"),
		}
		if rng.IntN(4) == 0 {
			a.template, a.spec = "{}", "workloadRef: {kind: Deployment, name: "+name+"}"
			a.status += ", selector: " + pick("app="+name, "app")
		}
		a.strategy = pick("", "", "", "{canary: {}}", "{blueGreen: {activeService: "+name+"-stable}}")
		return a.doc()
	case 3, 4, 5, 6:
		return pod{
			name:   pick("p1", "p2", "p3", "p4", "p5", "p6", "p7", "unready"),
			app:    name,
			hash:   hash,
			owner:  pick("", "", "", "-", name+"-x-a", "old"),
			labels: pick("", "zone: eu"),
		}.doc()
	case 7:
		return []doc{
			replicaSet(name+"-"+hash, input.KindRollout, pick(name, name, "web"), hash, pick("1", "2"), "app: "+name+pick("", ", zone: eu")),
			replicaSet("old", input.KindRollout, name, hash, "1", "app: "+name),
			replicaSet(name+"-x-a", kindExperiment, name+"-x", hash, "", "app: "+name),
			{input.KindDeployment, "{metadata: {name: " + name + ", namespace: ns}, spec: {template: {metadata: {labels: {app: " + pick(name, "web") + "}}}}}"},
		}[rng.IntN(4)]
	case 8:
		return service(
			serviceName(),
			pick(
				"selector: {app: "+name+"}",
				"selector: {zone: eu}",
				"selector: {app: "+name+", "+input.HashLabel+": "+hash+"}",
				"ports: [{port: 80, name: grpc}]",
				"selector: {app: "+name+"}, ports: [{port: 80, targetPort: http}, {port: 81}, {port: 82}]",
			),
		)
	case 9:
		return []doc{
			slice(pick("s1", "s2"), serviceName(), "{addresses: [10.0.0."+pick("1", "2")+"], targetRef: {kind: Pod, name: "+pick("p1", "p2")+"}}"),
			{input.KindSecret, "{metadata: {name: tls, namespace: ns}, stringData: {tls.crt: " + hash + ", tls.key: k}}"},
		}[rng.IntN(2)]
	}
	var reading Reading
	if rng.IntN(3) == 0 {
		reading.Gateways = []traffic.Gateway{
			{
				Name:      "ns/edge",
				Withheld:  rng.IntN(3) == 0,
				Listeners: []traffic.Listener{{Port: 80}, {Port: 443, TLS: []traffic.TLSServer{{Name: "*", Secrets: []input.ID{{Namespace: "ns", Name: "tls"}}}}}}[:1+rng.IntN(2)],
			},
		}
	}
	for range rng.IntN(4) {
		second := to(serviceName(), rng.Uint32N(3))
		if rng.IntN(3) == 0 {
			second.Subset, second.Labels = "eu", map[string]string{"zone": "eu"}
		}
		reading.Routes = append(
			reading.Routes,
			traffic.BaseRoute{
				Gateway:  pick("default", "mesh", "ns/edge"),
				Host:     pick("a.test", "*", "app.ns", "app.ns.svc", "app.ns:81"),
				Name:     pick("", "r", "h"),
				Backends: []traffic.Backend{to(serviceName(), 1), second},
			},
		)
	}
	return routeObject(pick("vs1", "vs2", "vs3"), reading)
}

func TestIncrementalEqualsFresh(t *testing.T) {
	CheckIncremental(t, meshOptions, func(t *testing.T, rng *rand.Rand) input.Object { return randomDoc(rng).object(t) })
}

// CheckIncremental puts and deletes random objects, and holds each Flush to a fresh Planner's. It
// is exported for the test with the real Readers, which this package cannot import.
func CheckIncremental(t *testing.T, options func() Options, random func(*testing.T, *rand.Rand) input.Object) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			p, world := NewPlanner(options()), map[input.Ref]input.Object{}
			gateways, withheld, states := map[string]model{}, map[string]bool{}, map[input.ID]*traffic.State{}
			var problems []input.Problem
			var owners map[string]map[string][]string
			var domains map[string]string
			var policies map[string]map[string]traffic.NamedPolicy
			policiesRNG := rand.New(rand.NewPCG(seed, 2))
			// A source of its own leaves each seed's objects as they are.
			domainsRNG := rand.New(rand.NewPCG(seed, 1))
			take := func(update Update) {
				for _, c := range update.Changes {
					applyChange(t, gateways, withheld, c)
				}
				for _, s := range update.States {
					if reflect.DeepEqual(states[s.ID], s) {
						t.Errorf("the State of %s was sent again unchanged", s.ID)
					}
					states[s.ID] = s
				}
				for _, id := range update.Gone {
					delete(states, id)
				}
				if update.ProblemsChanged {
					problems = p.Problems()
				}
			}
			var bind func()
			for round := 0; round < 150 && !t.Failed(); round++ {
				for range 1 + rng.IntN(3) {
					object := random(t, rng)
					if ref := object.Metadata().Ref; rng.IntN(6) == 0 {
						delete(world, ref)
						p.Delete(ref)
					} else {
						world[ref] = object
						p.Put(object)
					}
				}
				if rng.IntN(20) == 0 {
					owners = []map[string]map[string][]string{nil, {"default": {"*.test": {"other"}}}}[rng.IntN(2)]
					p.SetHostOwners(owners)
				}
				if domainsRNG.IntN(20) == 0 {
					domains = randomTrustDomains(domainsRNG)
					p.SetTrustDomains(domains)
				}
				if policiesRNG.IntN(10) == 0 {
					policies = randomPolicies(policiesRNG)
					p.SetPolicies(policies)
				}
				// A binding may stay under way while other changes come. Each Plan on the way must still be whole.
				if bind != nil && rng.IntN(2) == 0 {
					take(p.FlushBound())
					checkWhole(t, p)
					continue
				}
				if bind != nil {
					bind()
					p.EndBinding()
					take(p.FlushBound())
					checkWhole(t, p)
				}
				bind = nil
				if rng.IntN(4) == 0 {
					bind = p.StartBinding()
				}
				if bind != nil {
					continue
				}
				take(p.Flush())

				fresh := NewPlanner(options())
				fresh.SetHostOwners(owners)
				fresh.SetTrustDomains(domains)
				fresh.SetPolicies(policies)
				for _, object := range world {
					fresh.Put(object)
				}
				fresh.Flush()
				want, wantWithheld := map[string]model{}, map[string]bool{}
				for _, g := range fresh.Gateways() {
					want[g.Name], wantWithheld[g.Name] = items(fresh.Plan(g.Name)), g.Withheld
					equal(t, "Plan", p.Plan(g.Name), fresh.Plan(g.Name))
				}
				equal(t, "the sum of the Changes", gateways, want)
				equal(t, "withheld", withheld, wantWithheld)
				equal(t, "States", states, fresh.states)
				equal(t, "Problems", fmt.Sprint(problems), fmt.Sprint(fresh.Problems()))
				checkWhole(t, p)
			}
			if bind != nil {
				bind()
				p.EndBinding()
			}
			for ref := range world {
				p.Delete(ref)
			}
			p.SetTrustDomains(nil)
			p.Flush()
			empty := NewPlanner(options())
			empty.Flush()
			equal(t, "reads left behind", p.queue.binder.graph.Size(), empty.queue.binder.graph.Size())
			s := p.store
			equal(
				t,
				"entries left behind",
				len(
					s.objects,
				)+len(
					s.byKey,
				)+len(
					s.dependents,
				)+len(
					s.lookups,
				)+len(
					p.clusters,
				)+len(
					p.traffics,
				)+len(
					p.rollouts,
				)+len(
					p.bindings,
				)+len(
					p.queue.profiles,
				),
				0,
			)
		})
	}
}

func applyChange(t *testing.T, gateways map[string]model, withheld map[string]bool, c traffic.Change) {
	t.Helper()
	m, known := gateways[c.Gateway]
	if !known {
		m = model{}
	}
	put, drop := items(c.Put), items(c.Drop)
	if known && len(put)+len(drop) == 0 && !c.Removed && withheld[c.Gateway] == c.Withheld {
		t.Errorf("an empty Change for %s", c.Gateway)
	}
	for name, value := range drop {
		if was, ok := m[name]; !ok || was != value {
			t.Errorf("%s is dropped as %q, but was %q", name, value, was)
		}
		delete(m, name)
	}
	for name, value := range put {
		if was, ok := m[name]; ok && was == value {
			t.Errorf("%s is put again unchanged", name)
		}
		m[name] = value
	}
	if gateways[c.Gateway], withheld[c.Gateway] = m, c.Withheld; c.Removed {
		equal(t, "what a removed gateway keeps", len(m), 0)
		delete(gateways, c.Gateway)
		delete(withheld, c.Gateway)
	}
}

func TestAChangeCostsOnlyWhatItTouches(t *testing.T) {
	options, reads := testOptions(), 0
	options.Readers = []Reader{func(*Objects) Reading { reads++; return Reading{} }}
	p := NewPlanner(options)
	a := app{canary: "stableService: s", status: updating + weights(20, 80)}
	apply(
		t,
		p,
		append(
			pods("v1", "v2"),
			a.doc(),
			service("s", "selector: {app: app}"),
			app{name: "bystander", config: "{hosts: [b.test]}", status: promoted}.doc(),
		)...)
	step := func(what, want string, docs ...doc) {
		t.Helper()
		var got []string
		for _, c := range apply(t, p, docs...).Changes {
			got = slices.AppendSeq(got, maps.Keys(items(c.Put)))
			for name := range items(c.Drop) {
				got = append(got, "no "+name)
			}
		}
		equal(t, what, strings.Join(sortedSet(got), ", "), want)
		equal(t, what+": runs of the Reader", reads, 1)
	}
	a.status = updating + weights(50, 50)
	step("a weight", "table 80/a.test", a.doc())
	a.steps = headerStep
	step("the steps", "table 80/a.test", a.doc())
	step("a pod", "endpoints rollout/ns/app/v2/8080/h1", pod{name: "more", hash: "v2"}.doc())
	step("an ephemeral label", "", pod{name: "more", hash: "v2", labels: "track: stable"}.doc())
	step("the Service's hash", "", service("s", "selector: {app: app, "+input.HashLabel+": v2}"))
	step("its EndpointSlice", "", slice("s", "s", "{addresses: [10.0.0.1]}"))
	a.status = "stableRS: v2, currentPodHash: v2"
	// Of the endpoints, only Succeeds changes, which no proxy is sent.
	step("promotion", "endpoints rollout/ns/app/v1/8080/h1, endpoints rollout/ns/app/v2/8080/h1, table 80/a.test", a.doc())
	step(
		"the old pod terminates",
		"endpoints rollout/ns/app/v1/8080/h1",
		pod{hash: "v1", meta: "deletionTimestamp: 2026-01-01T00:00:00Z"}.doc(),
	)
	p.Delete(input.Ref{Kind: input.KindPod, ID: input.ID{Namespace: "ns", Name: "app-v1-0"}})
	step("the old pod is gone", "no cluster rollout/ns/app/v1/8080/h1, no endpoints rollout/ns/app/v1/8080/h1")
}

func TestOnlyAnAbortGoesAheadOfItsRolloutsBinding(t *testing.T) {
	a := app{meta: "resourceVersion: '1'", status: updating + weights(20, 80)}
	p := planned(t, append(pods("v1", "v2"), a.doc())...)
	write := func(version, status string) *traffic.State {
		p.Put(app{meta: "resourceVersion: '" + version + "'", config: "{hosts: [b.test]}", status: status}.doc().object(t))
		p.FlushBound()
		return p.State(input.ID{Namespace: "ns", Name: "app"})
	}
	state := write("2", updating+weights(50, 50))
	equal(t, "the canary's weight", state.Split[0].Weight, 20)
	bind := p.StartBinding()
	state = write("3", updating+weights(50, 50)+", abort: true")
	equal(t, "aborted, at the old version", fmt.Sprint(state.Aborted, len(state.Split), state.ResourceVersion), "true 11")
	bind()
	p.EndBinding()
	p.FlushBound()
	state = p.State(input.ID{Namespace: "ns", Name: "app"})
	equal(
		t,
		"aborted, once bound",
		fmt.Sprint(state.Aborted, state.Served[0].Hosts, state.ResourceVersion),
		"true [b.test]3",
	)
}

func TestAGatewayGetsOnlyItsOwnCertificates(t *testing.T) {
	secret := func(name string) doc {
		return doc{input.KindSecret, "{metadata: {name: " + name + ", namespace: ns}, data: {tls.crt: Y3J0, tls.key: a2V5}}"}
	}
	edge := traffic.Gateway{
		Name: "ns/edge",
		Listeners: []traffic.Listener{
			{Port: 443, TLS: []traffic.TLSServer{{Name: "*", Secrets: []input.ID{{Namespace: "ns", Name: "used"}}}}},
		},
	}
	p := planned(t, secret("used"), secret("unused"), routeObject("vs", Reading{Gateways: []traffic.Gateway{edge}}))
	equal(
		t,
		"edge",
		p.Plan("ns/edge").Certificates,
		[]traffic.Certificate{
			{Secret: input.ID{Namespace: "ns", Name: "used"}, Chain: []byte("crt"), Key: input.PrivateKey("key")},
		},
	)
	equal(t, "default", len(p.Plan("default").Certificates), 0)
}

// fleet has n Rollouts in mid-update, each with a host and four pods.
func fleet(b *testing.B, n int) *Planner {
	p := NewPlanner(testOptions())
	for i := range n {
		name := fmt.Sprint("app", i)
		p.Put(app{name: name, config: "{hosts: [" + name + ".test]}", status: updating + weights(20, 80)}.doc().object(b))
		for j, hash := range []string{"v1", "v1", "v1", "v2"} {
			p.Put(pod{name: fmt.Sprint(name, "-", j), app: name, hash: hash}.doc().object(b))
		}
	}
	p.Flush()
	return p
}

func BenchmarkPlanner(b *testing.B) {
	for _, n := range []int{500, 5000} {
		p := fleet(b, n)
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		alternate := func(name string, docs ...doc) {
			objects := []input.Object{docs[0].object(b), docs[1].object(b)}
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					p.Put(objects[i%2])
					p.Flush()
				}
				b.ReportMetric(float64(memory.HeapAlloc>>20), "heap-MiB")
			})
		}
		at := func(weight int) doc {
			return app{name: "app0", config: "{hosts: [app0.test]}", status: updating + weights(weight, 100-weight)}.doc()
		}
		alternate("step", at(30), at(40))
		alternate("rebind", service("s", "selector: {a: b}"), service("s", "selector: {a: c}"))
	}
}

// randomPolicies mostly has p, which may be for another namespace or too large.
func randomPolicies(rng *rand.Rand) map[string]map[string]traffic.NamedPolicy {
	p := []traffic.NamedPolicy{{}, {}, {}, {Namespaces: []string{"other"}}, {Lacks: "f"}, {Bytes: 1 << 30}}[rng.IntN(6)]
	offered := map[string]traffic.NamedPolicy{[]string{"p", "p", "p", "q"}[rng.IntN(4)]: p}
	return map[string]map[string]traffic.NamedPolicy{"default": offered, "ns/public": offered}
}
