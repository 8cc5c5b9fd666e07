package gatewayapi

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestABuiltInGatewayIsWithheldWhileItsTLSCannotBeKnown(t *testing.T) {
	const app = `{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: app}, spec: {selector: {matchLabels: {app: a}},
	 template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, ports: [{containerPort: 80}]}]}},
	 strategy: {canary: {trafficRouting: {plugins: {rollout-xds/envoy: {hosts: [a.test]}}}}}}}`
	ownService := service("default", "app", "selector: {app: a}, ports: [{port: 80}]")
	policy := policyOn("p", "name: app", wellMade)
	for name, c := range map[string]struct {
		unread    input.Kind
		manifests []string
		withheld  bool
	}{
		"the policies":                      {input.KindBackendTLSPolicy, []string{app, ownService}, true},
		"the policies, with no Service":     {input.KindBackendTLSPolicy, []string{app}, false},
		"a policy's CA":                     {input.KindConfigMap, []string{app, ownService, policy}, true},
		"ConfigMaps, which no policy names": {input.KindConfigMap, []string{app, ownService}, false},
		"routes, which it has no use for":   {input.KindHTTPRoute, []string{app, ownService, policy}, false},
	} {
		p := rollout.NewPlanner(rollout.Options{
			Gateways: []traffic.Gateway{{Name: "default", Listeners: []traffic.Listener{{Port: 80}}}},
			Staged:   []readers.Reader{NewReader(Options{})},
		})
		for _, object := range load(t, c.manifests...) {
			p.Put(object)
		}
		marker := input.Ref{Kind: input.KindUnread, ID: input.ID{Name: string(c.unread)}}
		p.Put(&input.Document{Meta: input.Meta{Ref: marker}})
		p.Flush()
		same(t, name, p.Gateways()[0].Withheld, c.withheld)
	}
}
