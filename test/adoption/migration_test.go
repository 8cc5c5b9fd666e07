//go:build system

package adoption

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// way is one of those in Argo's guide to migrating, with one kind of route.
type way struct {
	rule string
	// scaleDown is that of a workloadRef. With none, the Rollout has a template.
	scaleDown string
	// canary is merged into the strategy.
	canary string
}

func TestADeploymentBecomesARolloutAndGoesBack(t *testing.T) {
	const istio = `{trafficRouting: {istio: {virtualService: {name: app}, destinationRule: {name: app, stableSubsetName: stable, canarySubsetName: canary}}}}`
	for name, w := range map[string]way{
		"template":                    {rule: toApp},
		"template with two Services":  {rule: toBoth, canary: bothServices},
		"template with Istio subsets": {rule: toSubsets, canary: istio},
		"never":                       {rule: toApp, scaleDown: "never"},
		"onsuccess":                   {rule: toApp, scaleDown: "onsuccess"},
		"progressively":               {rule: toApp, scaleDown: "progressively"},
		"two Services, onsuccess":     {rule: toBoth, scaleDown: "onsuccess", canary: bothServices},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := shop(t, w.rule)
			app.NS.Apply(
				lab.Service("app", "app"),
				lab.Service("stable", "app"),
				lab.Service("canary", "app"),
				deployment("v1", 3),
				"{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: app}, spec: {host: app, subsets: [{name: stable}, {name: canary}]}}",
			)
			old := app.NS.AwaitPods("v1", 3)
			awaitEven(t, app, old)
			app.Load()
			watchForALonePod(t, app)

			w.adopt(t, app, old)
			w.update(app)
			w.goBack(t, app)
		})
	}
}

func deployment(version string, replicas int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app},
  spec: {replicas: %d, selector: {matchLabels: {app: app}}, template: %s}}`, replicas, lab.Template("app", version))
}

// adopt lets the Rollout's pods get ready one by one, and ends with the Deployment's gone.
func (w way) adopt(t *testing.T, app *lab.App, old []*lab.Pod) {
	ready := slowNewPods(app.NS, "v1")
	r := lab.Rollout{Replicas: 3, Canary: w.canary, Steps: []string{lab.Weight(30), lab.Pause}}
	if w.scaleDown != "" {
		r.Spec = "{template: null, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: app, scaleDown: " + w.scaleDown + "}}"
	}
	app.NS.Apply(routed(app, r))
	own := without(app.NS.AwaitPods("v1", 6), old)
	for _, replica := range app.NS.Replicas {
		replica.AwaitStatus(t, app.ID(), "not this Rollout's pods (3)")
	}
	awaitEven(t, app, old)

	own[0].Behave(lab.Behaviour{})
	lab.Await(t, "the first new pod to get its share, and no more", func() error {
		// Argo may scale the Deployment down meanwhile.
		return checkEven(app, without(app.NS.Pods("v1"), own[1:]))
	})
	ready()
	app.AwaitHealthy()
	switch w.scaleDown {
	case "":
		app.NS.Kubectl("delete", "deployment", "app")
	case "never":
		awaitEven(t, app, slices.Concat(old, own))
		app.NS.Apply(deployment("v1", 0))
	}
	app.NS.AwaitPods("v1", 3)
	awaitEven(t, app, own)
	app.NS.Reap()
}

func (w way) update(app *lab.App) {
	if w.scaleDown == "" {
		app.SetImage("v2")
	} else {
		app.NS.Apply(deployment("v2", 0))
	}
	app.AwaitPause(1)
	app.Expect(lab.Split{"v1": 70, "v2": 30})
	app.Promote()
	app.AwaitHealthy()
	app.NS.AwaitPods("v1", 0)
	app.NS.Reap()
	app.Expect(lab.All("v2"))
}

func (w way) goBack(t *testing.T, app *lab.App) {
	own := app.NS.AwaitPods("v2", 3)
	// While Argo pins a Service or a subset to a hash, Kubernetes and Istio send nothing to a Deployment either.
	app.Patch("spec: {strategy: {canary: {stableService: null, canaryService: null, trafficRouting: {istio: null}}}}")
	app.NS.Apply(deployment("v2", 3))
	all := app.NS.AwaitPods("v2", 6)
	awaitEven(t, app, all)

	app.Patch("spec: {replicas: 0}")
	app.NS.AwaitPods("v2", 3)
	awaitEven(t, app, without(all, own))
	app.NS.Reap()

	app.NS.Kubectl("delete", "rollout", "app")
	for _, replica := range app.NS.Replicas {
		lab.Until(
			t,
			"the Rollout to be forgotten",
			func() bool { return !strings.Contains(replica.Get(t, "/v1/rollouts"), `"`+app.NS.Name+`"`) },
		)
	}
	awaitEven(t, app, without(all, own))
}

// slowNewPods keeps the version's future pods from getting ready, until the function is called.
func slowNewPods(ns *lab.Namespace, version string) (ready func()) {
	for _, pod := range ns.Pods(version) {
		pod.Behave(lab.Behaviour{})
	}
	ns.Behave(version, lab.Behaviour{Unready: true})
	return func() { ns.Behave(version, lab.Behaviour{}) }
}

func without(pods, others []*lab.Pod) []*lab.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p *lab.Pod) bool { return slices.Contains(others, p) })
}

func awaitEven(t *testing.T, app *lab.App, pods []*lab.Pod) {
	t.Helper()
	lab.Await(t, "an even spread", func() error { return checkEven(app, pods) })
}

// checkEven fails unless these pods, and no others, share the requests equally.
func checkEven(app *lab.App, pods []*lab.Pod) error {
	const requests = 300
	answers := map[string]int{}
	for range requests {
		resp, err := app.Do()
		if err != nil {
			return err
		}
		answers[resp.Pod]++
	}
	for _, pod := range pods {
		if n := answers[pod.Name]; len(answers) != len(pods) || n == 0 || !lab.Plausible(n, requests, 1/float64(len(pods))) {
			return fmt.Errorf("want an even spread over %v, got %v", pods, answers)
		}
	}
	return nil
}

// watchForALonePod fails the test if one pod ever answers many requests in a row.
func watchForALonePod(t *testing.T, app *lab.App) {
	// No pod should get over half, so chance would need some 2^40 requests.
	const longest = 40
	var stopped atomic.Bool
	var watcher sync.WaitGroup
	watcher.Go(func() {
		last, run := "", 0
		for !stopped.Load() && run < longest {
			resp, _ := app.Do() // The load reports failures.
			if resp.Pod != last {
				last, run = resp.Pod, 0
			}
			run++
			time.Sleep(10 * time.Millisecond) // the pace of the load
		}
		if run == longest {
			t.Errorf("pod %q answered %d requests in a row", last, run)
		}
	})
	t.Cleanup(func() {
		stopped.Store(true)
		watcher.Wait()
	})
}
