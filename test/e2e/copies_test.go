package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/internal/telemetry"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	// maxCopies is what the manual says that one proxy has under way to one cluster.
	maxCopies = 128
	mirrorAll = `{setMirrorRoute: {name: mirror, match: [{path: {prefix: /}}]}}`
)

// copiesRig is a Rollout at a mirror step. The canary gets a copy of each request, and nothing else.
type copiesRig struct{ *rescueRig }

// copiesPath is an Envoy, and the name of the pods' port, which chooses the protocol.
type copiesPath struct{ tool, port string }

// copiesRigs are the ways in which Envoy counts and holds copies.
var copiesRigs = map[string]copiesPath{
	"HTTP1":        {"envoy", "http"},
	"HTTP2":        {"envoy", "h2c"},
	"HTTP1 oldest": {"envoy-oldest", "http"},
	"HTTP2 oldest": {"envoy-oldest", "h2c"},
}

func startCopies(t *testing.T, path copiesPath, config string) copiesRig {
	t.Helper()
	r := copiesRig{&rescueRig{t: t, stable: lab.StartBackend(t, "v1"), canary: lab.StartBackend(t, "v2")}}
	documents := []string{
		midUpdate(config, 0, mirrorAll), r.stable.Pod("default", "app", "v1"), r.canary.Pod("default", "app", "v2"),
	}
	r.Files = lab.StartFiles(t, lab.FilesOptions{
		Envoy: lab.EnvoyOptions{Tool: path.tool},
		Files: map[string]string{"app.yaml": withPortName(path.port, documents...)},
	})
	r.client = r.Client(rescueHost)
	lab.Until(t, "the first copy", func() bool {
		resp, _ := r.client.Do()
		return resp.Version == "v1" && len(r.canary.Received()) > 0
	})
	return r
}

// withPortName joins manifests, and renames their port http.
func withPortName(name string, documents ...string) string {
	return strings.ReplaceAll(strings.Join(documents, "\n---\n"), "name: http", "name: "+name)
}

// canaryStat sums a statistic over the canary's clusters.
func (r copiesRig) canaryStat(name string) (sum int) {
	for line := range strings.Lines(r.Envoy.Get(r.t, "/stats?filter=/v2/[^.]*[.]"+name+"$")) {
		_, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		n, _ := strconv.Atoi(value)
		sum += n
	}
	return sum
}

func (r copiesRig) analysis() (a telemetry.Analysis) {
	r.Replica.JSON(r.t, "/v1/rollouts/default/app/analysis?window=300s", &a)
	return a
}

func (r copiesRig) awaitAnalysis(what string, wanted func(telemetry.Analysis) bool) (a telemetry.Analysis) {
	r.t.Helper()
	lab.Await(r.t, what, func() error {
		if a = r.analysis(); !wanted(a) {
			return fmt.Errorf("%+v", a)
		}
		return nil
	})
	return a
}

// upload returns the version that answered, or else what went wrong.
func (r copiesRig) upload(size int) string {
	body := bytes.NewReader(make([]byte, size))
	req, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, "http://"+r.Envoy.Addr, body)
	if err != nil {
		return err.Error()
	}
	req.Host = rescueHost
	return versionOrFailure(req)
}

// A copy's time is up after 30 s, so all rigs wait together.
func TestAHungCanaryHoldsFewCopiesAndNotForLong(t *testing.T) {
	t.Parallel()
	uploads := map[string]chan string{}
	rigs := map[string]copiesRig{}
	var loads []*lab.Load
	for name, c := range copiesRigs {
		r := startCopies(t, c, "{}")
		rigs[name] = r
		lab.Until(t, "the first copies to end", func() bool { return r.canaryStat("upstream_rq_active") == 0 })
		r.canary.Behave(hanging)

		// This one fits the proxy's buffer, and ends while its copy is still held.
		expectAnswerOf(t, name+": a small upload", "v1", r.upload(1000_000))
		if n := r.canaryStat("upstream_rq_active"); n != 1 {
			t.Fatalf("%s: the small upload has ended with %d copies under way, want its own", name, n)
		}
		before := r.canaryStat("upstream_rq_total")
		result := make(chan string, 1)
		uploads[name] = result
		go func() { result <- r.upload(32 << 20) }()
		lab.Until(t, "the large upload's copy", func() bool { return r.canaryStat("upstream_rq_total") > before })

		loads = append(loads, r.client.Load())
		if err := r.client.Sample(3 * maxCopies).Check(lab.All("v1")); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		held := r.canaryStat("upstream_rq_active")
		connections := r.canaryStat("upstream_cx_active")
		// Envoy connects before it finds the limit reached, and keeps those few connections for later copies.
		if held > maxCopies || connections > 3*maxCopies/2 {
			t.Errorf("%s: %d copies are under way, on %d connections", name, held, connections)
		}
	}
	for _, r := range rigs {
		r.awaitAnalysis("the hangs", func(a telemetry.Analysis) bool { return a.Canary.Hangs >= maxCopies/2 })
	}
	for _, load := range loads {
		load.Stop()
	}
	for name, r := range rigs {
		lab.Until(t, name+": the copies to be cut", func() bool { return r.canaryStat("upstream_rq_active") == 0 })
		expectAnswerOf(t, name+": a large upload", "v1", <-uploads[name])
	}
}

func TestDroppedCopiesDoNotCountAgainstTheCanary(t *testing.T) {
	t.Parallel()
	for name, c := range copiesRigs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const limit = 10
			r := startCopies(t, c, fmt.Sprintf("{guard: {warmup: 0s}, backend: {maxRequests: %d}}", limit))
			// The canary fails nothing, but is so slow that most copies find no room.
			r.canary.Behave(lab.Behaviour{Delay: time.Second})
			load := r.client.LoadAt(limit/2, 10*time.Millisecond)
			lab.Until(t, "many dropped copies", func() bool {
				copied := len(r.canary.Received())
				return copied > 2*limit && load.Counts().Total() > 5*copied
			})
			load.Stop()
			r.awaitAnalysis("the copies", func(a telemetry.Analysis) bool { return a.Canary.Requests > 0 })
			hangRig{Files: r.Files, t: t}.awaitReports(3)
			copied := len(r.canary.Received())
			if got := r.analysis().Canary; got.Errors > 0 || int(got.Requests) > copied {
				t.Errorf("the canary got %d copies, and the analysis has %+v", copied, got)
			}
			got := verdictOf(t, "default/app", r.Replica).Canary.Copies
			if got.Tries == 0 || int(got.Tries) > copied || got.Errors > 0 {
				t.Errorf("the canary got %d copies, and the guard has %+v", copied, got)
			}
		})
	}
}

func TestTheGuardFailsACanaryThatHangsOnCopies(t *testing.T) {
	t.Parallel()
	r := startCopies(t, copiesRigs["HTTP1"], "{guard: {warmup: 0s}}")
	r.client.Sample(100)
	r.canary.Behave(hanging)
	r.client.Load()
	a := r.awaitAnalysis("a verdict", func(a telemetry.Analysis) bool { return a.Verdict == guard.Fail })
	if !regexp.MustCompile(`^canary (was slow to answer|hung on) \d+ of \d+ mirrored`).MatchString(a.Evidence) {
		t.Errorf("the guard blames something else: %s", a.Evidence)
	}
}
