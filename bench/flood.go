package main

import (
	"fmt"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// floodReportSizes are that at which Envoy sends a report, and the most that serve takes.
var floodReportSizes = []int{32 << 10, 256 << 10}

const mostFloods = 5

// floodRig is a rig one of whose Rollouts is guarded and in mid-update. Another takes the steps, as each
// step starts a new trial, for which the flood's entries would not count.
type floodRig struct {
	*rig
	guarded *app
	options FloodOptions
}

func (b *bench) floodCase() {
	s := size{max(b.Size.Rollouts, 2), b.Size.Proxies}
	w := b.world("size", s.Rollouts)
	guarded := w.apps[1]
	guarded.patch(rolloutKind, guarded.name, trafficRouting(pluginConfig(`"guard": {}`)))
	for _, reportBytes := range floodReportSizes {
		r := &floodRig{rig: b.ourRig(w, s.Proxies), guarded: guarded}
		state := r.state()
		r.options = FloodOptions{
			Server:      r.replica.XDS,
			Proxies:     s.Proxies,
			ReportBytes: reportBytes,
			Trial:       state.Guard.Trial.ID,
			Clusters:    state.Served[0].Clusters,
		}
		b.measureFlood(s, r)
		r.stop()
	}
	guarded.patch(rolloutKind, guarded.name, trafficRouting(pluginConfig(`"guard": null`)))
}

func (b *bench) measureFlood(s size, r *floodRig) {
	subject := fmt.Sprintf("reports of %d KiB", r.options.ReportBytes>>10)
	b.progress("flood: %v, %s", s, subject)
	r.timeSteps(b.Samples)
	without := b.peakMemory(r.rig).Value

	// If the server kept something of each entry, the second half of the flood would raise the peak.
	var peaks [2]float64
	var perSecond, cores float64
	r.during(func() {
		tries := r.tries()
		cpu := cpuTime(r.server)
		start := time.Now()
		for i := range peaks {
			time.Sleep(2 * b.Duration)
			peaks[i] = b.peakMemory(r.rig).Value
		}
		cores = float64(cpuTime(r.server)-cpu) / float64(time.Since(start))
		perSecond = float64(r.tries()-tries) / time.Since(start).Seconds()
	})

	var calm, flooded samples
	for range min(b.Samples, mostFloods) {
		calm = append(calm, r.timeSteps(b.Samples)...)
		r.during(func() { flooded = append(flooded, r.timeSteps(b.Samples)...) })
	}
	b.record("flood", s, "without "+subject, calm.figures()...)
	b.record("flood", s, "with "+subject, flooded.figures()...)
	b.record("flood memory", s, subject,
		figure{"ended tries a second", perSecond, ""},
		figure{"CPU", cores, "cores"},
		figure{"peak without", without, "MiB"},
		figure{"peak halfway", peaks[0], "MiB"},
		figure{"peak at the end", peaks[1], "MiB"})
	b.atMost("a step in a flood of "+subject+" against one without", flooded.over(calm), 1.2, "x")
	b.atMost("peak memory as a flood of "+subject+" lasts twice as long", peaks[1]/peaks[0], 1.1, "x")
}

// during runs do while the server counts the tries of a flood.
func (r *floodRig) during(do func()) {
	before := r.tries()
	flood := startRole(r.t, role{Flood: &r.options}, "flood", nil)
	// A new stream's first report is read at once, so this waits for about as many tries as all of those have.
	const entryBytes = 400
	first := uint64(r.options.Proxies * r.options.ReportBytes / entryBytes)
	lab.Until(r.t, "the flood to be counted", func() bool { return !flood.Running() || r.tries() > before+first })
	awaitBackPressure(r.t, flood)
	do()
	if !flood.Running() {
		r.t.Fatalf("the flood has ended: %s", flood.Log())
	}
	flood.Kill()
	idle(r.server)
}

// awaitBackPressure waits until the flood has filled its buffers. Until then it takes every core from the steps.
func awaitBackPressure(t lab.T, flood *lab.Process) {
	const window = 200 * time.Millisecond
	lab.Until(t, "the server to hold the flood back", func() bool {
		before := cpuTime(flood)
		time.Sleep(window)
		return cpuTime(flood)-before < window/5 && !runnable(flood)
	})
}

// timeSteps does not wait for the server to be idle, which it never is in a flood.
func (r *floodRig) timeSteps(n int) (took samples) {
	for range n {
		took = append(took, r.timeStep())
		settle(r.fleet.Process)
	}
	return took
}

func (r *floodRig) state() admin.Rollout {
	var report admin.Report
	r.replica.JSON(r.t, "/v1/rollouts/"+r.guarded.namespace+"/"+r.guarded.name, &report)
	if len(report.Rollouts) != 1 || report.Rollouts[0].Verdict == nil {
		r.t.Fatalf("%s has no verdict: %+v", r.guarded.name, report)
	}
	return report.Rollouts[0]
}

// tries counts those that have ended.
func (r *floodRig) tries() uint64 {
	verdict := r.state().Verdict
	return verdict.Canary.Tries + verdict.Stable.Tries
}
