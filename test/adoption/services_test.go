//go:build system

package adoption

import (
	"net/http"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func serving(app *lab.App, r lab.Rollout) {
	app.NS.Apply(lab.Service("app", "app"), lab.Service("stable", "app"), lab.Service("canary", "app"), routed(app, r))
	app.AwaitHealthy()
	app.Await(lab.All("v1"))
	app.Load()
}

func TestARouteToAnExperimentsServiceReachesItsPods(t *testing.T) {
	t.Parallel()
	app := shop(t, `{match: [{headers: {x-canary: {exact: "yes"}}}], route: [{destination: {host: trial}}]}`, toApp)
	serving(
		app,
		lab.Rollout{
			Steps: []string{
				"{experiment: {duration: 10m, templates: [{name: trial, specRef: canary, service: {name: trial}}]}}",
			},
		},
	)
	app.SetImage("v2")
	app.Canary().Await(lab.All("v2"))
	app.Expect(lab.All("v1"))
}

func TestAnExperimentSharesByPodsWhereThereIsNoRouter(t *testing.T) {
	t.Parallel()
	app := shop(t, toApp)
	serving(app, lab.Rollout{
		Replicas: 4, Canary: noRouter,
		Steps: []string{"{experiment: {duration: 10m, templates: [{name: trial, specRef: canary, replicas: 2}]}}"},
	})
	app.SetImage("v2")
	app.Await(lab.Split{"v1": 4, "v2": 2})
}

func TestTheOnlyPodServesWhileItIsReplaced(t *testing.T) {
	for name, replace := range map[string]func(*lab.App, *lab.Pod){
		"restartAt": func(app *lab.App, _ *lab.Pod) { app.Restart() },
		"eviction":  func(app *lab.App, pod *lab.Pod) { app.NS.DeletePods(pod) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := shop(t, toApp)
			serving(app, lab.Rollout{Replicas: 1})
			old := app.NS.AwaitPods("v1", 1)
			ready := slowNewPods(app.NS, "v1")
			replace(app, old[0])
			for _, replica := range app.NS.Replicas {
				replica.AwaitStatus(t, app.ID(), "terminating and still serve")
			}
			app.AwaitServed()
			awaitEven(t, app, old)
			ready()
			awaitEven(t, app, app.NS.AwaitPods("v1", 1))
			app.NS.Reap()
			app.Expect(lab.All("v1"))
		})
	}
}

func TestTheOnlyPodOfADeploymentServesWhileItIsReplaced(t *testing.T) {
	t.Parallel()
	app := shop(t, toApp)
	app.NS.Apply(lab.Service("app", "app"), deployment("v1", 1))
	app.Await(lab.All("v1"))
	app.Load()
	old := app.NS.AwaitPods("v1", 1)
	ready := slowNewPods(app.NS, "v1")
	app.NS.DeletePods(old...)
	lab.Until(t, "the slice to say so", func() bool {
		return app.NS.Kubectl(
			"get",
			"endpointslices",
			"-o",
			"jsonpath={..endpoints[?(@.conditions.terminating==true)].targetRef.name}",
		) == old[0].Name
	})
	awaitEven(t, app, old)
	ready()
	awaitEven(t, app, app.NS.AwaitPods("v1", 1))
}

func TestDeletingAServiceInMidRolloutKeepsTheSplit(t *testing.T) {
	for _, service := range []string{"canary", "stable"} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			app := shop(t, "{route: [{destination: {host: stable}, weight: 50}, {destination: {host: canary}, weight: 50}]}")
			serving(app, lab.Rollout{Canary: bothServices, Steps: []string{lab.Weight(20), lab.Pause}})
			app.SetImage("v2")
			app.AwaitPause(1)
			app.NS.Kubectl("delete", "service", service)
			for _, replica := range app.NS.Replicas {
				replica.AwaitStatus(t, app.ID(), "DestinationNotFound")
			}
			app.Expect(lab.Split{"v1": 80, "v2": 20})
		})
	}
}

func TestANeighboursBrokenRouteHoldsNoStep(t *testing.T) {
	t.Parallel()
	app := shop(t, toApp)
	serving(app, lab.Rollout{Steps: []string{lab.Weight(20), lab.Pause}})
	neighbour := shop(t, "{route: [{destination: {host: app."+app.NS.Name+".svc.cluster.local, port: {number: 81}}}]}")
	neighbour.AwaitStatus(http.StatusInternalServerError)
	app.SetImage("v2")
	app.AwaitPause(1)
	app.Expect(lab.Split{"v1": 80, "v2": 20})
}
