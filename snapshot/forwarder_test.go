package snapshot_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Envoy acknowledges a forwarder that it has just rejected, as when a rejected batch is sent again in halves.
func TestABadLogFormatHoldsTheStepsOfEveryForwarder(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Listeners[0].Forwarded = []traffic.TLSServer{{Name: "a.test"}, {Name: "b.test"}}
	for _, server := range s.Listeners[0].Forwarded {
		s.Forwarders = append(s.Forwarders, traffic.Forwarder{Name: traffic.ForwarderName(port, server.Name), Port: port})
	}
	server, address := serve(t, s.Plan, nil)
	startEnvoy(t, snapshot.Proxy{Servers: []string{address}}).AwaitReady()

	bad := snapshot.Settings{LogFields: map[string]string{"took": "%DURATON%"}}
	server.Apply(gateway, xds.Change{Mode: xds.Served, Put: encode(t, s.Plan, bad)})
	lab.Until(t, "a rejected forwarder", func() bool {
		return slices.ContainsFunc(server.Proxies()[0].Rejected, func(r xds.Rejection) bool {
			return strings.Contains(r.Resource, "tls://")
		})
	})
	now, cancel := context.WithCancel(t.Context())
	cancel()
	for _, key := range snapshot.Keys(traffic.Plan{Forwarders: s.Forwarders}) {
		if server.Wait(now, gateway, []xds.Key{key})[0].UpToDate() {
			t.Errorf("the proxy counts as having %s", key)
		}
	}
}

func TestAnEditOfTheLogFieldsClosesNoForwardedConnection(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Listeners[0].TCP = true
	route := &traffic.Route{Split: to(stable)}
	s.Forwarders = []traffic.Forwarder{{Name: traffic.ForwarderName(port, ""), Port: port, Route: route}}
	server, address := serve(t, s.Plan, nil)
	e := startEnvoy(t, snapshot.Proxy{Servers: []string{address}})
	e.AwaitReady()
	client := lab.NewClient(t, "db", fmt.Sprint(s.Listeners[0].Address, ":", port))
	client.Await(lab.All("v1"))

	edited := snapshot.Settings{LogFields: map[string]string{"took": "%DURATION%"}}
	server.Apply(gateway, xds.Change{Mode: xds.Served, Put: encode(t, s.Plan, edited)})
	// Envoy then drains only the chains that differ.
	lab.Until(t, "an update in place", func() bool { return e.Stat(t, "listener_in_place_updated") == 1 })
	client.With("Connection", "close").Expect(lab.All("v1"))
}
