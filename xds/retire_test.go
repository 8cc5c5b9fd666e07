package xds

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

func (h *history) stopTimers() {
	for _, r := range h.gateway.retirees {
		r.timer.Stop()
	}
}

func (h *history) endOneRetirement(r *rand.Rand) {
	if names := sortedKeys(h.gateway.retirees); len(names) > 0 {
		h.gateway.expire(h.gateway.retirees[names[r.IntN(len(names))]])
	}
}

func (h *history) endRetirements() {
	for _, name := range sortedKeys(h.gateway.retirees) {
		h.gateway.expire(h.gateway.retirees[name])
	}
	h.settle()
}

// serving is a world whose one table names these clusters, which have these endpoints.
func serving(table string, endpoints map[string]string) world {
	w := newWorld()
	w[Listener]["l"] = "v0"
	w[Scope]["h"] = ""
	w[Table]["h"] = table
	w[Endpoints] = endpoints
	for cluster := range endpoints {
		w[Cluster][cluster] = ""
	}
	return w
}

func (h *history) expectEndpoints(want map[string]string) {
	h.Helper()
	h.settle()
	if !maps.Equal(h.model.has[Endpoints], want) || len(h.model.active) != len(want) {
		h.failf("want the endpoints %v", want)
	}
}

// overBothProtocols starts each history with c1 as stable, and gives timers a clock of their own.
func overBothProtocols(t *testing.T, test func(h *history)) {
	for _, delta := range []bool{true, false} {
		t.Run(fmt.Sprint("delta=", delta), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHistory(t, delta, serving("c1", map[string]string{"c1": "stable1"}))
				h.settle()
				test(h)
			})
		})
	}
}

// letPass lets timers run. They take the gateway's mutex, which a history otherwise does without.
func (h *history) letPass(d time.Duration) {
	h.gateway.mu.Lock()
	wake := time.After(d)
	h.gateway.mu.Unlock()
	<-wake
	synctest.Wait()
}

func TestARetireeFollowsItsSuccessorUntilItsTimeIsUp(t *testing.T) {
	overBothProtocols(t, func(h *history) {
		h.change(serving("c2", map[string]string{"c2": "stable2"}))
		h.expectEndpoints(map[string]string{"c1": "stable2", "c2": "stable2"})
		if state := h.proxy.describeAll(); !state.UpToDate() {
			h.failf("a retiree holds the proxy back: %+v", state)
		}
		h.letPass(retirement / 2)

		h.change(serving("c3", map[string]string{"c2": "", "c3": "stable3"}))
		h.settle()
		h.change(serving("c3", map[string]string{"c2": "", "c3": "stable4"}))
		h.expectEndpoints(map[string]string{"c1": "stable4", "c2": "stable4", "c3": "stable4"})

		h.letPass(retirement / 2)
		h.expectEndpoints(map[string]string{"c2": "stable4", "c3": "stable4"})
		h.letPass(retirement / 2)
		h.expectEndpoints(map[string]string{"c2": "", "c3": "stable4"})
	})
}

func TestARetireeOutlastsAReconnectButIsNotSentToANewProxy(t *testing.T) {
	overBothProtocols(t, func(h *history) {
		h.change(serving("c2", map[string]string{"c2": "stable2"}))
		h.settle()
		h.reconnect()
		// As for a name with the hash of a policy.
		h.proxy.options.Rebuild = NewServer(Options{}).options.Rebuild
		h.expectEndpoints(map[string]string{"c1": "stable2", "c2": "stable2"})

		h.model = newModel(h.model.delta)
		h.reconnect()
		h.expectEndpoints(map[string]string{"c2": "stable2"})
	})
}

func TestARetireeGoesWithItsLastSuccessor(t *testing.T) {
	overBothProtocols(t, func(h *history) {
		h.change(serving("c2", map[string]string{"c2": "stable2"}))
		h.settle()
		h.change(serving("", map[string]string{}))
		h.expectEndpoints(map[string]string{})
		if len(h.gateway.families)+len(h.gateway.retirees) > 0 {
			h.failf("left behind: %v, %v", h.gateway.families, h.gateway.retirees)
		}
	})
}

func TestATableThatNamesARetireeGetsNoPodOfItsSuccessor(t *testing.T) {
	overBothProtocols(t, func(h *history) {
		h.change(serving("c2", map[string]string{"c1": "", "c2": "stable2"}))
		h.settle()
		// With a response unanswered, no endpoints can be sent, but a table could.
		h.change(serving("c2", map[string]string{"c1": "", "c2": "stable3"}))
		h.serverWrites()
		h.gateway.apply(Change{Mode: Served, Put: []Resource{fake(Table, "h", "c1 c2")}})
		h.serverWrites()
		for len(h.down) > 0 {
			h.model.receive(h.down[0])
			h.down = h.down[1:]
		}
		if h.model.has[Table]["h"] != "c2" {
			h.failf("the table came while c1 had its successor's pods")
		}
		for h.serverReads() || h.serverWrites() {
			for _, response := range h.down {
				h.model.receive(response)
			}
			h.down = nil
		}
		if h.model.has[Table]["h"] != "c1 c2" || h.model.has[Endpoints]["c1"] != "" {
			h.failf("want the table, and c1 empty")
		}
	})
}

func TestChurnLeavesFewRetirees(t *testing.T) {
	overBothProtocols(t, func(h *history) {
		for i := 2; i <= 500; i++ {
			cluster := fmt.Sprint("c", i)
			h.change(serving(cluster, map[string]string{cluster: "stable"}))
			h.settle()
		}
		want := map[string]string{}
		for i := 500 - maxRetirees; i <= 500; i++ {
			want[fmt.Sprint("c", i)] = "stable"
		}
		h.expectEndpoints(want)
		if n := len(h.gateway.index[Cluster].slots); n > 3*maxRetirees {
			h.failf("they take %d slots", n)
		}
	})
}

func TestTheClosestLineGivesTheSuccessor(t *testing.T) {
	member := func(name string, succeeds ...string) *Resource {
		return &Resource{Key: Key{Endpoints, name}, Lineage: &Lineage{Succeeds: succeeds}}
	}
	f := family{members: map[*slot]*Resource{
		new(slot): member("a", "far"),
		new(slot): member("b", "close"),
		new(slot): member("c", "close", "far"),
	}}
	for want, lines := range map[string][]string{"a": {"gone", "far"}, "b": {"close", "far"}} {
		if got := f.successorOf(&retiree{lines: lines}); got.Name != want {
			t.Errorf("%v: got %q, want %q", lines, got.Name, want)
		}
	}
}
