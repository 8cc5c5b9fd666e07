package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// Rollouts is the resource, for a dynamic client.
var Rollouts = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"}

// App is a Rollout in a cluster, and a Client of its host.
type App struct {
	Client
	Name string
	NS   *Namespace
}

// Deploy applies the Rollout in this namespace and on its gateway, and waits until it is Healthy and
// every Envoy serves it. It starts no load.
func (ns *Namespace) Deploy(r Rollout) *App {
	ns.t.Helper()
	r.Namespace = ns.Name
	r.Gateway = cmp.Or(r.Gateway, ns.Gateway)
	r = r.withDefaults()
	ns.Apply(r.YAML())
	app := ns.App(r.Name, r.Host)
	app.AwaitHealthy()
	if len(ns.Envoys) > 0 {
		app.Await(All(r.Version))
	}
	return app
}

// App returns the handle of a Rollout that was applied some other way.
func (ns *Namespace) App(name, host string) *App {
	return &App{Client: ns.Client(host), Name: name, NS: ns}
}

// ID is NAMESPACE/NAME.
func (a *App) ID() string { return a.NS.Name + "/" + a.Name }

// Status is the part of a Rollout's status that tests wait for.
type Status struct {
	Phase, Message           string
	Abort, ControllerPause   bool
	CurrentStepIndex         int
	CurrentPodHash, StableRS string
	AvailableReplicas        int
	PauseConditions          []struct{ Reason string }
	ObservedGeneration       string
	Canary                   struct {
		Weights struct{ Canary, Stable Destination }
	}

	// Observed says that Argo has seen the latest spec.
	Observed        bool
	ResourceVersion string
}

// Destination is one side of the saved weights.
type Destination struct {
	Weight          int
	PodTemplateHash string
}

func (a *App) status() (Status, error) {
	o, err := a.NS.Cluster.Dynamic.Resource(Rollouts).Namespace(a.NS.Name).
		Get(context.Background(), a.Name, metav1.GetOptions{})
	if err != nil {
		return Status{}, err
	}
	var s Status
	data, _ := json.Marshal(o.Object["status"])
	err = json.Unmarshal(data, &s)
	s.Observed = s.ObservedGeneration == strconv.FormatInt(o.GetGeneration(), 10)
	s.ResourceVersion = o.GetResourceVersion()
	return s, err
}

// Status reads the status from the API server.
func (a *App) Status() Status {
	a.t.Helper()
	s, err := a.status()
	must(a.t, err)
	return s
}

// AwaitRollout waits until Argo has seen the latest spec and the status is as wanted.
func (a *App) AwaitRollout(what string, wanted func(Status) bool) (s Status) {
	a.t.Helper()
	Await(a.t, a.ID()+" "+what, func() (err error) {
		s, err = a.status()
		if err == nil && (!s.Observed || !wanted(s)) {
			err = fmt.Errorf("its status is %+v", s)
		}
		return err
	})
	return s
}

// AwaitHealthy waits until the latest template is fully promoted.
func (a *App) AwaitHealthy() Status {
	a.t.Helper()
	return a.AwaitRollout("to be Healthy", func(s Status) bool {
		return s.Phase == "Healthy" && s.StableRS == s.CurrentPodHash
	})
}

// AwaitPause waits until the Rollout is paused at the step, counted from 0. Blue-green has only 0.
func (a *App) AwaitPause(step int) Status {
	a.t.Helper()
	return a.AwaitRollout(fmt.Sprint("to pause at step ", step), func(s Status) bool {
		return s.CurrentStepIndex == step && len(s.PauseConditions) > 0
	})
}

// AwaitAborted waits until Argo has acted on an abort.
func (a *App) AwaitAborted() Status {
	a.t.Helper()
	return a.AwaitRollout("to be aborted", func(s Status) bool {
		return s.Abort && s.Phase == "Degraded" && s.CurrentStepIndex == 0
	})
}

// AwaitServed waits until every proxy has what the Rollout's present status asks for.
func (a *App) AwaitServed() {
	a.t.Helper()
	version := a.Status().ResourceVersion
	for _, r := range a.NS.Replicas {
		r.AwaitServed(a.t, a.ID(), version)
	}
}

func (a *App) patch(kind types.PatchType, patch string, subresource ...string) error {
	data, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		_, err = a.NS.Cluster.Dynamic.Resource(Rollouts).Namespace(a.NS.Name).
			Patch(context.Background(), a.Name, kind, data, metav1.PatchOptions{}, subresource...)
	}
	return err
}

// Patch applies a merge patch, given as YAML.
func (a *App) Patch(patch string) {
	a.t.Helper()
	must(a.t, a.patch(types.MergePatchType, patch))
}

// PatchStatus merges YAML into the status.
func (a *App) PatchStatus(status string) {
	a.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(status))
	must(a.t, err)
	must(a.t, a.patch(types.MergePatchType, `{"status": `+string(data)+`}`, "status"))
}

// SetImage gives the first container the image of a version, and waits until Argo has taken it up.
func (a *App) SetImage(version string) Status {
	a.t.Helper()
	before := a.Status().CurrentPodHash
	patch := fmt.Sprintf(`[{op: replace, path: /spec/template/spec/containers/0/image, value: "app:%s"}]`, version)
	must(a.t, a.patch(types.JSONPatchType, patch))
	return a.AwaitRollout("to take up "+version, func(s Status) bool { return s.CurrentPodHash != before })
}

// Promote waits for a pause and ends it, as "kubectl argo rollouts promote" does.
func (a *App) Promote() {
	a.t.Helper()
	for {
		s := a.AwaitRollout("to pause", func(s Status) bool { return len(s.PauseConditions) > 0 })
		patch := fmt.Sprintf("{metadata: {resourceVersion: %q}, status: {pauseConditions: null}}", s.ResourceVersion)
		if err := a.patch(types.MergePatchType, patch, "status"); !apierrors.IsConflict(err) {
			must(a.t, err)
			return
		}
	}
}

// PromoteFull skips the remaining steps.
func (a *App) PromoteFull() { a.t.Helper(); a.PatchStatus("promoteFull: true") }

// Abort aborts the update.
func (a *App) Abort() { a.t.Helper(); a.PatchStatus("abort: true") }

// Retry starts an aborted update again.
func (a *App) Retry() { a.t.Helper(); a.PatchStatus("abort: false") }

// Restart has Argo replace the pods.
func (a *App) Restart() {
	a.t.Helper()
	// Only pods that are older than restartAt are replaced, and both are in whole seconds.
	a.Patch(fmt.Sprintf("spec: {restartAt: %q}", time.Now().Add(time.Second).UTC().Format(time.RFC3339)))
}

// Events returns the Rollout's Events.
func (a *App) Events() []corev1.Event {
	a.t.Helper()
	options := metav1.ListOptions{FieldSelector: "involvedObject.kind=Rollout,involvedObject.name=" + a.Name}
	list, err := a.NS.Cluster.Core.CoreV1().Events(a.NS.Name).List(context.Background(), options)
	must(a.t, err)
	return list.Items
}

// AwaitEvent waits for an Event whose type, reason and message hold all the texts between them.
func (a *App) AwaitEvent(texts ...string) (found corev1.Event) {
	a.t.Helper()
	Await(a.t, "an Event with "+strings.Join(texts, ", "), func() error {
		events := a.Events()
		for i := range events {
			found = events[i]
			if contains(describe(events[i:i+1]), texts...) == nil {
				return nil
			}
		}
		return errors.New("there are only:\n" + tail(describe(events), 25))
	})
	return found
}
