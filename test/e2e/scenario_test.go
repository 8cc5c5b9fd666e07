package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// The scenario_*_test.go files replay failures that people report from other traffic routers. In each,
// the real Argo controller drives a Rollout from v1 under constant load, through one delta and one
// state-of-the-world Envoy. A single failed request fails the test.
//
// Expect asserts a split at once, which is the plugin's promise when a step has ended. Await is for
// the changes that do not wait for proxies.

const dynamicStableScale = "dynamicStableScale: true"

// underLoad deploys v1 and starts the load. Argo removes old pods after a second; told 0, it never does.
func underLoad(ns *lab.Namespace, r lab.Rollout) *lab.App {
	if r.Canary != dynamicStableScale {
		r.Canary = lab.Merge("{scaleDownDelaySeconds: 1, abortScaleDownDelaySeconds: 1}", r.Canary)
	}
	app := ns.Deploy(r)
	app.Load()
	return app
}

// endsOn waits until one version has all traffic, and checks that it still does once the pods of the
// others have exited.
func endsOn(app *lab.App, version string, others ...string) {
	app.Await(lab.All(version))
	app.Canary().Await(lab.All(version))
	for _, other := range others {
		app.NS.AwaitPods(other, 0)
	}
	app.NS.Reap()
	app.Expect(lab.All(version))
}

// slowNewPods keeps the version's future pods from getting ready, until the function is called.
func slowNewPods(ns *lab.Namespace, version string) (ready func()) {
	for _, pod := range ns.Pods(version) {
		pod.Behave(lab.Behaviour{})
	}
	ns.Behave(version, lab.Behaviour{Unready: true})
	return func() { ns.Behave(version, lab.Behaviour{}) }
}

// wantedPods is the size that Argo has given a revision's ReplicaSet.
func wantedPods(t *testing.T, app *lab.App, hash string) int {
	t.Helper()
	rs, err := app.NS.Cluster.Core.AppsV1().
		ReplicaSets(app.NS.Name).
		Get(context.Background(), app.Name+"-"+hash, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return int(*rs.Spec.Replicas)
}

// headerRoutes counts the routes for the canary's header that an Envoy has for the namespace.
func headerRoutes(t *testing.T, e *lab.Envoy, ns *lab.Namespace) (n int) {
	t.Helper()
	var dump struct{ Configs []json.RawMessage }
	if err := json.Unmarshal([]byte(e.Get(t, "/config_dump?resource=dynamic_route_configs")), &dump); err != nil {
		t.Fatal(err)
	}
	for _, table := range dump.Configs {
		if strings.Contains(string(table), "/"+ns.Name+"/") {
			// Each has a second one in Envoy, for the methods that are not idempotent.
			n += (strings.Count(string(table), `"x-canary"`) + 1) / 2
		}
	}
	return n
}

// receivedAt counts the requests for a path.
func receivedAt(requests []lab.Received, path string) (n int) {
	for _, r := range requests {
		if r.Path == path {
			n++
		}
	}
	return n
}

const backgroundAnalysis = "analysis: {templates: [{templateName: verdict}]}"

// passingAnalysis applies the AnalysisTemplate "verdict", which passes until the function is called.
func passingAnalysis(t *testing.T, ns *lab.Namespace) (fail func()) {
	var failed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"failed": %t}`, failed.Load())
	}))
	t.Cleanup(server.Close)
	ns.Apply(`{apiVersion: argoproj.io/v1alpha1, kind: AnalysisTemplate, metadata: {name: verdict}, spec: {metrics: [
  {name: verdict, interval: 1s, failureCondition: result.failed, provider: {web: {url: "` + server.URL + `", timeoutSeconds: 100}}}]}}`)
	return func() { failed.Store(true) }
}
