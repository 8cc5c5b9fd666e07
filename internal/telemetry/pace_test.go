package telemetry

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

func TestCountsAreFreshOnAnUpdatesGatewaysAndWhileTheyAreRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, admin.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		paces := make(chan func(string) bool)
		go r.Pace(ctx, func(fresh func(string) bool) { paces <- fresh })
		expect := func(when string, calm bool) {
			t.Helper()
			if fresh := <-paces; !fresh("updating") || fresh("calm") != calm {
				t.Errorf("%s: updating is %t, and calm %t", when, fresh("updating"), fresh("calm"))
			}
		}
		expect("at first", false)
		r.get("/v1/traffic", "")
		expect("while read", true)
		expect("later", false)
		cancel()
		time.Sleep(lookEvery)
	})
}

func TestALongPeriodIsSpreadOverItsOwnSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, admin.Options{})
		parts := traffic.ClusterParts{Owner: input.Ref{Kind: input.KindRollout, ID: cart}, Group: "h1", Port: "http"}
		time.Sleep(time.Minute)
		r.report("h1", 100, 0)
		r.Load(
			[]xds.Load{{Cluster: string(parts.Cluster()), Success: 8, Errors: 2, Period: 4 * time.Second, Age: 2 * time.Second}},
		)
		time.Sleep(time.Second)
		got := decode[Traffic](r, "/v1/traffic?rollout=shop/cart&window=7s&step=1s").Revisions[0].Counts
		if want := []Count{{}, {2, 0, 0}, {3, 1, 0}, {2, 0, 0}, {3, 1, 0}, {}, {100, 0, 0}}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
