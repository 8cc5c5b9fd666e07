package gatewayapi

import (
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// An error holds the steps of the Rollouts whose State has it, so it must reach those and no others.
func TestProblemsReachTheRolloutBehindARule(t *testing.T) {
	const app = `{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: app}, spec: {selector: {matchLabels: {app: a}},
	 template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, ports: [{containerPort: 80}]}]}},
	 strategy: {canary: {trafficRouting: {plugins: {rollout-xds/envoy: {}}}}}}}`
	const toApp = "backendRefs: [{name: app, port: 80}]"
	for _, c := range []struct{ class, spec, want string }{
		{"vendor", "rules: [{" + toApp + ", sessionPersistence: {}}]", "spec.rules[0].sessionPersistence"},
		{"vendor", "retries: 3, rules: [{" + toApp + "}]", "spec.retries"},
		{"vendor", "rules: [{" + toApp + "}, {sessionPersistence: {}}]", ""},
		{"unserved", "rules: [{" + toApp + "}]", "--gateway-class"},
	} {
		planner := rollout.NewPlanner(
			rollout.Options{Staged: []readers.Reader{NewReader(Options{Classes: []string{"vendor"}})}},
		)
		for _, text := range []string{
			app, service("default", "app", "selector: {app: a}, ports: [{port: 80}]"), httpRoute("r", c.spec),
			object("Gateway", "edge", "gatewayClassName: "+c.class+", listeners: [{name: http, port: 80, protocol: HTTP}]"),
		} {
			planner.Put(must(manifest.Parse("test.yaml", []byte("---\n"+strings.Join(strings.Fields(text), " ")))).Objects[0])
		}
		planner.Flush()
		var got string
		for _, p := range planner.State(input.ID{Namespace: "default", Name: "app"}).Problems {
			if p.Severity == input.Error {
				got += p.String()
			}
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: the Rollout's errors are %q, want %q", c.spec, got, c.want)
		}
	}
}
