package control

import (
	"slices"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
	"github.com/rollout-xds/rollout-xds/xds"
)

var shop = input.ID{Namespace: "default", Name: "shop"}

func shopWith(t *testing.T, config string) watch.Batch {
	t.Helper()
	object, err := input.Decode(input.KindRollout, []byte(`{"metadata": {"name": "shop"}, "spec": {
		"template": {"spec": {"containers": [{"name": "app", "ports": [{"containerPort": 80}]}]}},
		"strategy": {"canary": {"trafficRouting": {"plugins": {"rollout-xds/envoy": `+config+`}}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	return watch.Batch{Put: []input.Object{object}}
}

func newLoop(address string, readers ...rollout.Reader) (*Loop, *observer.ObservedLogs) {
	core, logs := observer.New(zap.InfoLevel)
	gateway := traffic.Gateway{Name: "default", Listeners: []traffic.Listener{{Address: address, Port: 10000}}}
	return New(
		Options{
			Planner: rollout.Options{Gateways: []traffic.Gateway{gateway}, Readers: readers},
			Server:  xds.NewServer(xds.Options{}),
			Log:     zap.New(core),
		},
	), logs
}

// takeTurn is one round of Run.
func (l *Loop) takeTurn() {
	if m, ok := l.inbox.take(); ok {
		l.turn(m)
	}
}

// step goes on until no bind run is left.
func (l *Loop) step() {
	l.takeTurn()
	for l.bindRun != nil {
		<-l.bindRunDone()
		l.turn(l.last)
	}
}

func TestNothingIsServedBeforeTheFirstSyncAndNothingIsLostByThen(t *testing.T) {
	l, _ := newLoop("127.0.0.1")
	l.Sink().Apply(shopWith(t, `{"hosts": ["shop.test"]}`))
	l.step()
	if l.Ready() || l.Rollout(shop) != nil || len(l.Plan("default").Tables) > 0 {
		t.Fatal("served before the sync")
	}
	changed := l.Changed()
	l.Sink().Synced(true)
	l.step()
	<-changed
	if !l.Ready() || l.Rollout(shop) == nil {
		t.Fatal("not served after the sync")
	}

	l.Sink().Synced(false)
	l.step()
	if l.Ready() || l.Rollout(shop) == nil {
		t.Fatal("a replica that is cut off should be unready, and keep what it serves")
	}
}

func TestTheLastWordOnAnObjectWins(t *testing.T) {
	l, _ := newLoop("127.0.0.1")
	l.Sink().Synced(true)
	put := shopWith(t, `{"hosts": ["shop.test"]}`)
	gone := watch.Batch{Delete: []input.Ref{put.Put[0].Metadata().Ref}}
	for _, c := range []struct {
		batches []watch.Batch
		served  int
	}{{[]watch.Batch{gone, put}, 1}, {[]watch.Batch{put, gone}, 0}} {
		for _, batch := range c.batches {
			l.Sink().Apply(batch)
		}
		if l.step(); len(l.Rollouts()) != c.served {
			t.Errorf("%d Rollouts are served, want %d", len(l.Rollouts()), c.served)
		}
	}
}

func TestAProblemIsLoggedOnceAndGoesWithItsCause(t *testing.T) {
	l, logs := newLoop("127.0.0.1")
	l.Sink().Synced(true)
	l.Sink().Apply(shopWith(t, `{"hosts": ["shop.test"], "colour": "red"}`))
	l.step()
	l.Sink().Problems([]input.Problem{{Code: "FromTheSource"}})
	l.step()
	if n := logs.FilterMessage("problem").Len(); n != 2 || len(l.Problems()) != 2 {
		t.Fatalf("%d log lines for %v", n, l.Problems())
	}
	l.Sink().Apply(shopWith(t, `{"hosts": ["shop.test"]}`))
	l.Sink().Problems(nil)
	if l.step(); len(l.Problems()) > 0 {
		t.Fatalf("left: %v", l.Problems())
	}
}

func TestAResourceThatCannotBeEncodedIsAProblem(t *testing.T) {
	l, _ := newLoop("") // Envoy's validation wants an address.
	l.Sink().Synced(true)
	l.step()
	if !slices.ContainsFunc(l.Problems(), func(p input.Problem) bool { return p.Code == codeNotEncoded }) ||
		len(l.Problems()) != 1 {
		t.Fatalf("got %v", l.Problems())
	}
}

func TestAnAbortDoesNotWaitForABinding(t *testing.T) {
	slow := make(chan struct{})
	route := &input.Document{Meta: input.Meta{Ref: input.Ref{Kind: input.KindVirtualService, ID: shop}}}
	l, _ := newLoop("127.0.0.1", func(o *rollout.Objects) rollout.Reading {
		if len(o.Documents[route.Kind]) == 0 {
			return rollout.Reading{}
		}
		<-slow
		return rollout.Reading{Problems: []input.Problem{{Code: "Read", Object: route.Ref}}}
	})
	l.Sink().Apply(shopWith(t, `{"hosts": ["shop.test"]}`))
	l.Sink().Synced(true)
	l.step()

	l.Sink().Apply(watch.Batch{Put: []input.Object{route}})
	l.takeTurn()
	aborted := shopWith(t, `{"hosts": ["shop.test"]}`)
	aborted.Put[0].(*input.Rollout).Status.Abort = true
	l.Sink().Apply(aborted)
	l.takeTurn()
	if !l.Rollout(shop).Aborted || len(l.Problems()) > 0 {
		t.Errorf("while the route is read, the State is %+v, and the Problems are %v", l.Rollout(shop), l.Problems())
	}

	close(slow)
	l.step()
	if !l.Rollout(shop).Aborted || len(l.Problems()) != 1 {
		t.Errorf("once it is read, the State is %+v, and the Problems are %v", l.Rollout(shop), l.Problems())
	}
}

func TestABatchTakesEffectInOneTurn(t *testing.T) {
	l, _ := newLoop("127.0.0.1")
	l.Sink().Synced(true)
	l.step()
	batch := shopWith(t, `{"hosts": ["shop.test"]}`)
	batch.Delete = []input.Ref{{Kind: input.KindPod, ID: shop}}
	l.Sink().Apply(batch)
	l.takeTurn()
	if l.Rollout(shop) == nil {
		t.Error("the pod's end took effect ahead of the Rollout")
	}
}
