package e2e

import (
	"fmt"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestScenarioEveryKindOfStepWithNoServices(t *testing.T) {
	t.Parallel()
	const noHeader = "{setHeaderRoute: {name: header}}"
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Steps: []string{
		lab.ScaleOne, lab.Header, lab.Mirror, lab.Pause, noHeader, lab.Weight(25), lab.Pause, lab.Weight(75), lab.Pause,
	}})
	app.Canary().Load()
	app.SetImage("v2")
	app.AwaitPause(3)
	app.Canary().Expect(lab.All("v2"))
	app.Path("/copied").Expect(lab.All("v1"))
	lab.Until(t, "a copy of each request", func() bool { return receivedAt(app.NS.Received("v2"), "/copied") == 100 })
	app.Promote()
	app.AwaitPause(6)
	app.Canary().Expect(lab.Split{"v1": 75, "v2": 25})
	app.Promote()
	app.AwaitPause(8)
	app.Expect(lab.Split{"v1": 25, "v2": 75})
	app.Promote()
	app.AwaitHealthy()
	endsOn(app, "v2", "v1")
}

func TestScenarioWorkloadRef(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	deployment := func(version string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {replicas: 0, selector: {matchLabels: {app: app}}, template: ` +
			lab.Template(
				"app",
				version,
			) + `}}`
	}
	ns.Apply(deployment("v1"))
	app := underLoad(ns, lab.Rollout{
		Spec:  "{template: null, selector: null, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: app}}",
		Steps: []string{lab.Weight(30), lab.Header, lab.Pause},
	})
	ns.Apply(deployment("v2"))
	app.AwaitPause(2)
	app.Expect(lab.Split{"v1": 70, "v2": 30})
	app.Canary().Expect(lab.All("v2"))
	app.Promote()
	app.AwaitHealthy()
	endsOn(app, "v2", "v1")
}

func TestScenarioPingPong(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Apply(lab.Service("ping", "app"), lab.Service("pong", "app"))
	app := underLoad(
		ns,
		lab.Rollout{Canary: "pingPong: {pingService: ping, pongService: pong}", Steps: []string{lab.Weight(30), lab.Pause}},
	)
	// Twice, so that each Service has its turn as the canary's.
	for i := 1; i <= 2; i++ {
		stable, canary := fmt.Sprint("v", i), fmt.Sprint("v", i+1)
		app.SetImage(canary)
		app.AwaitPause(1)
		app.Expect(lab.Split{stable: 70, canary: 30})
		app.Promote()
		app.AwaitHealthy()
		endsOn(app, canary, stable)
	}
}

// applyBlueGreen applies a Rollout with the Services active and preview. fields are further ones of its strategy.
func applyBlueGreen(ns *lab.Namespace, config, fields string) {
	ns.Apply(
		lab.Service("active", "app"),
		lab.Service("preview", "app"),
		lab.Merge(lab.Rollout{Namespace: ns.Name}.YAML(), `
metadata: {annotations: {rollout-xds/config: "`+config+`"}}
spec:
  strategy:
    canary: null
    blueGreen: {activeService: active, previewService: preview, `+fields+`}`),
	)
}

func TestScenarioBlueGreenWithAPreviewHost(t *testing.T) {
	t.Parallel()
	ns := shared(t).Mesh(t)
	applyBlueGreen(ns, "{}", "autoPromotionEnabled: false, scaleDownDelaySeconds: 1")
	app, preview := ns.App("app", "active."+ns.Name), ns.Client("preview."+ns.Name)
	app.AwaitHealthy()
	app.Await(lab.All("v1"))
	preview.Await(lab.All("v1"))
	app.Load()
	preview.Load()

	app.SetImage("v2")
	app.AwaitPause(0)
	preview.Await(lab.All("v2"))
	app.Expect(lab.All("v1"))

	app.Promote()
	app.AwaitHealthy()
	endsOn(app, "v2", "v1")
	preview.Expect(lab.All("v2"))
}

func TestScenarioCanaryWithNoTrafficRoutingIsSplitByPods(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	host := ns.Name + ".test"
	ns.Apply(lab.Merge(
		lab.Rollout{
			Namespace: ns.Name,
			Replicas:  4,
			Canary:    "trafficRouting: null",
			Steps:     []string{lab.Weight(25), lab.Pause},
		}.YAML(),
		`metadata: {annotations: {rollout-xds/config: '{"hosts": ["`+host+`"]}'}}`,
	))
	app := ns.App("app", host)
	app.AwaitHealthy()
	app.Await(lab.All("v1"))
	app.Load()

	app.SetImage("v2")
	app.AwaitPause(1)
	ns.AwaitPods("v1", 3)
	app.Await(lab.Split{"v1": 3, "v2": 1})
	app.Promote()
	app.AwaitHealthy()
	endsOn(app, "v2", "v1")
}

// pausedAtTwenty brings v2 to a fifth of the traffic, and to all requests with the header.
func pausedAtTwenty(ns *lab.Namespace, canary string) *lab.App {
	app := underLoad(
		ns,
		lab.Rollout{Canary: canary, Steps: []string{lab.Weight(20), lab.Header, lab.Pause, lab.Weight(60), lab.Pause}},
	)
	app.Canary().Load()
	app.SetImage("v2")
	app.AwaitPause(2)
	app.Expect(lab.Split{"v1": 80, "v2": 20})
	app.Canary().Expect(lab.All("v2"))
	return app
}

func TestScenarioPromoteFull(t *testing.T) {
	t.Parallel()
	app := pausedAtTwenty(shared(t).Namespace(t), "")
	app.PromoteFull()
	app.AwaitHealthy()
	endsOn(app, "v2", "v1")
}

func TestScenarioRetryAfterAnAbort(t *testing.T) {
	t.Parallel()
	app := pausedAtTwenty(shared(t).Namespace(t), "")
	app.Abort()
	app.AwaitAborted()
	endsOn(app, "v1", "v2")

	app.Retry()
	app.AwaitPause(2)
	app.Expect(lab.Split{"v1": 80, "v2": 20})
	app.Canary().Expect(lab.All("v2"))
	app.Promote()
	app.AwaitPause(4)
	app.Promote()
	app.AwaitHealthy()
	endsOn(app, "v2", "v1")
}

func TestScenarioFailedAnalysisAborts(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	fail := passingAnalysis(t, ns)
	app := pausedAtTwenty(ns, backgroundAnalysis)
	fail()
	app.AwaitAborted()
	endsOn(app, "v1", "v2")
}

func TestScenarioNewImageInMidRollout(t *testing.T) {
	t.Parallel()
	app := pausedAtTwenty(shared(t).Namespace(t), "")
	app.Promote()
	app.AwaitPause(4)

	app.SetImage("v3")
	app.AwaitPause(2)
	app.Expect(lab.Split{"v1": 80, "v3": 20})
	app.Canary().Expect(lab.All("v3"))
	app.Promote()
	app.AwaitPause(4)
	app.Promote()
	app.AwaitHealthy()
	endsOn(app, "v3", "v1", "v2")
}
