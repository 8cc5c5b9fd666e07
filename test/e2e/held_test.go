package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// bufferingGateway has Envoy choose a request's route at its headers, and its pod only once the body is whole.
const bufferingGateway = `gateways: {default: {filters: [{name: buffer, typed_config: {
  "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer, max_request_bytes: 65536}}]}}`

// startBuffering is startScript on a bufferingGateway. It also returns the pod of v1.
func startBuffering(t *testing.T, envoy lab.EnvoyOptions, r lab.Rollout) (*script, *lab.Backend) {
	t.Helper()
	settings := lab.WriteFile(t, lab.TempDir(t), "settings.yaml", bufferingGateway)
	files := lab.StartFiles(t, lab.FilesOptions{
		Envoy: envoy,
		Serve: lab.ServeOptions{Args: []string{"--config", settings}},
	})
	s := &script{Client: files.Client(edgeHost), t: t, files: files, rollout: r, pods: map[string]string{}}
	v1 := s.addPod("v1")
	s.write(promotedTo("v1"))
	s.Await(lab.All("v1"))
	return s, v1
}

// holdUpload begins a POST, and returns once Envoy has chosen its route. finish ends the body, and
// gives the version that answered, or else what went wrong. No other request may be under way.
func (s *script) holdUpload(header http.Header) (finish func() string) {
	s.t.Helper()
	requests := func() int { return s.files.Envoy.Stat(s.t, "http.port_", "downstream_rq_total") }
	before := requests()
	body, upload := io.Pipe()
	s.t.Cleanup(func() { _ = upload.Close() })
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+s.files.Envoy.Addr, body)
	if err != nil {
		s.t.Fatal(err)
	}
	req.Host = edgeHost
	req.Header = header
	result := make(chan string, 1)
	go func() { result <- versionOrFailure(req) }()
	_, _ = io.WriteString(upload, "the first half")
	lab.Until(s.t, "the upload to reach Envoy", func() bool { return requests() > before })
	return func() string {
		_ = upload.Close()
		return <-result
	}
}

func versionOrFailure(req *http.Request) string {
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(resp.Body)
		return fmt.Sprintf("%s %q", resp.Status, text)
	}
	return resp.Header.Get("X-Lab-Version")
}

// endPod deletes a revision's pod, and stops it once Envoy has its address in no cluster.
func (s *script) endPod(pod *lab.Backend, status string) {
	s.t.Helper()
	delete(s.pods, pod.Version)
	s.write(status)
	s.awaitForgotten(pod)
	pod.Close()
}

func (s *script) awaitForgotten(pod *lab.Backend) {
	s.t.Helper()
	lab.Until(s.t, "Envoy to forget "+pod.Name, func() bool {
		return !strings.Contains(s.files.Envoy.Get(s.t, "/clusters"), "::"+pod.IP+":")
	})
}

func expectAnswerOf(t *testing.T, what, want, got string) {
	t.Helper()
	if got != want {
		t.Errorf("%s got %s, want the answer of %s", what, got, want)
	}
}

// expectUploadsOutliveAPolicy starts from v3 as stable. Each upload must stay with its own revision.
func (s *script) expectUploadsOutliveAPolicy() {
	s.t.Helper()
	s.addPod("v4")
	witness := lab.StartBackend(s.t, "witness")
	s.pods[witness.Version] = witness.Pod("default", "app", "v4")
	update := splitAt(1, "v3", 100, "v4", 0)
	s.write(update)
	lab.Until(s.t, "the header route", func() bool { return s.Canary().Send().Version == "v4" })
	toStable := s.holdUpload(http.Header{})
	toCanary := s.holdUpload(http.Header{"X-Canary": {"yes"}})

	// The witness leaves with the old clusters' own endpoints.
	s.rollout.Config = "{backend: {balancer: leastRequest}}"
	s.endPod(witness, update)
	expectAnswerOf(s.t, "an upload across a change of policy", "v3", toStable())
	expectAnswerOf(s.t, "the canary's upload across a change of policy", "v4", toCanary())
}

func TestAHeldUploadOutlivesItsRevision(t *testing.T) {
	t.Parallel()
	for name, envoy := range map[string]lab.EnvoyOptions{"delta": {}, "sotw": {SotW: true, Tool: "envoy-oldest"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, v1 := startBuffering(t, envoy, lab.Rollout{Steps: []string{lab.Header, lab.Pause}})
			acrossOne := s.holdUpload(http.Header{})
			acrossTwo := s.holdUpload(http.Header{})

			v2 := s.addPod("v2")
			s.endPod(v1, promotedTo("v2"))
			expectAnswerOf(t, "an upload across a promotion", "v2", acrossOne())

			v3 := s.addPod("v3")
			update := splitAt(1, "v2", 100, "v3", 0)
			s.write(update)
			s.Canary().Await(lab.All("v3"))
			acrossAbort := s.holdUpload(http.Header{"X-Canary": {"yes"}})
			s.endPod(v3, lab.Merge(update, "abort: true"))
			expectAnswerOf(t, "an upload across an abort", "v2", acrossAbort())

			// The retried canary has its own pods again from the first request.
			s.addPod("v3")
			s.write(update)
			s.Canary().Await(lab.All("v3"))
			s.endPod(v2, promotedTo("v3"))
			expectAnswerOf(t, "an upload across two promotions", "v3", acrossTwo())

			s.expectUploadsOutliveAPolicy()

			// Nothing succeeds a Rollout that is deleted.
			s.files.Remove("app.yaml")
			lab.Until(t, "all clusters to go", func() bool {
				return !strings.Contains(s.files.Envoy.Get(t, "/clusters"), "rollout/")
			})
		})
	}
}

func TestARetryOutlivesItsRevision(t *testing.T) {
	t.Parallel()
	files := lab.StartFiles(t, lab.FilesOptions{
		Serve: lab.ServeOptions{Args: []string{"--mesh-gateway", lab.DefaultGateway}},
	})
	files.Write("routes.yaml", lab.Service("app", "app"),
		`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: app}, spec: {hosts: [app],
  http: [{route: [{destination: {host: app}}], retries: {attempts: 1, retryOn: reset}}]}}`)
	rollout := lab.Rollout{Config: "{hosts: null, gateway: null}"}
	s := &script{Client: files.Client("app.default"), t: t, files: files, rollout: rollout, pods: map[string]string{}}
	v1 := s.addPod("v1")
	s.write(promotedTo("v1"))
	s.Await(lab.All("v1"))

	v1.Behave(lab.Behaviour{Delay: time.Hour})
	before := len(v1.Received())
	result := make(chan lab.Counts, 1)
	go func() { result <- s.Sample(1) }()
	lab.Until(t, "the first try", func() bool { return len(v1.Received()) > before })
	s.addPod("v2")
	s.endPod(v1, promotedTo("v2"))
	if err := (<-result).Check(lab.All("v2")); err != nil {
		t.Error(err)
	}
}
