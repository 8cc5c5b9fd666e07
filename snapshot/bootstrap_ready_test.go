package snapshot_test

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

func TestReadinessOfAGatewayThatStartsWithNoListener(t *testing.T) {
	t.Parallel()
	server, address := serve(t, traffic.Plan{}, nil)
	stats := lab.IP(t) + ":29902"
	e := startEnvoy(t, snapshot.Proxy{Servers: []string{address}, Stats: netip.MustParseAddrPort(stats), TrimStats: true})
	e.AwaitReady()
	expect := func(when string, want int) {
		t.Helper()
		if r := lab.NewClient(t, "proxy", stats).Path("/ready").Send(); r.Status != want {
			t.Errorf("%s: got %d %q, want %d", when, r.Status, r.Body, want)
		}
	}
	s := newSite(t)
	s.host("*", traffic.Route{Split: to(stable)})
	send := func(format string) {
		settings := snapshot.Settings{LogFields: map[string]string{"took": format}}
		server.Apply(gateway, xds.Change{Mode: xds.Served, Put: encode(t, s.Plan, settings)})
	}
	reject := func() {
		before := e.Stat(t, "lds.update_rejected")
		send("%DURATON%")
		lab.Until(t, "a rejection", func() bool { return e.Stat(t, "lds.update_rejected") > before })
	}

	expect("with no listener", http.StatusOK)
	reject()
	expect("with its first listener rejected", http.StatusServiceUnavailable)

	// No probe sees the proxy between these two.
	send("%DURATION%")
	lab.Until(
		t,
		"the listener beside that of the statistics",
		func() bool { return e.Stat(t, "total_listeners_active") == 2 },
	)
	reject()
	expect("with an update rejected", http.StatusOK)
}
