package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// With one of three stable pods ready, Argo skips the plugin at every weight below 50.
const podsPerRevision = 3

// user releases one version after another.
type user struct {
	*world
	app    *lab.App
	host   string
	random *rand.Rand
	// A patient user leaves a held Rollout to Argo's own retry, until the faults are over.
	patient bool
	// On an errand nobody nudges: the plugin's timer has to act unaided, and each write would cost it its turn.
	onErrand bool

	// version is the latest image's tag, and hash its revision. No two users share a tag.
	version, hash string
	releases      int
	// pending says that the latest update has come to its pause, and no further.
	pending bool
	// stable is the stable revision's version. Faults read it.
	stable atomic.Value
}

func newUser(w *world, i int) *user {
	name := fmt.Sprint("app-", i)
	u := &user{world: w, host: name + ".test", random: rand.New(rand.NewPCG(*seed, uint64(i)+1)), patient: i == 0}
	u.app = w.ns.App(name, u.host)
	u.nextVersion()
	u.stable.Store(u.version)
	r := lab.Rollout{
		Namespace: w.ns.Name,
		Name:      name,
		Host:      u.host,
		Version:   u.version,
		Replicas:  podsPerRevision,
		Steps:     manifestSteps(),
		Spec: fmt.Sprintf(
			"{revisionHistoryLimit: 1, template: {spec: {terminationGracePeriodSeconds: %.0f}}}",
			podGrace.Seconds(),
		),
		Canary: "scaleDownDelaySeconds: 1",
	}
	if i%2 == 1 {
		r.Canary = "dynamicStableScale: true"
	}
	w.ns.Apply(lab.Service(name, name), route(name, u.host), r.YAML())
	return u
}

func (u *user) nextVersion() {
	u.releases++
	u.version = fmt.Sprint(u.app.Name, "-v", u.releases)
}

// release returns at a pause, once it is calm.
func (u *user) release() {
	for !u.t.Failed() {
		select {
		case errand := <-u.starting:
			u.run(errand)
		default:
			u.update()
		}
		select {
		case errand := <-u.paused:
			u.run(errand)
			continue
		case <-time.After(upTo(time.Second, u.random)):
		}
		if u.calm.Load() {
			return
		}
		switch u.random.IntN(5) {
		case 0:
			u.abort()
		case 1:
			// The next update supersedes this one.
		default:
			u.finish()
		}
	}
}

func (u *user) run(errand func(*user)) {
	u.onErrand = true
	errand(u)
	u.onErrand = false
}

// update takes a new version as far as the pause.
func (u *user) update() {
	if u.pending {
		u.figures.superseded.Add(1)
	}
	u.figures.updates.Add(1)
	u.nextVersion()
	u.patch(
		types.JSONPatchType,
		fmt.Sprintf(`[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "app:%s"}]`, u.version),
	)
	u.hash = u.await("to take up the image", func(s lab.Status) bool { return s.CurrentPodHash != u.hash }).CurrentPodHash
	u.follow(0, func(s lab.Status) bool { return s.CurrentStepIndex == pauseStep && len(s.PauseConditions) > 0 })
	u.pending = true
}

func (u *user) finish() {
	u.patch(types.MergePatchType, `{"status": {"pauseConditions": null}}`, "status")
	u.follow(pauseStep+1, func(s lab.Status) bool { return s.Phase == "Healthy" && s.StableRS == u.hash })
	u.stable.Store(u.version)
	u.pending = false
	u.figures.promoted.Add(1)
}

// abort returns once no proxy sends the canary anything.
func (u *user) abort() {
	u.patch(types.MergePatchType, `{"status": {"abort": true}}`, "status")
	u.await(
		"to be aborted",
		func(s lab.Status) bool { return s.Abort && s.Phase == "Degraded" && s.CurrentStepIndex == 0 },
	)
	u.await("to lose its canary in every proxy", func(lab.Status) bool {
		for _, share := range u.proxies.shares(u.t, u.host, u.hash) {
			if share != (lab.Share{}) {
				return false
			}
		}
		return true
	})
	u.pending = false
	u.figures.aborted.Add(1)
}

// breakStable makes all stable pods but one unready, and any that are started later. Any goroutine may call it.
func (u *user) breakStable() (mend func()) {
	version := u.stable.Load().(string)
	if pods := u.ns.Pods(version); len(pods) > 0 {
		pods[0].Behave(lab.Behaviour{})
	}
	u.ns.Behave(version, lab.Behaviour{Unready: true})
	return func() { u.ns.Behave(version, lab.Behaviour{}) }
}

// awaitStableShort waits until the stable ReplicaSet's status, which Argo goes by, has one available pod at most.
func (u *user) awaitStableShort() {
	name := u.app.Name + "-" + u.await("to have a status", func(lab.Status) bool { return true }).StableRS
	lab.Until(u.t, name+" to be short of pods", func() bool {
		rs, err := u.lab.Core.AppsV1().ReplicaSets(u.ns.Name).Get(context.Background(), name, metav1.GetOptions{})
		return err == nil && rs.Status.AvailableReplicas <= 1
	})
}

// await starts its patience anew at each fault: on a slow machine, one after the other may leave no room to move.
func (u *user) await(what string, wanted func(lab.Status) bool) (s lab.Status) {
	for done := false; !done; {
		faults := u.figures.faults.Load()
		s = u.app.AwaitRollout(what, func(s lab.Status) bool {
			done = wanted(s)
			return done || u.figures.faults.Load() != faults
		})
	}
	return s
}

// nudge has Argo look at the Rollout now, and not only every 10 s.
func (u *user) nudge() {
	if u.onErrand || (u.patient && !u.calm.Load()) {
		return
	}
	u.patch(types.MergePatchType, fmt.Sprintf(`{"metadata": {"annotations": {"nudge": "%d"}}}`, time.Now().UnixNano()))
}

// patch keeps trying while the API server is away.
func (u *user) patch(kind types.PatchType, patch string, subresource ...string) {
	lab.Await(u.t, "the API server to take "+patch, func() error {
		_, err := u.lab.Dynamic.Resource(lab.Rollouts).Namespace(u.ns.Name).
			Patch(context.Background(), u.app.Name, kind, []byte(patch), metav1.PatchOptions{}, subresource...)
		return err
	})
}
