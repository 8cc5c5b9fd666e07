package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

var (
	plan = []string{lab.Weight(10), lab.Header, lab.Weight(30), lab.Weight(50), lab.Pause, lab.Weight(70), lab.Weight(90)}
	// owed is the weight that every proxy must have had before a Rollout reaches each index.
	owed = []int{0, 10, 10, 30, 50, 50, 70, 90}
)

const pauseStep = 4

// progress counts the faults and, over all users, the weights that Argo has asked for and the steps that have ended.
type progress struct{ faults, asked, ended atomic.Int64 }

// user releases one version after another, and checks each step's end against the Envoys themselves.
type user struct {
	t      *testing.T
	app    *lab.App
	host   string
	random *rand.Rand
	// impatient users touch a Rollout that stands still, so that Argo asks far more often than every 10 s.
	impatient bool
	steps     *progress

	version int
	hash    string
	endings map[string]int
}

func newUser(t *testing.T, ns *lab.Namespace, i int, steps *progress) *user {
	r := lab.Rollout{
		Name: fmt.Sprint("app-", i), Host: fmt.Sprintf("app-%d.test", i), Steps: plan,
		Spec:   fmt.Sprintf("{revisionHistoryLimit: 1, template: {spec: {terminationGracePeriodSeconds: %.0f}}}", podGrace.Seconds()),
		Canary: "scaleDownDelaySeconds: 1",
	}
	if i%2 == 1 {
		r.Canary = "dynamicStableScale: true"
	}
	app := ns.Deploy(r)
	return &user{
		t: t, app: app, host: r.Host, random: rand.New(rand.NewPCG(*seed, uint64(i)+1)),
		impatient: i > 0, steps: steps,
		version: 1, hash: app.Status().CurrentPodHash, endings: map[string]int{},
	}
}

// release returns at a pause, once it is calm.
func (u *user) release(calm *atomic.Bool) {
	for !u.t.Failed() {
		u.version++
		u.patch(types.JSONPatchType, fmt.Sprintf(`[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "app:v%d"}]`, u.version))
		u.hash = u.await("to take up the image", func(s lab.Status) bool { return s.CurrentPodHash != u.hash }).CurrentPodHash
		u.follow(0, func(s lab.Status) bool { return s.CurrentStepIndex == pauseStep && len(s.PauseConditions) > 0 })
		time.Sleep(time.Duration(u.random.Int64N(int64(time.Second))))
		if calm.Load() {
			return
		}
		switch u.random.IntN(5) {
		case 0:
			u.patch(types.MergePatchType, `{"status": {"abort": true}}`, "status")
			u.await("to be aborted", func(s lab.Status) bool { return s.Abort && s.Phase == "Degraded" && s.CurrentStepIndex == 0 })
			for _, e := range u.app.NS.Envoys {
				u.await("to lose its canary in "+e.ID, func(lab.Status) bool { return e.Percent(u.t, u.host, u.hash) == 0 })
			}
			u.endings["aborted"]++
		case 1:
			u.endings["superseded"]++
		default:
			u.finish()
		}
	}
}

func (u *user) finish() {
	u.patch(types.MergePatchType, `{"status": {"pauseConditions": null}}`, "status")
	u.follow(owed[pauseStep], func(s lab.Status) bool { return s.Phase == "Healthy" && s.StableRS == u.hash })
	u.endings["promoted"]++
}

// follow waits for done. Whenever a setWeight step has ended, both Envoys must already have its weight.
func (u *user) follow(seen int, done func(lab.Status) bool) {
	due := func(s lab.Status) int {
		if s.StableRS == u.hash {
			return 100
		}
		return owed[s.CurrentStepIndex]
	}
	asked := seen
	for {
		touched := time.Now()
		s := u.await("to go on", func(s lab.Status) bool {
			if w := s.Canary.Weights.Canary; w.PodTemplateHash == u.hash && w.Weight > asked {
				asked = w.Weight
				u.steps.asked.Add(1)
			}
			moved := due(s) > seen || done(s)
			if !moved && u.impatient && time.Since(touched) > time.Second {
				u.patch(types.MergePatchType, fmt.Sprintf(`{"metadata": {"annotations": {"touched": "%d"}}}`, touched.UnixNano()))
				touched = time.Now()
			}
			return moved
		})
		if due(s) > seen {
			seen = due(s)
			u.steps.ended.Add(1)
			for _, e := range u.app.NS.Envoys {
				if got := e.Percent(u.t, u.host, u.hash); got < seen {
					u.t.Errorf("%s: a step of %s ended early: %s has weight %d of %d; status %+v", time.Now().Format(time.StampMilli), u.app.Name, e.ID, got, seen, s)
				}
			}
		}
		if done(s) {
			return
		}
	}
}

// await starts its patience anew at each fault: on a slow machine, one after the other may leave no room to move.
func (u *user) await(what string, wanted func(lab.Status) bool) (s lab.Status) {
	for done := false; !done; {
		faults := u.steps.faults.Load()
		s = u.app.AwaitRollout(what, func(s lab.Status) bool {
			done = wanted(s)
			return done || u.steps.faults.Load() != faults
		})
	}
	return s
}

// patch keeps trying while the API server is away.
func (u *user) patch(kind types.PatchType, patch string, subresource ...string) {
	lab.Await(u.t, "the API server to take "+patch, func() error {
		_, err := u.app.NS.Cluster.Dynamic.Resource(lab.Rollouts).Namespace(u.app.NS.Name).
			Patch(context.Background(), u.app.Name, kind, []byte(patch), metav1.PatchOptions{}, subresource...)
		return err
	})
}
