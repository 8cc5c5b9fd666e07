package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// crowd has many Rollouts, of which each proxy lacks all or none.
type crowd struct {
	*fakeLoop
	rollouts int
}

func (c crowd) Rollouts() []*traffic.State {
	states := []*traffic.State{c.Rollout(shop)}
	for i := 1; i < c.rollouts; i++ {
		state := *states[0]
		state.Name = fmt.Sprint("shop-", i)
		states = append(states, &state)
	}
	return states
}

func many(first, end int, shape func(id string) xds.ProxyState) (proxies []xds.ProxyState) {
	for i := first; i < end; i++ {
		proxies = append(proxies, shape(fmt.Sprintf("p%03d", i)))
	}
	return proxies
}

func current(id string) xds.ProxyState { return proxy(id, 0) }
func slow(id string) xds.ProxyState    { return proxy(id, 1) }

func rejecting(id string) xds.ProxyState {
	p := proxy(id, 1)
	p.Rejected = []xds.Rejection{{Resource: "table t", Reason: "no"}}
	return p
}

func answer(t *testing.T, loop Loop, path string) (report Report, size int) {
	t.Helper()
	w := httptest.NewRecorder()
	NewServer(loop, Options{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	if err := json.Unmarshal(w.Body.Bytes(), &report); err != nil {
		t.Fatal(err)
	}
	return report, w.Body.Len()
}

func TestAReportDoesNotGrowWithRolloutsTimesProxies(t *testing.T) {
	size := func(n int) int {
		_, size := answer(t, crowd{newLoop("5", many(0, n, lost)...), n}, "/v1/rollouts")
		return size
	}
	if small, large := size(200), size(400); large > small*21/10 {
		t.Errorf("%d bytes at 200x200, and %d at 400x400", small, large)
	}
}

func TestShortListsAndThoseOfOneRolloutAreWhole(t *testing.T) {
	few, _ := answer(t, crowd{newLoop("5", many(0, 10, lost)...), 10}, "/v1/rollouts")
	if r := few.Rollouts[0]; len(r.Behind) != 10 || r.BehindCount != 10 || r.BehindSets != nil || few.ProxySets != nil {
		t.Errorf("among few: %+v", r)
	}
	proxies := slices.Concat(many(0, 200, lost), many(200, 300, rejecting))
	one, _ := answer(t, crowd{newLoop("5", proxies...), 300}, "/v1/rollouts/web/shop")
	if diff := cmp.Diff(gate.Streams(proxies), one.Rollouts[0].Behind); diff != "" {
		t.Error(diff)
	}
}

func TestCutListsMergeAsWholeOnesDo(t *testing.T) {
	// Most of the proxies that the first replica has lost, those that it lists included, are at the second.
	loops := []crowd{
		{newLoop("10", slices.Concat(many(0, 100, lost), many(100, 130, slow), many(130, 140, rejecting))...), 200},
		{newLoop("10", slices.Concat(many(0, 80, current), many(80, 90, slow))...), 200},
		{newLoop("9", slices.Concat(many(200, 207, current), many(207, 209, lost))...), 200},
	}
	var cut []Report
	facts := gate.Facts{}
	var streams []xds.ProxyState
	for _, loop := range loops {
		report, _ := answer(t, loop, "/v1/rollouts")
		cut = append(cut, report)
		replica := gate.Replica{Rollout: loop.state, Streams: gate.Streams(loop.proxies)}
		if loop.state.ResourceVersion == "9" {
			report.Replicas[0].Address = "stale"
			replica = gate.Replica{Address: "stale", Streams: replica.Streams}
		}
		facts.Replicas = append(facts.Replicas, replica)
		streams = append(streams, loop.proxies...)
	}
	facts.Fleet = gate.NewFleet(streams)
	verdict := gate.Judge(facts)
	var held []string
	for _, reason := range verdict.Reasons {
		held = append(held, reason.Cause)
	}

	merged := merge(cut)
	for name, report := range map[string]Report{"merged": merged, "merged again": merge([]Report{merged, cut[1], merged})} {
		got := report.Rollouts[0]
		if len(got.Behind) >= len(verdict.Behind) || got.BehindCount != 69 || got.BehindConnected != 57 {
			t.Errorf("%s: %d listed of %d, %d connected", name, len(got.Behind), got.BehindCount, got.BehindConnected)
		}
		if diff := cmp.Diff(held, got.Held); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if diff := cmp.Diff(verdict.Behind, report.Only(got).Rollouts[0].Behind); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		// A client that knows nothing of sets judges by the listed streams.
		facts.Replicas = []gate.Replica{{Rollout: &got.State, Streams: got.Behind}}
		sameType := func(a, b gate.Reason) bool { return a.Type == b.Type }
		if old := gate.Judge(facts).Reasons; !slices.EqualFunc(old, verdict.Reasons, sameType) {
			t.Errorf("%s: an older client finds %+v", name, old)
		}
	}
}
