package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// guardAnalysis installs the shipped template, and returns an analysis that uses it.
func guardAnalysis(ns *lab.Namespace) string {
	ns.Kubectl("create", "secret", "generic", "rollout-xds-analysis", "--from-literal=token=unused")
	ns.Kubectl("apply", "-f", monitoringFile("analysis-guard.yaml"))
	return fmt.Sprintf(`{templates: [{templateName: rollout-xds-guard}], args: [{name: server, value: %q}, `+
		`{name: namespace, value: %q}, {name: rollout, value: app}]}`, ns.Replicas[0].URL, ns.Name)
}

func measurements(ns *lab.Namespace) string {
	return ns.Kubectl("get", "analysisruns", "-o", "jsonpath={.items[*].status.metricResults[*].measurements[*].value}")
}

// The canary is slow for its first 20 s, and a replica dies on the way.
func TestAHealthyReleaseGoesThroughByItself(t *testing.T) {
	t.Parallel()
	grace := []string{"--grace=2s"}
	l := lab.Start(t, lab.Options{Peers: true, Failover: true, ServeArgs: grace, PluginArgs: grace})
	ns := l.Namespace(t)
	analysis := "{analysis: " + guardAnalysis(ns) + "}"
	app := ns.Deploy(lab.Rollout{
		Config: "{guard: {}, rescue: {}}",
		Steps:  []string{lab.Weight(5), analysis, lab.Weight(25), analysis, lab.Weight(50), analysis},
	})
	ns.Behave("v2", lab.Behaviour{Delay: 1200 * time.Millisecond})
	app.SetImage("v2")

	const waiting = "waiting for traffic"
	lab.Until(t, "two measurements", func() bool { return strings.Count(measurements(ns), waiting) >= 2 })
	l.Replicas[0].AwaitStatus(t, app.ID(), "step 1/6", "undecided: "+waiting)

	stream := app.Stream(250)
	time.AfterFunc(20*time.Second, func() { ns.Behave("v2", lab.Behaviour{}) })
	app.AwaitRollout("to reach 25%", func(s lab.Status) bool { return s.CurrentStepIndex >= 3 || s.Abort })
	l.Replicas[1].Kill()
	app.AwaitRollout("to end", func(s lab.Status) bool { return s.StableRS == s.CurrentPodHash || s.Abort })
	phases := ns.Kubectl("get", "analysisruns", "-o", "jsonpath={.items[*].status.phase}")
	if counts := stream.Stop(); counts.Failed > 0 || strings.Count(phases, "Successful") != 3 || app.Status().Abort {
		t.Errorf("clients got %v, and the analyses are %s: %s", counts, phases, measurements(ns))
	}
}

func TestBlueGreenActsOnTheVerdictThroughTheTemplate(t *testing.T) {
	t.Parallel()
	ns := shared(t).Mesh(t)
	applyBlueGreen(ns, "{guard: {reportOnly: true}}", "prePromotionAnalysis: "+guardAnalysis(ns))
	app := ns.App("app", "active."+ns.Name)
	app.AwaitHealthy()
	app.Await(lab.All("v1"))
	app.Load()
	// One proxy, as this lab's replicas do not ask each other. Its reports go to the replica that Argo asks.
	ns.Client("preview." + ns.Name).Via(ns.Envoys[0]).Stream(100)

	ns.Behave("v2", answers500)
	app.SetImage("v2")
	app.AwaitAborted()
	awaitVerdict(t, app, "the fail", func(v guard.Verdict) bool { return v.Result == guard.Fail })

	app.SetImage("v3")
	app.AwaitHealthy()
	app.Await(lab.All("v3"))
	if all := measurements(ns); !strings.Contains(all, `"verdict":"fail"`) || !strings.Contains(all, `"verdict":"pass"`) {
		t.Errorf("the measurements are %s", all)
	}
}
