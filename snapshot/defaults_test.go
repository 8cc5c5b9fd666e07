package snapshot

import (
	"slices"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func routeTo(cluster traffic.Cluster, p traffic.Policy) traffic.Route {
	return traffic.Route{Policy: p, Split: []traffic.Destination{{Cluster: cluster, Weight: 1}}}
}

func TestOnlyASmallHostsRoutesAreDoubled(t *testing.T) {
	route := routeTo("rollout/a/b/c/80/h1", traffic.Policy{})
	for routes, want := range map[int]int{1: 2, 8: 16, 9: 9, 1000: 1000} {
		h := traffic.Host{Routes: slices.Repeat([]traffic.Route{route}, routes)}
		host := new(builder).virtualHost("80/a.test", h, Settings{})
		if got := len(host.Routes) - 1; got != want { // The last is notFound.
			t.Errorf("%d routes became %d, want %d", routes, got, want)
		}
	}
}

func TestARouteIsNeverCutForSilenceBeforeItsOwnTimeouts(t *testing.T) {
	const listeners = -1
	for _, c := range []struct {
		setting *time.Duration
		policy  traffic.Policy
		after   time.Duration
		want    time.Duration
	}{
		{policy: traffic.Policy{Timeout: time.Minute}, want: listeners},
		{policy: traffic.Policy{TryTimeout: time.Hour}, want: time.Hour},
		{policy: traffic.Policy{NoIdleTimeout: true}, after: time.Hour, want: 0},
		{policy: traffic.Policy{Timeout: 2 * time.Hour}, after: time.Hour, want: 2 * time.Hour},
		{setting: new(time.Second), after: time.Minute, want: time.Minute},
		{setting: new(2 * time.Hour), policy: traffic.Policy{Timeout: time.Hour}, want: listeners},
		{setting: new(time.Duration(0)), policy: traffic.Policy{Timeout: time.Hour}, after: time.Hour, want: listeners},
	} {
		route := routeTo("rollout/a/b/canary/80/h1", c.policy)
		if c.after > 0 {
			route.Rescue = &traffic.Rescue{Methods: []string{"GET"}, After: c.after, To: "rollout/a/b/stable/80/h1"}
		}
		h := traffic.Host{Routes: []traffic.Route{route}}
		host := new(builder).virtualHost("80/a.test", h, Settings{StreamIdleTimeout: c.setting})
		got := time.Duration(listeners)
		if idle := host.Routes[0].GetRoute().GetIdleTimeout(); idle != nil {
			got = idle.AsDuration()
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
