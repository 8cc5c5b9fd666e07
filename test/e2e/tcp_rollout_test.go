package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// newConnections sends each request on a connection of its own. To a forwarder it is only bytes.
func newConnections(c lab.Client) lab.Client { return c.With("Connection", "close") }

// longLived are open connections, by the version of the pod that each has reached.
type longLived map[string][]func() (string, error)

// open adds connections until one has reached the version.
func (all longLived) open(t *testing.T, c lab.Client, version string) {
	t.Helper()
	lab.Until(t, "a connection to "+version, func() bool {
		ask := c.WebSocket()
		got, err := ask()
		if err != nil {
			t.Fatal(err)
		}
		all[got] = append(all[got], ask)
		return got == version
	})
}

func (all longLived) expectOpen(t *testing.T, when string, versions ...string) {
	t.Helper()
	for _, version := range versions {
		for _, ask := range all[version] {
			if got, err := ask(); got != version {
				t.Fatalf("%s: a connection to %s answers %q, %v", when, version, got, err)
			}
		}
	}
}

func TestATCPRolloutMovesNewConnectionsAndClosesNone(t *testing.T) {
	t.Parallel()
	ip := lab.IP(t)
	l := lab.Start(t, lab.Options{
		Cluster:    lab.ClusterOptions{CRDs: []string{lab.GatewayAPICRDs}},
		Replicas:   1,
		ServeArgs:  append(gatewayArgs(ip), "--grace=10m"),
		PluginArgs: []string{"--grace=10m", "--max-hold=10m"},
	})
	for port, envoy := range map[int]lab.EnvoyOptions{5432: {}, 5433: {SotW: true}} {
		t.Run(fmt.Sprint("sotw=", envoy.SotW), func(t *testing.T) {
			t.Parallel()
			ns := l.Namespace(t)
			envoy.Gateway = ns.Name + "/public"
			envoy.NoWait = true
			// A change of the listener would close its connections at once.
			envoy.Args = []string{"--drain-time-s", "0"}
			ns.Envoys = []*lab.Envoy{l.Replicas[0].StartEnvoy(t, envoy)}
			ns.Envoys[0].Addr = fmt.Sprint(ip, ":", port+gatewayOffset)
			rollOverTCP(t, ns, port)
		})
	}
}

func rollOverTCP(t *testing.T, ns *lab.Namespace, port int) {
	envoy := ns.Envoys[0]
	listeners := fmt.Sprintf("listeners: [{name: db, protocol: TCP, port: %d}]", port)
	app := deployBehind(ns, []string{lab.Weight(20), lab.Pause, lab.Weight(60), lab.Pause},
		gatewayObject("Gateway", "public", "gatewayClassName: "+vendorClass+", "+listeners),
		gatewayObject("TCPRoute", "db", "parentRefs: [{name: public}], rules: [{"+bothServices+"}]"))
	client := newConnections(app.Client)
	client.Await(lab.All("v1"))
	connections := longLived{}
	connections.open(t, app.Client, "v1")
	load := client.Load()

	app.SetImage("v2")
	app.AwaitPause(1)
	client.Expect(lab.Split{"v1": 80, "v2": 20})
	connections.open(t, app.Client, "v2")
	connections.expectOpen(t, "at 20%", "v1", "v2")

	envoy.Freeze()
	app.Promote()
	app.AwaitEvent("StepHeld", envoy.ID, "no acknowledgement")
	if step := app.Status().CurrentStepIndex; step != 2 {
		t.Fatalf("the Rollout is at step %d, which a frozen proxy should have held at 2", step)
	}
	envoy.Thaw()
	nudgeUntil(t, app, "the step to end", func() bool { return pausedAt(app, 3) })
	client.Expect(lab.Split{"v1": 40, "v2": 60})
	connections.expectOpen(t, "at 60%", "v1", "v2")

	oldPods := ns.Pods("v1")
	app.Promote()
	app.AwaitHealthy()
	client.Expect(lab.All("v2"))
	connections.expectOpen(t, "after the promotion", "v1", "v2")

	// The lab's pods go on serving while they terminate.
	ns.DeletePods(oldPods...)
	awaitGoneFromProxy(t, envoy, oldPods)
	connections.expectOpen(t, "while the old pods terminate", "v1", "v2")

	for _, pod := range oldPods {
		pod.Exit()
	}
	for _, ask := range connections["v1"] {
		lab.Until(t, "a connection to end with its pod", func() bool {
			_, err := ask()
			return err != nil
		})
	}
	connections.expectOpen(t, "after the old pods' end", "v2")
	t.Log("new connections under load, of which none failed:", load.Stop())
	if n := envoy.Stat(t, "listener_manager.listener_modified"); n != 0 {
		t.Errorf("the listener was changed %d times", n)
	}
}

func awaitGoneFromProxy(t *testing.T, envoy *lab.Envoy, pods []*lab.Pod) {
	t.Helper()
	for _, pod := range pods {
		lab.Until(t, pod.Name+" to leave the proxy", func() bool {
			return !strings.Contains(envoy.Get(t, "/clusters"), "::"+pod.IP+":")
		})
	}
}
