package e2e

import (
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// scraped adds up, over the replicas, the series whose lines hold all the texts, and counts them.
func scraped(t *testing.T, replicas []*lab.Replica, texts ...string) (sum float64, series int) {
	t.Helper()
	for _, r := range replicas {
	lines:
		for line := range strings.Lines(r.Get(t, "/metrics")) {
			for _, text := range texts {
				if !strings.Contains(line, text) {
					continue lines
				}
			}
			if value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64); err == nil {
				sum, series = sum+value, series+1
			}
		}
	}
	return sum, series
}

// awaitRequests waits until the matching request counters are within a share of want.
func awaitRequests(t *testing.T, replicas []*lab.Replica, want int, within float64, labels ...string) {
	t.Helper()
	lab.Await(t, fmt.Sprint("the requests with ", labels), func() error {
		got, _ := scraped(t, replicas, append([]string{"rollout_xds_requests_total{"}, labels...)...)
		if math.Abs(got-float64(want)) > within*float64(want) {
			return fmt.Errorf("got %v, want %d", got, want)
		}
		return nil
	})
}

// The example's pods have no version label, and nothing but the image is edited for the release.
func TestMetricsByVersion(t *testing.T) {
	t.Parallel()
	l := lab.Start(
		t,
		lab.Options{
			Cluster:   lab.ClusterOptions{CRDs: []string{"istio"}},
			ServeArgs: []string{"--mesh-gateway", lab.DefaultGateway},
		},
	)
	ns := l.Namespace(t)
	ns.Kubectl("apply", "-f", filepath.Join(lab.Root(), "deploy/examples/istio-version-metrics"))
	app := ns.App("search", "search."+ns.Name)
	blue := app.AwaitHealthy().StableRS
	app.AwaitStatus(http.StatusOK)
	sent := map[string]int{"blue": len(ns.Envoys)}
	add := func(counts lab.Counts) {
		t.Helper()
		if counts.Failed > 0 {
			t.Fatalf("requests failed: %v", counts)
		}
		for version, n := range counts.Versions {
			sent[version] += n
		}
	}
	awaitInfo := func(hash, revision, role, version string) {
		t.Helper()
		line := fmt.Sprintf(
			`rollout_xds_revision_info{hash=%q,image_tag=%q,namespace=%q,revision=%q,role=%q,rollout="search",version=%[2]q}`,
			hash,
			version,
			ns.Name,
			revision,
			role,
		)
		lab.Until(t, line, func() bool { _, n := scraped(t, l.Replicas, line); return n == len(l.Replicas) })
	}

	load := app.LoadAt(1, 50*time.Millisecond)
	green := app.SetImage("green").CurrentPodHash
	for _, pause := range []struct {
		step  int
		share float64
	}{{1, 0.2}, {3, 0.6}} {
		app.AwaitPause(pause.step)
		awaitInfo(blue, "1", "stable", "blue")
		awaitInfo(green, "2", "canary", "green")
		lab.Until(t, "green's share", func() bool {
			sum, n := scraped(t, l.Replicas, "rollout_xds_split_ratio{", `version="green"`)
			return sum/float64(n) == pause.share
		})
		add(app.Sample(1000))
		// The reports must be in before the role changes.
		awaitRequests(t, l.Replicas, 0, 0, `role="stable"`, `version="green"`)
		lab.Until(t, "the canary's counts", func() bool {
			got, _ := scraped(t, l.Replicas, "rollout_xds_requests_total{", `revision="2"`, `role="canary"`, `version="green"`)
			return got >= float64(sent["green"])
		})
		app.Promote()
	}
	app.AwaitHealthy()
	awaitInfo(green, "2", "stable", "green")
	add(load.Stop())
	for version, n := range sent {
		awaitRequests(t, l.Replicas, n, 0.01, `result="success"`, `version="`+version+`"`)
	}

	// A dashboard that selects role="stable" now follows green.
	app.Sample(100)
	lab.Until(t, "green's requests as stable", func() bool {
		got, _ := scraped(t, l.Replicas, "rollout_xds_requests_total{", `role="stable"`, `version="green"`)
		return got >= 100
	})
	awaitRequests(t, l.Replicas, 0, 0, `result="error"`)

	// Argo would keep blue for 30 s more.
	ns.Kubectl("annotate", "replicaset", "search-"+blue, "--overwrite", "scale-down-deadline=2000-01-01T00:00:00Z")
	ns.AwaitPods("blue", 0)
	ns.Reap()
	lab.Until(t, "blue's series to go", func() bool { _, n := scraped(t, l.Replicas, `version="blue"`); return n == 0 })
}

