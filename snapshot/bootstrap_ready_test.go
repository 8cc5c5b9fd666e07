package snapshot_test

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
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

// A rolling update would replace the working proxies with these.
func TestAnOpenTCPPortDoesNotMakeABrokenProxyReady(t *testing.T) {
	t.Parallel()
	for name, hasHTTP := range map[string]bool{"its log format is bad": false, "its HTTP port is taken": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.Listeners[0].TCP = true
			s.Forwarders = []traffic.Forwarder{{Name: traffic.ForwarderName(port, ""), Port: port}}
			bad := snapshot.Settings{LogFields: map[string]string{"took": "%DURATON%"}}
			if hasHTTP {
				ip := s.Listeners[0].Address
				taken, err := net.Listen("tcp", fmt.Sprint(ip, ":", port+1))
				check(t, err)
				defer taken.Close()
				s.Listeners = append(s.Listeners, traffic.Listener{Address: ip, Port: port + 1})
				bad = snapshot.Settings{}
			}
			server, address := serve(t, traffic.Plan{}, nil)
			server.Apply(gateway, xds.Change{Mode: xds.Served, Put: encode(t, s.Plan, bad)})
			stats := lab.IP(t) + ":29902"
			options := snapshot.Proxy{Servers: []string{address}, Stats: netip.MustParseAddrPort(stats), TrimStats: true}
			startEnvoy(t, options).AwaitReady()
			probe := lab.NewClient(t, "proxy", stats).Path("/ready")
			if r := probe.Send(); r.Status != http.StatusServiceUnavailable || !strings.Contains(r.Body, "rejected") {
				t.Errorf("got %d %q, want 503", r.Status, r.Body)
			}
		})
	}
}
