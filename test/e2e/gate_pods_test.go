package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// breakStable leaves so many of v1's pods ready, and waits until Argo knows.
func breakStable(app *lab.App, ready int) {
	for _, pod := range app.NS.Pods("v1")[ready:] {
		pod.Behave(lab.Behaviour{Unready: true})
	}
	app.AwaitRollout("to lose pods", func(s lab.Status) bool { return s.AvailableReplicas == ready })
}

func TestAShortStableSaysWhyItHolds(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	app := ns.Deploy(lab.Rollout{Replicas: 4, Steps: twoWeights})
	breakStable(app, 1)
	s := app.SetImage("v2")
	awaitReason(
		t,
		app,
		stepOf(0, 4, s.CurrentPodHash),
		"StableShort",
		"stable revision "+s.StableRS+" is short of ready pods",
		"expires at",
	)
	expectStep(t, app, 0)
	app.Expect(lab.All("v1"))

	for _, pod := range ns.Pods("v1") {
		pod.Behave(lab.Behaviour{})
	}
	app.AwaitPause(1)
	expectPercent(t, app, s.CurrentPodHash, 20, ns.Envoys...)
	awaitNotHeld(t, app)
}

// Argo calls no plugin here until the last weight, so there is nothing for a nudge to hasten.
func shortStable(t *testing.T, l *lab.Lab) {
	ns := l.Isolated(t)
	app := underLoad(
		ns,
		lab.Rollout{Replicas: 4, Steps: []string{lab.Weight(20), lab.Pause, lab.Header, lab.Weight(50), lab.Pause}},
	)
	breakStable(app, 1)
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)
	expectPercent(t, app, hash, 20, ns.Envoys...)

	// Nothing can hold the header step. The weight after it still waits for the proxies.
	awake, deaf := ns.Envoys[0], ns.Envoys[1]
	deaf.Relay.Pause()
	app.Promote()
	app.AwaitEvent("Warning HoldExpired", stepOf(2, 5, hash))
	awaitPercent(t, app, hash, 50, awake)
	awaitReason(t, app, stepOf(3, 5, hash), "Unacknowledged", deaf.ID)
	expectStep(t, app, 3)

	deaf.Relay.Resume()
	app.AwaitPause(4)
	expectPercent(t, app, hash, 50, ns.Envoys...)
	app.Promote()
	app.AwaitHealthy()
	app.Expect(lab.All("v2"))
	expectNoEvent(t, app, "HoldExpired", stepOf(0, 5, hash))
	expectNoEvent(t, app, "HoldExpired", stepOf(3, 5, hash))
}

// Argo promotes with no call to the plugin, so all that is left is to say so.
func shortStableWithNoSteps(t *testing.T, l *lab.Lab) {
	app := underLoad(l.Namespace(t), lab.Rollout{})
	breakStable(app, 1)
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitHealthy()
	app.AwaitEvent("Warning HoldExpired", promotionOf(hash))
	endsOn(app, "v2", "v1")
}

func stableLosesItsOnlyPod(t *testing.T, l *lab.Lab) {
	app := l.Namespace(t).Deploy(lab.Rollout{Replicas: 1, Steps: twoWeights})
	breakStable(app, 0)
	fixGetsThrough(t, app)
}

func stableWasNeverReady(t *testing.T, l *lab.Lab) {
	ns := l.Namespace(t)
	ns.Behave("v1", lab.Behaviour{Unready: true})
	ns.Apply(lab.Rollout{Namespace: ns.Name, Steps: twoWeights}.YAML())
	app := ns.App("app", "app."+ns.Name+".test")
	app.AwaitRollout("to have a stable revision", func(s lab.Status) bool { return s.StableRS != "" })
	ns.AwaitPods("v1", 2)
	fixGetsThrough(t, app)
}

const refuseV1 = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NAMESPACE}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  validations: [{expression: "request.namespace != '$NAMESPACE' || object.spec.containers[0].image != 'app:v1'"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NAMESPACE},
  spec: {policyName: $NAMESPACE, validationActions: [Deny]}}`

// Stable has enough pods for its share, so Argo calls the plugin, but keeps asking for the step before's weight.
func stablePodCannotBeMade(t *testing.T, l *lab.Lab) {
	ns := l.Namespace(t)
	app := ns.Deploy(
		lab.Rollout{Replicas: 4, Steps: []string{lab.Weight(25), lab.ScaleOne, lab.Weight(50), lab.Pause, lab.Weight(100)}},
	)
	ns.Apply(refuseV1)
	lab.Until(t, "the policy to take effect", func() bool {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "probe"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:v1"}}},
		}
		_, err := l.Core.CoreV1().
			Pods(ns.Name).
			Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.IsInvalid(err)
	})
	ns.DeletePods(ns.Pods("v1")[0])
	app.AwaitRollout("to lose a pod", func(s lab.Status) bool { return s.AvailableReplicas == 3 })

	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitEvent("StepHeld", stepOf(0, 5, hash), "is short of ready pods")
	app.AwaitPause(3)
	expectPercent(t, app, hash, 50, ns.Envoys...)
	app.AwaitEvent("StepTaken", stepOf(2, 5, hash))
	app.Promote()
	app.AwaitHealthy()
	app.Expect(lab.All("v2"))
	expectNoEvent(t, app, "HoldExpired", "Step ")
}

// fixGetsThrough releases v2 over a stable revision with no ready pod, whose share goes to the canary.
func fixGetsThrough(t *testing.T, app *lab.App) {
	t.Helper()
	app.SetImage("v2")
	for _, step := range []int{1, 3} {
		// Writes to the Rollout must not starve the plugin's timer.
		nudgeToPause(t, app, step)
		app.Expect(lab.All("v2"))
		app.Promote()
	}
	app.AwaitHealthy()
	app.Expect(lab.All("v2"))
}

// The Event comes only after --max-hold, as each release waits for its pods.
func shortCanary(t *testing.T, l *lab.Lab) {
	ns := l.Namespace(t)
	app := ns.Deploy(lab.Rollout{Replicas: 4, Steps: []string{lab.Weight(50), lab.Pause}})
	ready := slowNewPods(ns, "v2")
	hash := app.SetImage("v2").CurrentPodHash
	ns.AwaitPods("v2", 2)[0].Behave(lab.Behaviour{})
	awaitReason(t, app, stepOf(0, 2, hash), "CanaryShort", "too few ready pods")
	expectStep(t, app, 0)
	app.Expect(lab.All("v1"))

	ready()
	app.AwaitPause(1)
	expectPercent(t, app, hash, 50, ns.Envoys...)
}

func TestNothingWaitsForAPodThatArgoWillNotStart(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	app := ns.Deploy(lab.Rollout{Steps: []string{lab.Header, lab.Weight(0), lab.Pause}})
	app.SetImage("v2")
	app.AwaitPause(2)
	app.Canary().Expect(lab.All("v1"))
	awaitNotHeld(t, app)
	expectNoEvent(t, app, "StepHeld", "ready pod")
}

// Argo takes the weight off such a canary at its next pass, so the test writes the status itself.
func TestACanaryThatLostItsPodSaysSo(t *testing.T) {
	t.Parallel()
	f := startAtTwenty(t)
	f.Remove("v2.yaml")
	f.Replica.AwaitStatus(t, "app", "Held", "no ready pod for revision b")
	f.Client(recordedHost).Await(lab.All("v1"))
}
