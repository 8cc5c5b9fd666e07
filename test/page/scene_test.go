//go:build system

package page

import (
	"fmt"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	healthy  = "{stableRS: a, currentPodHash: a, phase: Healthy, currentStepIndex: 9}"
	updating = "{stableRS: a, currentPodHash: b, phase: Paused, currentStepIndex: 1}"
)

// atWeight is the status of an update that has paused at its second step.
func atWeight(canary int) string {
	return lab.Merge(updating, fmt.Sprintf(
		"canary: {weights: {canary: {weight: %d, podTemplateHash: b}, stable: {weight: %d, podTemplateHash: a}}}",
		canary, 100-canary))
}

// scene is "serve --files" with one Envoy, and the page.
type scene struct {
	*lab.Files
	browser
}

func startScene(t *testing.T, serveArgs ...string) scene {
	t.Helper()
	f := lab.StartFiles(t, lab.FilesOptions{Serve: lab.ServeOptions{Args: serveArgs}})
	return scene{f, open(t, f.Replica.URL)}
}

// in shares the scene with a subtest.
func (s scene) in(t *testing.T) scene { return scene{s.Files, browser{t, s.ctx}} }

// update serves a Rollout with a healthy pod of hash a, and a pod of hash b that behaves as told.
func (s scene) update(r lab.Rollout, how lab.Behaviour, more ...string) (canary *lab.Backend) {
	s.t.Helper()
	stable := lab.StartBackend(s.t, "v1")
	canary = lab.StartBackend(s.t, "v2")
	canary.Behave(how)
	documents := []string{r.YAML(), stable.Pod("default", r.Name, "a"), canary.Pod("default", r.Name, "b")}
	s.Write(r.Name+".yaml", append(documents, more...)...)
	return canary
}

func (s scene) client(name string) lab.Client { return s.Envoy.Client(s.t, name+".default.test") }

// send makes requests until the test ends. They may fail.
func (s scene) send(c lab.Client) { c.Stream(50) }

func row(name string) string { return fmt.Sprintf(`#list [data-key="default/%s"]`, name) }

func (b browser) show(name string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`location.hash = "default/%s"`, name))
	b.awaitText("#detail h1", name)
}

// awaitAttention waits until the Rollout is under Attention, or until it is not.
func (b browser) awaitAttention(name string, want bool) {
	b.t.Helper()
	b.eval(`$("#filters [data-key=Attention]").click()`)
	b.await(fmt.Sprintf(`$(%q) !== null`, row(name)), fmt.Sprint(want))
	b.eval(`$("#filters [data-key=All]").click()`)
}

// awaitInView waits until nothing in the detail has to be scrolled sideways.
func (b browser) awaitInView() {
	b.t.Helper()
	b.await(`[...document.querySelectorAll("main, .scroll")].filter((e) => e.scrollWidth > e.clientWidth)`+
		`.map((e) => e.id)`, "")
}
