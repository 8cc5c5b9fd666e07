package main

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	// brokenRate is the requests a second of each release, and brokenWeight the canary's share of them.
	brokenRate   = 100
	brokenWeight = 25
	mostReleases = 5
)

// release is an update to a version that answers 500.
type release struct {
	t   lab.T
	app *lab.App
	// event is the reason of the Event that must come with the abort.
	event string
	// took is from the canary's first request to the abort.
	took    time.Duration
	reached int
	counts  lab.Counts
}

// brokenCase has the real controller abort broken releases: some by the guard, and some by the shipped template.
func (b *bench) brokenCase() {
	n := min(b.Samples, mostReleases)
	b.progress("broken: starting Argo, two replicas and two Envoys")
	t := &scope{T: b.t}
	defer t.end()
	l := lab.Start(t, lab.Options{Peers: true})
	guarded := make([]*release, n)
	analysed := make([]*release, n)
	for i := range n {
		guarded[i] = deployGuarded(t, l)
		analysed[i] = deployAnalysed(t, l)
	}

	b.progress("broken: %d releases of each kind", n)
	// The template's releases mostly wait, so they overlap. The guard's follow each other meanwhile.
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(analysed[i].run)
		guarded[i].run()
	}
	wg.Wait()

	byGuard, failed := b.recordReleases("guard and rescue", guarded)
	byTemplate, _ := b.recordReleases("the template", analysed)
	b.atMost("the guard's time to abort against the template's", byGuard.over(byTemplate), 0.1, "x")
	b.atMost("requests that failed with the guard and the rescue", float64(failed), 0, "")
}

func deployGuarded(t lab.T, l *lab.Lab) *release {
	rollout := lab.Rollout{Config: "{guard: {}, rescue: {}}", Steps: []string{lab.Weight(brokenWeight), lab.Pause}}
	return &release{t: t, app: l.Namespace(t).Deploy(rollout), event: "GuardFailed"}
}

// deployAnalysed gives the template only the arguments that say what to ask, and where.
func deployAnalysed(t lab.T, l *lab.Lab) *release {
	ns := l.Namespace(t)
	ns.Kubectl("create", "secret", "generic", "rollout-xds-analysis", "--from-literal=token=unused")
	ns.Kubectl("apply", "-f", filepath.Join(lab.Root(), "deploy", "monitoring", "analysis-web.yaml"))
	analysis := fmt.Sprintf(`{analysis: {templates: [{templateName: rollout-xds-web}], args: [`+
		`{name: namespace, value: %q}, {name: rollout, value: app}, {name: server, value: %q}]}}`,
		ns.Name, l.Replicas[0].URL)
	rollout := lab.Rollout{Name: "app", Steps: []string{lab.Weight(brokenWeight), analysis, lab.Pause}}
	return &release{t: t, app: ns.Deploy(rollout), event: "AnalysisRunFailed"}
}

// run sends requests from before the update until every proxy has the abort.
func (r *release) run() {
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	defer cancel()
	ns := r.app.NS
	ns.Behave("v2", lab.Behaviour{Status: http.StatusInternalServerError})
	stream := r.app.Stream(brokenRate)
	first := r.firstRequest(ctx)
	aborted := r.abort(ctx)
	r.app.SetImage("v2")
	began := <-first
	ended := <-aborted
	if began.IsZero() || ended.IsZero() {
		r.t.Fatalf("%s had no request to its canary, or no abort: its status is %+v", r.app.ID(), r.app.Status())
	}
	r.took = ended.Sub(began)
	// An analysis that cannot reach the server aborts too.
	r.app.AwaitEvent(r.event)
	r.app.AwaitAborted()
	r.app.AwaitServed()
	r.counts = stream.Stop()
	r.reached = len(ns.Received("v2"))
}

// firstRequest gives the time at which the canary first has a request, or zero if ctx ends before.
func (r *release) firstRequest(ctx context.Context) <-chan time.Time {
	at := make(chan time.Time, 1)
	go func() {
		defer close(at)
		// lab.Until would look too seldom to time a second.
		for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			if len(r.app.NS.Received("v2")) > 0 {
				at <- time.Now()
				return
			}
		}
	}()
	return at
}

// abort gives the time at which a watch sees status.abort, or zero if ctx ends before.
func (r *release) abort(ctx context.Context) <-chan time.Time {
	ns := r.app.NS
	from := metav1.ListOptions{ResourceVersion: r.app.Status().ResourceVersion}
	watch, err := ns.Cluster.Dynamic.Resource(lab.Rollouts).Namespace(ns.Name).Watch(ctx, from)
	check(r.t, err)
	at := make(chan time.Time, 1)
	go func() {
		defer close(at)
		defer watch.Stop()
		for event := range watch.ResultChan() {
			rollout, ok := event.Object.(*unstructured.Unstructured)
			if !ok {
				return
			}
			if abort, _, _ := unstructured.NestedBool(rollout.Object, "status", "abort"); abort {
				at <- time.Now()
				return
			}
		}
	}()
	return at
}

func (b *bench) recordReleases(subject string, releases []*release) (took samples, failed int) {
	reached := 0
	for _, r := range releases {
		took = append(took, r.took)
		reached += r.reached
		failed += r.counts.Failed
	}
	n := float64(len(releases))
	b.record("broken", size{1, 2}, subject,
		millis("median to the abort", took.quantile(0.5)),
		millis("slowest", took.quantile(1)),
		figure{"releases", n, ""},
		figure{"requests to the canary in each", float64(reached) / n, ""},
		figure{"failed for clients in each", float64(failed) / n, ""})
	return took, failed
}
