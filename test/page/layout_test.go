//go:build system

package page

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestPageIsLegible(t *testing.T) {
	s := startScene(t)
	t.Run("small shares, long tags and step names", func(t *testing.T) { nothingIsCut(s.in(t)) })
	t.Run("skipped steps", func(t *testing.T) { skippedStepsAreNotDone(s.in(t)) })
	t.Run("experiment arms", func(t *testing.T) { armsDiffer(s.in(t)) })
	t.Run("search", func(t *testing.T) { searchFinds(s.in(t)) })
}

// brokenWords is a script that lists the words of the steps that lie on two lines.
const brokenWords = `[...document.querySelectorAll(".steps li")].flatMap(({ firstChild: text }) =>
	[...text.data.matchAll(/\w+/g)].filter((word) => {
		const range = new Range();
		range.setStart(text, word.index);
		range.setEnd(text, word.index + word[0].length);
		return range.getClientRects().length > 1;
	}))`

func nothingIsCut(s scene) {
	tag := "main-" + strings.Repeat("0123456789abcdef", 7)
	steps := []string{
		lab.Weight(1), lab.Pause, "{setCanaryScale: {matchTrafficWeight: true}}", lab.ScaleOne,
		lab.Header, lab.Mirror, lab.Weight(50), lab.Pause, lab.Weight(80), lab.Pause,
	}
	s.Write("long.yaml", lab.Rollout{Name: "long", Steps: steps, Status: atWeight(1)}.YAML(),
		lab.StartBackend(s.t, "v1").Pod("default", "long", "a"), lab.StartBackend(s.t, tag).Pod("default", "long", "b"))
	s.show("long")
	for _, width := range []int64{360, 800, 1280} {
		s.do(chromedp.EmulateViewport(width, 800))
		s.awaitText("#asked [data-role=canary]", "1%")
		s.awaitText("#revisions", tag)
		s.awaitInView()
		s.await(brokenWords, "")
	}
}

func skippedStepsAreNotDone(s scene) {
	for _, c := range []struct{ name, status, meta, summary, done string }{
		{name: "paused", status: updating, summary: "step 1/2", done: "1"},
		{name: "finished", status: lab.Merge(updating, "currentStepIndex: 2"), summary: "complete", done: "2"},
		{name: "forced", status: lab.Merge(updating, "{currentStepIndex: 2, promoteFull: true}"), summary: "skipped"},
		{name: "first", status: healthy, meta: `annotations: {rollout.argoproj.io/revision: "1"}`, summary: "skipped"},
		{name: "promoted", status: healthy, summary: "no update under way"},
	} {
		rollout := lab.Rollout{Name: c.name, Steps: weightSteps, Status: c.status}.YAML()
		s.Write(c.name+".yaml", lab.Merge(rollout, "metadata: {"+c.meta+"}"))
		s.show(c.name)
		s.awaitText("#steps", c.summary)
		s.await(`document.querySelectorAll("#steps .done").length || ""`, c.done)
	}

	madeIn := func(year int, hash string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {namespace: default, name: back-%s,
  creationTimestamp: "%d-01-01T00:00:00Z", labels: {rollouts-pod-template-hash: %[1]s},
  ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: back, controller: true}]}}`, hash, year)
	}
	rollback := lab.Rollout{
		Name: "back", Steps: weightSteps, Spec: "rollbackWindow: {revisions: 2}",
		Status: lab.Merge(updating, "currentStepIndex: 2"),
	}
	s.Write("back.yaml", rollback.YAML(), madeIn(2020, "b"), madeIn(2021, "a"))
	s.show("back")
	s.awaitText("#steps", "skipped")
}

func armsDiffer(s scene) {
	status := lab.Merge(updating, `canary: {weights: {stable: {weight: 90, podTemplateHash: a}, additional: [
  {weight: 5, podTemplateHash: c, serviceName: trial-blue}, {weight: 5, podTemplateHash: d, serviceName: trial-red}]}}`)
	s.update(lab.Rollout{Name: "trial", Steps: weightSteps, Status: status}, lab.Behaviour{},
		lab.StartBackend(s.t, "v2").Pod("default", "trial", "c"), lab.StartBackend(s.t, "v2").Pod("default", "trial", "d"))
	s.show("trial")
	s.awaitText("#asked", "trial-blue", "trial-red")
	s.awaitText("#revisions", "trial-blue", "trial-red")
	s.await(`new Set([...document.querySelectorAll("#asked .bar span")]`+
		`.map((part) => getComputedStyle(part).backgroundColor)).size`, "3")
}

func searchFinds(s scene) {
	pod := lab.StartBackend(s.t, "sha-77AB").Pod("default", "shop", "a")
	s.Write("search.yaml",
		lab.Rollout{Name: "shop", Host: "www.example.com", Status: healthy}.YAML(),
		lab.Merge(pod, "metadata: {labels: {version: 4.2.0}}"),
		lab.Rollout{Name: "tenants", Host: "*.example.org", Status: healthy}.YAML())
	s.show("tenants")
	for query, want := range map[string]string{
		"4.2.0":                      "shop",
		"sha-77ab":                   "shop",
		"registry.test/app:sha-77AB": "shop",
		"https://www.example.com:8443/cart?id=1#top": "shop",
		"www.example.com/cart":                       "shop",
		"acme.example.org":                           "tenants",
		"http://eu.acme.example.org./":               "tenants",
		"https://example.org/":                       "",
		"acme.example.com":                           "",
	} {
		s.eval(fmt.Sprintf(`($("#search").value = %q, $("#search").dispatchEvent(new Event("input")))`, query))
		s.await(`[$("#search").value, [...document.querySelectorAll(".row b")].map((b) => b.textContent)]`, query+","+want)
	}
}
