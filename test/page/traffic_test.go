//go:build system

package page

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

var (
	broken      = lab.Behaviour{Status: http.StatusInternalServerError}
	weightSteps = []string{lab.Weight(33), lab.Pause}
	mirrorSteps = []string{lab.Mirror, lab.Pause}
)

// usersFail is a script that says whether the list has a figure for users' failures.
func usersFail(name string) string { return fmt.Sprintf(`/%% fail/.test($(%q).innerText)`, row(name)) }

func TestPageSaysWhoseRequestsFail(t *testing.T) {
	s := startScene(t)
	t.Run("users'", func(t *testing.T) { usersRequestsFail(s.in(t)) })
	t.Run("no ready pod", func(t *testing.T) { noPodIsReady(s.in(t)) })
	t.Run("mirror copies", func(t *testing.T) { copiesFail(s.in(t)) })
	// In a scene of its own, as with a mesh gateway a Rollout with hosts has a warning, and so needs attention.
	t.Run("a preview's", func(t *testing.T) { previewFails(startScene(t, "--mesh-gateway", lab.DefaultGateway)) })
}

func usersRequestsFail(s scene) {
	canary := s.update(lab.Rollout{Name: "cart", Steps: weightSteps, Status: atWeight(33)}, lab.Behaviour{})
	s.send(s.client("cart"))
	s.show("cart")
	s.awaitText("#measured", "v2")
	s.awaitAttention("cart", false)

	canary.Behave(broken)
	s.awaitAttention("cart", true)
	s.awaitText(row("cart"), "% fail", "canary fails", "of its requests")
	s.awaitText("#guard-note", "guard: {}")
}

func noPodIsReady(s scene) {
	pod := lab.StartBackend(s.t, "v1").Pod("default", "down", "a")
	rollout := lab.Rollout{Name: "down", Status: healthy}.YAML()
	s.Write("down.yaml", rollout, lab.Merge(pod, lab.Unready))
	s.client("down").AwaitStatus(http.StatusServiceUnavailable)
	s.show("down")
	s.awaitText("#measured", "No ready pod")
	s.awaitAttention("down", true)

	s.Write("down.yaml", rollout, pod)
	s.awaitText("#measured", "No requests")
	s.awaitAttention("down", false)
}

func copiesFail(s scene) {
	s.update(lab.Rollout{Name: "copied", Steps: mirrorSteps, Status: updating}, broken)
	s.send(s.client("copied"))
	s.show("copied")
	s.awaitText("#revisions [data-role=canary]", "100%")
	s.await(usersFail("copied"), "false")
	s.awaitText(row("copied"), "canary fails 100% of its mirror copies")
	s.awaitText("#measured", "v1 100%")

	s.update(lab.Rollout{Name: "both", Steps: mirrorSteps, Status: atWeight(10)}, broken)
	s.send(s.client("both"))
	s.awaitText(row("both"), "of its requests and mirror copies")
	s.await(usersFail("both"), "false")
}

func previewFails(s scene) {
	rollout := lab.Merge(lab.Rollout{Name: "till", Status: updating}.YAML(), `
metadata: {annotations: {rollout-xds/config: "{}"}}
spec: {strategy: {canary: null, blueGreen: {activeService: active, previewService: preview}}}
status: {blueGreen: {activeSelector: a, previewSelector: b}}`)
	preview := lab.StartBackend(s.t, "v2")
	preview.Behave(broken)
	active := lab.StartBackend(s.t, "v1")
	s.Write("till.yaml", rollout, active.Pod("default", "till", "a"), preview.Pod("default", "till", "b"))
	s.send(s.Envoy.Client(s.t, "active.default"))
	s.send(s.Envoy.Client(s.t, "preview.default"))
	s.show("till")
	s.awaitText("#revisions [data-role=preview]", "100%")
	s.await(usersFail("till"), "false")
	s.awaitText("#measured", "v1 100%")
	s.awaitText(row("till"), "preview fails 100% of its requests, apart from production")
}

func TestPageTakesHangsForFailures(t *testing.T) {
	f := lab.StartFiles(t, lab.FilesOptions{})
	s := scene{f, open(t, intercept(t, f.Replica, "/v1/traffic", func(w http.ResponseWriter, r *http.Request) {
		counts := `{"requests": 0, "errors": 0, "hangs": 4}`
		if r.URL.Query().Has("step") {
			counts += strings.Repeat(","+counts, 59)
		}
		fmt.Fprintf(w, `{"revisions": [{"namespace": "default", "name": "cart", "group": "b", "counts": [%s]}]}`, counts)
	}))}
	s.update(lab.Rollout{Name: "cart", Steps: weightSteps, Status: atWeight(33)}, lab.Behaviour{})
	s.show("cart")
	s.awaitText("#measured", "v2 100%")
	s.awaitText("#revisions [data-role=canary]", "100% hang")
	s.awaitText(row("cart"), "100% fail")
	s.awaitAttention("cart", true)
}
