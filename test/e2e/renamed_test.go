package e2e

import (
	"fmt"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// A cluster is renamed when its policy changes, and when a guarded canary stops being one.

func replicaSetOf(hash string) string {
	const format = `apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: app-%[1]s
  ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: app, controller: true}]
spec: {template: {metadata: {labels: {app: app, rollouts-pod-template-hash: %[1]s}}}}`
	return fmt.Sprintf(format, hash)
}

func TestAWithheldGatewayFollowsRenamedClusters(t *testing.T) {
	t.Parallel()
	const (
		guarded   = "guard: {}"
		tuned     = "backend: {balancer: leastRequest}"
		withholds = `{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, ` +
			`metadata: {name: office-only, namespace: istio-system}, spec: {}}`
	)
	aborted := lab.Merge(midUpdate(tuned, 50), "status: {abort: true}")
	for name, c := range map[string]struct {
		before, after string
		sotw, restart bool
	}{
		"a guarded update is reverted": {before: guarded, after: promotedWith(guarded)},
		"a new policy, and an abort":   {after: aborted},
		"the same, with a new replica": {after: aborted, restart: true},
		"and over state-of-the-world":  {after: aborted, restart: true, sotw: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRuleRig(t, ruleRigOptions{pods: 1, weight: 50, sotw: c.sotw})
			write := func(rollout string, stable *lab.Backend) {
				r.Write("app.yaml", rollout, lab.Service("app", "app"), replicaSetOf("v1"), replicaSetOf("v2"),
					stable.Pod("default", "app", "v1"), r.canary[0].Pod("default", "app", "v2"))
			}
			write(midUpdate(c.before, 50), r.stable[0])
			r.setPolicy("")
			r.client.Await(lab.Split{"v1": 50, "v2": 50})
			r.Write("policy.yaml", withholds)
			r.Replica.AwaitStatus(t, "", "IstioPolicyNotEnforced")

			if c.restart {
				r.Replica.Stop()
			}
			write(c.after, r.stable[0])
			if c.restart {
				r.Replica.Restart()
			}
			r.client.Await(lab.All("v1"))

			replacement := lab.StartBackend(t, "v1b")
			write(c.after, replacement)
			r.client.Await(lab.All("v1b"))

			load := r.client.Load()
			r.Remove("policy.yaml")
			r.setPolicy("")
			load.More(100)
		})
	}
}

func TestAGuardedPromotionLosesNoCount(t *testing.T) {
	t.Parallel()
	canary := lab.StartBackend(t, "v2")
	r := startPodsRig(t, lab.EnvoyOptions{}, midUpdate("guard: {}", 100), canary)
	counted := func() float64 {
		sum, _ := scraped(t, []*lab.Replica{r.Replica}, "rollout_xds_requests_total{", `hash="v2"`)
		return sum
	}
	lab.Until(t, "a first count", func() bool { return r.client.Send().Version == "v2" && counted() > 0 })
	var finish []func() lab.Response
	for range 20 {
		finish = append(finish, r.client.Begin())
	}
	before := r.Envoy.Stat(t, "cluster_manager.cluster_added")
	r.Write("app.yaml", lab.Rollout{Config: "guard: {}", Status: promotedTo("v2")}.YAML())
	lab.Until(t, "the renamed cluster", func() bool { return r.Envoy.Stat(t, "cluster_manager.cluster_added") > before })
	for _, end := range finish {
		end()
	}
	lab.Until(t, "the held requests to be counted", func() bool { return counted() > 20 })
}
