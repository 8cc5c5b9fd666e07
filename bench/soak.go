package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// soakCase churns all that a server keeps state for: steps, pods, revisions, Rollouts with their hosts,
// and proxies, which report load. No name is ever used twice.
func (b *bench) soakCase() {
	const readings = 60
	w := b.world("soak", b.Size.Rollouts)
	r := b.ourRig(w, b.Size.Proxies, func(o *FleetOptions) { o.LoadReports = true })
	gauges := []figure{{"resident memory", 0, "MiB"}, {"goroutines", 0, ""}, {"metric series", 0, ""}}
	history := make([][]float64, len(gauges))
	start := time.Now()
	updates := 0
	tick := time.Tick(200 * time.Millisecond)
	for reading := 1; reading <= readings; reading++ {
		for ; time.Since(start) < b.Soak*time.Duration(reading)/readings; updates++ {
			<-tick
			if updates%100 == 99 {
				r.fleet.disconnect()
				r.fleet.connect(true)
			}
			w.update(updates)
		}
		goroutines, series := scrape(b.t, r.replica)
		for i, value := range []float64{memory(b.t, r.server, resident), goroutines, series} {
			history[i] = append(history[i], value)
			gauges[i].Value = value
		}
		b.progress("soak: %d updates, %v", updates, gauges)
	}

	// The first quarter is left out: caches fill, and series outlive their revisions for a while.
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for i, g := range gauges {
		early := median(history[i][readings/4 : readings/2])
		late := median(history[i][readings*3/4:])
		b.record("soak", b.Size, g.Name,
			figure{"second quarter", early, g.Unit},
			figure{"last quarter", late, g.Unit},
			figure{"updates", float64(updates), ""})
		b.atMost(fmt.Sprintf("%s late in a soak of %v against early", g.Name, b.Soak), late/early, 1.1, "x")
	}
	r.stop()
}

// update takes one busy Rollout through to its next revision, or now and then replaces it.
func (w *world) update(n int) {
	i := n % len(w.busy())
	a := w.apps[i]
	if n%7 == 0 {
		rollouts := w.cluster.Dynamic.Resource(lab.Rollouts).Namespace(w.namespace)
		check(w.t, rollouts.Delete(context.Background(), a.name, metav1.DeleteOptions{}))
		a.deleteRevision(a.stable)
		a.deleteRevision(a.canary)
		a = w.newApp(fmt.Sprint("new-", n))
		a.stable = a.newRevision(false)
		w.apps[i] = a
	} else {
		a.deletePod(a.addPod(a.canary, nil))
		a.setWeight(50)
		a.setWeight(100)
		a.deleteRevision(a.promote())
	}
	a.canary = a.newRevision(false)
	a.setWeight(10)
}

func scrape(t lab.T, r *lab.Replica) (goroutines, series float64) {
	for line := range strings.Lines(r.Get(t, "/metrics")) {
		if !strings.HasPrefix(line, "#") {
			series++
			_, _ = fmt.Sscanf(line, "go_goroutines %g", &goroutines) // It fits one line.
		}
	}
	return goroutines, series
}
