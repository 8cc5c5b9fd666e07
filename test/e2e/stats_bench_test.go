package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// Each Rollout has one host and one revision, which has answered a request.
func BenchmarkSeriesOf1000Rollouts(b *testing.B) {
	const rollouts = 1000
	for _, flag := range []string{"--trim-stats=false", "--trim-stats"} {
		b.Run(flag, func(b *testing.B) {
			backend := lab.StartBackend(b, "v1")
			var manifests []string
			for i := range rollouts {
				name := fmt.Sprint("app", i)
				rollout := lab.Rollout{Name: name, Status: "{stableRS: a, currentPodHash: a}"}
				pod := lab.Merge(backend.Pod("default", name, "a"), "metadata: {name: "+name+"}")
				manifests = append(manifests, rollout.YAML(), pod)
			}
			f := lab.StartFiles(b, lab.FilesOptions{
				Files: map[string]string{"apps.yaml": strings.Join(manifests, "\n---\n")},
				Envoy: lab.EnvoyOptions{BootstrapArgs: []string{flag}},
			})
			client := f.Client("")
			for i := range rollouts {
				client.Host(fmt.Sprintf("app%d.default.test", i)).AwaitStatus(http.StatusOK)
			}
			rig := trafficRig{Files: f, t: b}
			b.ReportMetric(float64(rig.allocated())/(1<<20), "MiB/heap")
			scrape := f.Envoy.Get(b, "/stats/prometheus")
			b.ReportMetric(float64(strings.Count(scrape, "\nenvoy_")), "series")
			b.ReportMetric(float64(len(scrape))/(1<<20), "MiB/scrape")
		})
	}
}