// Envoy by itself would discard what a cluster serves before its next load period.
func TestRequestsAreCountedFromTheFirst(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		f := lab.StartFiles(t, lab.FilesOptions{Envoy: envoy})
		replicas := []*lab.Replica{f.Replica}
		serve := func(name string, backend *lab.Backend) lab.Client {
			f.Write(
				name+".yaml",
				lab.Rollout{Name: name, Status: "{stableRS: a, currentPodHash: a}"}.YAML(),
				backend.Pod("default", name, "a"),
			)
			c := f.Client(name + ".default.test")
			c.AwaitStatus(http.StatusOK)
			return c
		}
		// The cluster comes with its pod, so on a busy machine a request may beat its name. One good round is enough.
		for round := range 5 {
			name, backend := fmt.Sprint("app-", round), lab.StartBackend(t, "v1")
			c, label := serve(name, backend), `rollout="`+name+`"`
			backend.Behave(lab.Behaviour{Status: http.StatusInternalServerError})
			lab.Until(t, "a later report", func() bool {
				c.Send()
				got, _ := scraped(t, replicas, "rollout_xds_requests_total{", label, `result="error"`)
				return got > 0
			})
			if got, _ := scraped(t, replicas, "rollout_xds_requests_total{", label, `result="success"`); got == 1 {
				return
			}
		}
		t.Error("a new cluster's first request was never counted")
	})
}

func TestWhatCountsAsAnError(t *testing.T) {
	t.Parallel()
	f := lab.StartFiles(t, lab.FilesOptions{})
	replicas, backend := []*lab.Replica{f.Replica}, lab.StartBackend(t, "v1")
	toGRPC := strings.NewReplacer("name: http", "name: grpc").Replace
	// In an update, a report comes each second.
	f.Write(
		"app.yaml",
		toGRPC(lab.Rollout{Status: "{stableRS: a, currentPodHash: b}"}.YAML()),
		toGRPC(backend.Pod("default", "app", "a")),
	)
	c := f.Client("app.default.test")
	c.AwaitStatus(http.StatusOK)
	count := func(result string) int {
		got, _ := scraped(t, replicas, "rollout_xds_requests_total{", `result="`+result+`"`)
		return int(got)
	}
	// A report with an error in it ends the warm-up: whatever came before it is in, or lost for good.
	backend.Behave(lab.Behaviour{Status: http.StatusInternalServerError})
	lab.Until(t, "a first report", func() bool { c.Send(); return count("error") > 0 })
	backend.Behave(lab.Behaviour{Status: http.StatusNotFound})
	successes := count("success") + 20
	c.Sample(10)
	backend.Behave(lab.Behaviour{GRPCStatus: int(codes.NotFound)})
	c.GRPC().Sample(10)
	awaitRequests(t, replicas, successes, 0, `result="success"`)

	failures := count("error")
	for _, how := range []lab.Behaviour{{Status: http.StatusServiceUnavailable}, {Drop: true}} {
		backend.Behave(how)
		c.Method(http.MethodPost).Sample(10) // A GET would be retried after a reset.
		failures += 10
		awaitRequests(t, replicas, failures, 0, `result="error"`)
	}
	backend.Behave(lab.Behaviour{GRPCStatus: int(codes.Internal)})
	c.GRPC().Sample(10)
	failures += 10
	awaitRequests(t, replicas, failures, 0, `result="error"`)
	// A refused connection may be tried again, and each try counts.
	backend.Close()
	c.Sample(10)
	lab.Until(t, "refused connections", func() bool { return count("error") >= failures+10 })
	awaitRequests(t, replicas, successes, 0, `result="success"`)
}
