package rollout

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func randomTrustDomains(rng *rand.Rand) map[string]string {
	return []map[string]string{nil, {"default": "a", "ns/edge": "a"}, {"default": "b", "mesh": "a", "ns/public": "a"}}[rng.IntN(3)]
}

// withAccount gives a pod's document a ServiceAccount.
func withAccount(d doc, account string) doc {
	d.yaml = strings.Replace(d.yaml, "spec: {containers:", "spec: {serviceAccountName: "+account+", containers:", 1)
	return d
}

// webPod is a pod of no Rollout.
func webPod(name, account string, hasSidecar bool) doc {
	p := pod{name: name, app: "web", owner: "-"}
	if hasSidecar {
		p.labels = sidecarLabel + ": " + sidecarValue
	}
	return withAccount(p.doc(), account)
}

// webSlice lists the pods, each of whose names ends in a digit.
func webSlice(names ...string) doc {
	var endpoints []string
	for _, name := range names {
		const format = "{addresses: [10.0.0.%c], targetRef: {kind: Pod, name: %s}}"
		endpoints = append(endpoints, fmt.Sprintf(format, name[len(name)-1], name))
	}
	return slice("web-1", "web", strings.Join(endpoints, ", "))
}

// identities describes the one cluster that a.test leads to.
func identities(t *testing.T, p *Planner) (traffic.Cluster, string) {
	t.Helper()
	checkWhole(t, p)
	endpoints := p.Plan("default").Endpoints
	equal(t, "clusters", len(endpoints), 1)
	e := endpoints[0]
	equal(t, "the route's cluster", routesOf(p, "default", "a.test")[0].Split[0].Cluster, e.Cluster)
	if e.Policy == nil {
		return e.Cluster, "plain text"
	}
	text := fmt.Sprint(e.Policy.TLS.TrustDomain, " ", e.Policy.TLS.Accounts.List())
	for _, ready := range e.Ready {
		text += fmt.Sprintf(" %s:%s:%t", ready.Pod, ready.Account, ready.Sidecar)
	}
	return e.Cluster, text
}

func TestAServicesClusterFollowsTheAccountsOfItsPods(t *testing.T) {
	route := routes(traffic.BaseRoute{Backends: []traffic.Backend{to("web", 1)}})
	p := planned(t, route, service("web", "selector: {app: web}"), webPod("p1", "one", true), webSlice("p1"))
	last, _ := identities(t, p)
	p.SetTrustDomains(map[string]string{"default": "td"})
	for _, step := range []struct {
		name         string
		docs         []doc
		want         string
		isNewCluster bool
	}{
		{"an identity", nil, "td [one] p1:one:true", true},
		{"a pod that is not seen yet", []doc{webSlice("p1", "p2")}, "td [one] p1:one:true", false},
		{"the same account", []doc{webPod("p2", "one", false)}, "td [one] p1:one:true p2:one:false", false},
		{"another account", []doc{webPod("p2", "two", true)}, "td [one two] p1:one:true p2:two:true", true},
		{"an account's last pod goes", []doc{webSlice("p2")}, "td [two] p2:two:true", true},
		{"no account", []doc{webPod("p2", `""`, true)}, "td [default] p2:default:true", true},
	} {
		apply(t, p, step.docs...)
		cluster, got := identities(t, p)
		equal(t, step.name, got, step.want)
		equal(t, step.name+" makes a new cluster", cluster != last, step.isNewCluster)
		last = cluster
	}
	p.SetTrustDomains(nil)
	p.Flush()
	_, got := identities(t, p)
	equal(t, "without an identity", got, "plain text")
}

func TestIncrementalEqualsFreshAsAccountsChange(t *testing.T) {
	CheckIncremental(t, meshOptions, func(t *testing.T, rng *rand.Rand) input.Object {
		pick := func(options ...string) string { return options[rng.IntN(len(options))] }
		backends := []traffic.Backend{to("web", 1), to("app", rng.Uint32N(2))}
		account := pick("one", "two", "three")
		return []doc{
			webPod(pick("p1", "p2", "p3"), account, rng.IntN(2) == 0),
			webPod(pick("p1", "p2", "p3"), account, true),
			webSlice(pick("p1", "p2"), pick("p3", "p4")),
			service("web", "selector: {app: web}"),
			routes(traffic.BaseRoute{Gateway: pick("default", "mesh"), Backends: backends}),
			withAccount(pod{name: pick("p4", "p5"), hash: pick("v1", "v2")}.doc(), account),
			randomDoc(rng),
		}[rng.IntN(7)].object(t)
	})
}
