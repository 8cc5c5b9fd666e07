package e2e

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// An upgrade passes through five states: after each of two replicas, the plugin, and each of two proxies.
const statesOfAnUpgrade = 5

// TestUpgradeAndBack follows "Upgrades" in docs/operations.md from the last release to this build, and back,
// within one update of a Rollout. A weight step ends in each state on the way.
func TestUpgradeAndBack(t *testing.T) {
	t.Parallel()
	released := lab.Tool(t, "rollout-xds-released")
	// Each proxy that is replaced holds the next step for serve's grace. No other proxy is away during a step.
	l := lab.Start(t, lab.Options{
		Binary: released, Failover: true,
		ServeArgs: []string{"--grace=1s"}, PluginArgs: []string{"--max-hold=10m"},
	})
	u := &upgrade{t: t, lab: l, ns: l.Cluster.Namespace(t)}
	u.ns.Replicas = l.Replicas
	u.begin()

	// One client keeps its connection, and the others make one for each request, so as to reach every proxy.
	client := u.ns.Client(upgradeHost).With("Connection", "close")
	client.Canary().Await(lab.All("v2"))
	kept := u.ns.Client(upgradeHost).Load()
	plain := client.Load()
	header := client.Canary().Load()

	u.install(lab.Binary(t))
	u.install(released)

	if counts := header.Stop(); counts.Check(lab.All("v2")) != nil {
		t.Errorf("the header route was not always in force: %v", counts)
	}
	u.app.Promote()
	u.await("to be Healthy", func(s lab.Status) bool { return s.Phase == "Healthy" && s.StableRS == u.hash })
	client.Expect(lab.All("v2"))
	t.Logf("requests: %v; %v; with the header %v", kept.Stop(), plain.Stop(), header.Counts())
}

const upgradeHost = "upgrade.test"

// upgrade is a Rollout in mid-update, in a lab whose parts change release.
type upgrade struct {
	t   *testing.T
	lab *lab.Lab
	ns  *lab.Namespace
	app *lab.App
	// hash is the canary's. It has the weight, and waits at the step whose index is pause.
	hash          string
	weight, pause int
}

const upgradeStride = 5

// begin takes an update as far as its first pause, with a weight and a header route.
func (u *upgrade) begin() {
	steps := []string{lab.Weight(upgradeStride), lab.Header, lab.Pause}
	for i := range 2 * statesOfAnUpgrade {
		steps = append(steps, lab.Weight((i+2)*upgradeStride), lab.Pause)
	}
	u.app = u.ns.Deploy(lab.Rollout{Host: upgradeHost, Steps: steps})
	// Deploy would have left idle connections to these, which no drain can end.
	u.ns.Envoys = slices.Clone(u.lab.Envoys)
	u.hash = u.app.SetImage("v2").CurrentPodHash
	u.weight = upgradeStride
	u.pause = 2
	u.expectStepEnds()
}

// install moves each part to the binary, in the documented order.
func (u *upgrade) install(binary string) {
	u.replaceReplica(0, binary)
	u.step()
	u.replaceReplica(1, binary)
	u.stepWithDeafProxy()

	u.lab.ReplaceArgo(u.t, binary)
	u.step()
	u.expectPlugin(binary)

	for i := range u.ns.Envoys {
		u.replaceProxy(i, binary)
		u.step()
	}
}

func (u *upgrade) replaceReplica(i int, binary string) {
	r := u.lab.Replicas[i]
	r.Stop()
	r.Path = binary
	r.Restart()
	// Its proxy has moved to the other replica. Sent back, it makes the next step depend on both.
	e := u.ns.Envoys[i]
	lab.Until(u.t, e.ID+" to connect to "+r.Name, func() bool {
		if slices.Contains(u.lab.Replicas[1-i].ConnectedProxies(u.t), e.ID) {
			e.Relay.Cut()
			return false
		}
		return slices.Contains(r.ConnectedProxies(u.t), e.ID)
	})
}

func (u *upgrade) replaceProxy(i int, binary string) {
	old := u.ns.Envoys[i]
	u.ns.Envoys[i] = u.lab.StartSuccessor(u.t, old, binary)
	u.ns.Drain(old)
	old.Stop()
}

// expectPlugin compares contents, as Argo runs a copy.
func (u *upgrade) expectPlugin(binary string) {
	want, err := os.ReadFile(binary)
	if err != nil {
		u.t.Fatal(err)
	}
	for _, pid := range u.lab.Argo.Children() {
		if got, _ := os.ReadFile(fmt.Sprintf("/proc/%d/exe", pid)); bytes.Equal(got, want) {
			return
		}
	}
	u.t.Fatalf("Argo's plugin is not %s", binary)
}

func (u *upgrade) step() {
	u.beginStep()
	u.expectStepEnds()
}

func (u *upgrade) stepWithDeafProxy() {
	deaf := u.ns.Envoys[1]
	deaf.Relay.Pause()
	defer deaf.Relay.Resume()
	before := u.eventsBlaming(deaf)
	u.beginStep()
	u.await("to be held by "+deaf.ID, func(s lab.Status) bool {
		return s.Canary.Weights.Canary.Weight == u.weight && u.eventsBlaming(deaf) > before
	})
	expectStep(u.t, u.app, u.pause-1)
	deaf.Relay.Resume()
	u.expectStepEnds()
}

// eventsBlaming goes by no step's number, as the last release counts those from 1.
func (u *upgrade) eventsBlaming(proxy *lab.Envoy) (n int) {
	for _, e := range u.app.Events() {
		if e.Reason == "StepHeld" && strings.Contains(e.Message, "no acknowledgement from proxy "+proxy.ID) {
			n++
		}
	}
	return n
}

func (u *upgrade) beginStep() {
	u.app.Promote()
	u.weight += upgradeStride
	u.pause += 2
}

func (u *upgrade) expectStepEnds() {
	u.await(fmt.Sprint("to pause at step ", u.pause), func(s lab.Status) bool {
		return s.CurrentStepIndex == u.pause && len(s.PauseConditions) > 0
	})
	want := lab.Share{Percent: u.weight, Header: true}
	for _, e := range u.ns.Envoys {
		if got := e.Share(u.t, upgradeHost, u.hash); got != want {
			u.t.Fatalf("step %d ended while %s had %+v, not %+v", u.pause-1, e.ID, got, want)
		}
	}
	u.t.Logf("%s weight %d is in every proxy", time.Now().Format(time.StampMilli), u.weight)
}

// await nudges the Rollout once a second while it waits.
func (u *upgrade) await(what string, wanted func(lab.Status) bool) {
	nudged := time.Now()
	u.app.AwaitRollout(what, func(s lab.Status) bool {
		if wanted(s) {
			return true
		}
		if time.Since(nudged) > time.Second {
			nudge(u.app)
			nudged = time.Now()
		}
		return false
	})
}
