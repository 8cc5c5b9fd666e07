package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	broken    = "broken"
	perSecond = 100
	// aborted is the status once the plugin has aborted, and Argo has acted on that.
	aborted = "status: {abort: true, phase: Degraded}"
)

// releaseBroken goes from yellow to a version that answers 500, until the guard fails it.
func (d *demo) releaseBroken() {
	d.pods[broken] = lab.StartBackend(d.t, broken)
	d.pods[broken].Behave(lab.Behaviour{Status: http.StatusInternalServerError})
	index, weight := d.firstWeight()
	fmt.Fprintf(d.out, "\nNow a version that answers only 500 goes straight to %d%% of %d requests a second.\n",
		weight, perSecond)
	fmt.Fprint(d.out, "The verdict is the server's. In a cluster the plugin aborts on it; here the demo does.\n\n")

	stream := d.client.Stream(perSecond)
	start := time.Now()
	d.set("yellow", broken, index, weight)
	verdict := d.awaitFail()
	d.set("yellow", broken, 0, 0, aborted)
	took := time.Since(start)
	counts := stream.Stop()

	const line = "%-26s %v\n"
	fmt.Fprintf(d.out, line, "Verdict", fmt.Sprint(verdict.Result, ": ", verdict.Evidence))
	fmt.Fprintf(d.out, line, "Aborted after", fmt.Sprintf("%.1f s", took.Seconds()))
	fmt.Fprintf(d.out, line, "Requests sent", counts.Total())
	fmt.Fprintf(d.out, line, "Reached the broken pod", len(d.pods[broken].Received()))
	// The server stops counting at the abort, when Envoy has yet to report its last tries.
	fmt.Fprintf(d.out, line, "Rescued by stable", fmt.Sprint(verdict.Rescued, " by the time of the verdict"))
	fmt.Fprintf(d.out, line, "Failed for clients", counts.Failed)
	fmt.Fprintln(d.out)
	if counts.Failed > 0 {
		d.t.Errorf("requests failed: %v", counts.Failures)
	}
}

func (d *demo) awaitFail() guard.Verdict {
	var verdict *guard.Verdict
	lab.Await(d.t, "the guard to fail the broken version", func() error {
		var report admin.Report
		d.files.Replica.JSON(d.t, "/v1/rollouts/"+id, &report)
		verdict = report.Rollouts[0].Verdict
		if verdict == nil {
			return errors.New("there is no verdict")
		}
		if verdict.Result != guard.Fail {
			return fmt.Errorf("the verdict is %s: %s", verdict.Result, verdict.Evidence)
		}
		return nil
	})
	return *verdict
}
