package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// These tests check what is left to read after an incident: the log and the metrics.

const (
	recordedHost   = "app.default.test"
	recordedWeight = `{stableRS: a, currentPodHash: b, currentStepIndex: %d,
  canary: {weights: {stable: {podTemplateHash: a, weight: %d}, canary: {podTemplateHash: b, weight: %d}}}}`
)

func rolloutAt(step, weight int) string {
	return lab.Rollout{
		Steps:  []string{lab.Weight(20), lab.Weight(37), lab.Header, lab.Pause},
		Status: fmt.Sprintf(recordedWeight, step, 100-weight, weight),
	}.YAML()
}

func startAtTwenty(t *testing.T) *lab.Files {
	t.Helper()
	return lab.StartFiles(t, lab.FilesOptions{Files: map[string]string{
		"app.yaml": rolloutAt(0, 20),
		"v1.yaml":  lab.StartBackend(t, "v1").Pod("default", "app", "a"),
		"v2.yaml":  lab.StartBackend(t, "v2").Pod("default", "app", "b"),
	}})
}

func moveTo(t *testing.T, f *lab.Files, step, weight int) {
	t.Helper()
	f.Write("app.yaml", rolloutAt(step, weight))
	lab.Until(t, fmt.Sprint("weight ", weight), func() bool { return f.Envoy.Percent(t, recordedHost, "b") == weight })
}

// logLines counts the lines at info level that hold the texts after their time.
func logLines(r *lab.Replica, texts ...string) (n int) {
	for line := range strings.Lines(r.Log()) {
		head, rest, _ := strings.Cut(line, `"msg":`)
		if strings.Contains(head, `"level":"info"`) && holdsAll(rest, texts) {
			n++
		}
	}
	return n
}

func awaitLogLine(t *testing.T, r *lab.Replica, texts ...string) {
	t.Helper()
	lab.Until(t, fmt.Sprintf("a log line with %q", texts), func() bool { return logLines(r, texts...) > 0 })
}

func TestTheLogTellsOfTrafficAndProxies(t *testing.T) {
	t.Parallel()
	f := startAtTwenty(t)
	awaitLogLine(t, f.Replica, "proxy connected", f.Envoy.ID, lab.DefaultGateway)

	moveTo(t, f, 1, 37)
	awaitLogLine(t, f.Replica, "traffic changed", "default/app", "63", "37")
	changes := logLines(f.Replica, "traffic changed")

	// A new pod changes neither the split nor a route.
	f.Write("v3.yaml", lab.StartBackend(t, "v3").Pod("default", "app", "a"))
	lab.Until(t, "the new pod to answer", func() bool { return f.Client(recordedHost).Send().Version == "v3" })
	f.Write("app.yaml", rolloutAt(2, 37))
	f.Client(recordedHost).Canary().Await(lab.All("v2"))
	awaitLogLine(t, f.Replica, "traffic changed", "default/app", "header")
	if n := logLines(f.Replica, "traffic changed") - changes; n != 1 {
		t.Errorf("a new pod and a header route made %d lines, want 1", n)
	}

	f.Envoy.Stop()
	awaitLogLine(t, f.Replica, "proxy disconnected", f.Envoy.ID)
}

// Each of the two waits lasts 30 s, so they run side by side.
func TestASilentOrRejectingProxyIsNoFastAcknowledgement(t *testing.T) {
	t.Parallel()
	const histogram = "rollout_xds_event_to_ack_seconds"
	rigs := map[string]*lab.Files{}
	for name, spoil := range map[string]func(*lab.FakeProxy){
		"silent":    (*lab.FakeProxy).Hold,
		"rejecting": func(p *lab.FakeProxy) { p.Reject("not to my taste") },
	} {
		f := startAtTwenty(t)
		proxy := f.Replica.StartFakeProxy(t, lab.DefaultGateway, name)
		lab.Until(t, "the first table", func() bool { return proxy.Tables() > 0 })
		f.Replica.AwaitServed(t, "default/app", "")
		spoil(proxy)
		moveTo(t, f, 1, 37)
		rigs[name] = f
	}
	for name, f := range rigs {
		replicas := []*lab.Replica{f.Replica}
		lab.Until(t, "a sample", func() bool {
			samples, _ := scraped(t, replicas, histogram+"_count")
			return samples > 0
		})
		// By now the proxy is known not to answer, which is no reason to leave it out.
		moveTo(t, f, 1, 50)
		f.Replica.AwaitStatus(t, "", "Proxies: 1 of 2 up to date")
		if fast, series := scraped(t, replicas, histogram+"_bucket", `le="10"`); fast != 0 || series != 1 {
			t.Errorf("with a %s proxy, %d series have %v samples within 10 s", name, series, fast)
		}
	}
}
