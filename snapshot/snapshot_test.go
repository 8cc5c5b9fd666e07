package snapshot_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/xds"
)

const (
	stable traffic.Cluster = "rollout/shop/cart/aaa/http/h1"
	canary traffic.Cluster = "rollout/shop/cart/bbb+arm/http/h2"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode(t testing.TB, plan traffic.Plan, s snapshot.Settings) []xds.Resource {
	t.Helper()
	resources, err := snapshot.Resources(plan, s)
	check(t, err)
	return resources
}

func tableOf(routes ...traffic.Route) traffic.Plan {
	return traffic.Plan{
		Tables: []traffic.Table{
			{Name: "80/a.test", Port: 80, Hosts: []traffic.Host{{Names: []string{"a.test"}, Routes: routes}}},
		},
	}
}

func to(c traffic.Cluster) []traffic.Destination {
	return []traffic.Destination{{Cluster: c, Weight: 1}}
}

func wholePlan() traffic.Plan {
	id := input.ID{Namespace: "shop", Name: "tls"}
	plan := tableOf(
		traffic.Route{Split: to(stable), Mirrors: []traffic.Mirror{{Cluster: canary, Percent: 5}}},
		traffic.Route{
			Split:  append(to(stable), to("")...),
			Policy: traffic.Policy{CORS: &traffic.CORS{}, Fault: &traffic.Fault{}},
		},
	)
	plan.Listeners = []traffic.Listener{
		{Address: "127.0.0.1", Port: 80, TLS: []traffic.TLSServer{{Name: "*", Secrets: []input.ID{id}}}},
	}
	plan.Scopes = []traffic.Scope{{Port: 80, Host: "a.test", Table: "80/a.test"}}
	plan.Clusters = []traffic.Cluster{stable, canary}
	plan.Endpoints = []traffic.Endpoints{
		{Cluster: stable, Ready: []traffic.Endpoint{{IP: "127.0.0.2", Port: 1, Pod: "p", Version: "v"}}},
		{Cluster: canary},
	}
	plan.Certificates = []traffic.Certificate{{Secret: id, Chain: []byte("chain"), Key: []byte("key")}}
	return plan
}

func TestKeysAndNeeds(t *testing.T) {
	var got []string
	var keys []xds.Key
	for _, r := range encode(t, wholePlan(), snapshot.Settings{Clusters: []*clusterv3.Cluster{{Name: "authz"}}}) {
		got, keys = append(got, fmt.Sprint(r.Key, " ", r.Needs, " ", r.Empty)), append(keys, r.Key)
	}
	const twin = "rollout/shop/cart/bbb+arm/http/ws"
	want := []string{
		"secret shop/tls [] false",
		"cluster " + string(stable) + " [] false",
		"cluster " + string(canary) + " [] false",
		"cluster " + twin + " [] false",
		"endpoints " + string(stable) + " [] false",
		"endpoints " + string(canary) + " [] true",
		"endpoints " + twin + " [] true",
		"listener port_80 [cluster authz] false",
		"scope 80/a.test [table 80/a.test] false",
		fmt.Sprintf(
			"table 80/a.test [cluster %s endpoints %[1]s cluster %s endpoints %[2]s cluster %s endpoints %[3]s] false",
			stable,
			canary,
			twin,
		),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(keys, snapshot.Keys(wholePlan())); diff != "" {
		t.Error(diff)
	}
}

func TestEqualPlansGiveEqualBytes(t *testing.T) {
	first := encode(t, wholePlan(), snapshot.Settings{})
	for range 20 {
		if diff := cmp.Diff(first, encode(t, wholePlan(), snapshot.Settings{})); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestClusterComesFromItsNameAlone(t *testing.T) {
	alone, err := snapshot.Cluster(canary)
	check(t, err)
	inPlan := encode(
		t,
		traffic.Plan{Clusters: []traffic.Cluster{canary}},
		snapshot.Settings{NoAccessLog: true, RevisionHeader: "x"},
	)
	if alone.Version != inPlan[0].Version {
		t.Error("settings changed a cluster")
	}
	var c clusterv3.Cluster
	check(t, proto.Unmarshal(alone.Bytes, &c))
	if got := c.GetEdsClusterConfig().GetEdsConfig().GetInitialFetchTimeout().AsDuration(); got != 5*time.Second {
		t.Errorf("the cluster may warm for %s", got)
	}
	if _, err := snapshot.Cluster("authz"); err == nil {
		t.Error("a name that is not ours was taken")
	}
}

func TestOnlyTheBadResourceIsLeftOut(t *testing.T) {
	for name, policy := range map[string]traffic.Policy{
		"top level":     {Respond: &traffic.Response{Status: 99}},
		"inside an Any": {Fault: &traffic.Fault{Status: 99, AbortPercent: 1}},
		"redirect":      {Redirect: &traffic.Redirect{Status: 200}},
	} {
		plan := tableOf(traffic.Route{Policy: policy})
		plan.Clusters = []traffic.Cluster{stable}
		got, err := snapshot.Resources(plan, snapshot.Settings{})
		if len(got) != 1 || got[0].Type != xds.Cluster || err == nil || !strings.HasPrefix(err.Error(), "table 80/a.test: ") {
			t.Errorf("%s: %d resources, and the error %v", name, len(got), err)
		}
	}
}

func TestStickySplitsHaveOneSum(t *testing.T) {
	for weights, want := range map[[2]uint32][]uint32{
		{1, 4}:         {200_000_000, 800_000_000},
		{20, 80}:       {200_000_000, 800_000_000},
		{1, 2}:         {333_333_333, 666_666_667},
		{1 << 31, 1e9}: {682_285_879, 317_714_121},
	} {
		split := []traffic.Destination{{Cluster: canary, Weight: weights[0]}, {Cluster: stable, Weight: weights[1]}}
		var table routev3.RouteConfiguration
		check(
			t,
			proto.Unmarshal(
				encode(t, tableOf(traffic.Route{Split: split, Sticky: traffic.Sticky{Header: "x"}}), snapshot.Settings{})[0].Bytes,
				&table,
			),
		)
		var got []uint32
		for _, c := range table.VirtualHosts[0].Routes[0].GetRoute().GetWeightedClusters().GetClusters() {
			got = append(got, c.GetWeight().GetValue())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%v became %v, want %v", weights, got, want)
		}
	}
}

func BenchmarkResources(b *testing.B) {
	pods := traffic.Endpoints{Cluster: stable}
	for i := range 10 {
		pods.Ready = append(
			pods.Ready,
			traffic.Endpoint{IP: fmt.Sprint("10.0.0.", i), Port: 80, Pod: fmt.Sprint("cart-aaa-", i), Version: "v1"},
		)
	}
	header := traffic.Match{
		Headers: []traffic.Condition{{Name: "x-canary", Text: traffic.Text{Op: traffic.Exact, Value: "yes"}}},
	}
	for name, plan := range map[string]traffic.Plan{
		"shared":    tableOf(manyRoutes(500)...),
		"table":     tableOf(traffic.Route{Match: header, Split: to(canary)}, traffic.Route{Split: append(to(canary), to(stable)...)}),
		"endpoints": {Endpoints: []traffic.Endpoints{pods}},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				encode(b, plan, snapshot.Settings{})
			}
		})
	}
}
