package lab

import (
	"cmp"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"
)

// The names under which Argo knows the plugin.
const (
	PluginName           = "rollout-xds/envoy"
	GatewayAPIPluginName = "argoproj-labs/gatewayAPI"
)

// Steps, as YAML. Header sends requests with "x-canary: yes" to the canary, and Mirror copies every GET.
const (
	Pause    = `{pause: {}}`
	ScaleOne = `{setCanaryScale: {replicas: 1}}`
	Header   = `{setHeaderRoute: {name: header, match: [{headerName: x-canary, headerValue: {exact: "yes"}}]}}`
	Mirror   = `{setMirrorRoute: {name: mirror, match: [{method: {exact: GET}}]}}`
)

// Weight is a setWeight step.
func Weight(weight int) string { return fmt.Sprintf("{setWeight: %d}", weight) }

// Rollout describes a canary Rollout that names the plugin. Every field is optional.
type Rollout struct {
	// Namespace and Name default to "default" and "app". Pods are labelled app: Name.
	Namespace, Name string
	// Host defaults to NAME.NAMESPACE.test.
	Host, Gateway string
	// Version is the image's tag, by default v1.
	Version string
	// Replicas defaults to 2.
	Replicas int
	// Steps are YAML. The managed routes "header" and "mirror" are declared.
	Steps []string
	// Config, Canary, Spec and Status are YAML that is merged, as by [Merge], into the plugin's
	// config, spec.strategy.canary, spec and status.
	Config, Canary, Spec, Status string
}

func (r Rollout) withDefaults() Rollout {
	r.Namespace = cmp.Or(r.Namespace, "default")
	r.Name = cmp.Or(r.Name, "app")
	r.Host = cmp.Or(r.Host, r.Name+"."+r.Namespace+".test")
	r.Gateway = cmp.Or(r.Gateway, DefaultGateway)
	r.Version = cmp.Or(r.Version, "v1")
	r.Replicas = cmp.Or(r.Replicas, 2)
	return r
}

// YAML returns the manifest.
func (r Rollout) YAML() string {
	r = r.withDefaults()
	return Merge(fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {namespace: %q, name: %q}
spec:
  replicas: %d
  selector: {matchLabels: {app: %[2]q}}
  template: %[4]s
  strategy:
    canary:
      steps: [%s]
      trafficRouting:
        managedRoutes: [{name: header}, {name: mirror}]
        plugins: {%s: {hosts: [%q], gateway: %q}}
`, r.Namespace, r.Name, r.Replicas, Template(r.Name, r.Version), strings.Join(r.Steps, ", "),
		PluginName, r.Host, r.Gateway),
		nest(r.Config, "spec", "strategy", "canary", "trafficRouting", "plugins", PluginName),
		nest(r.Canary, "spec", "strategy", "canary"), nest(r.Spec, "spec"), nest(r.Status, "status"))
}

// Template is a pod template, as one line of YAML. Its pods outlast their deletion by [Patience],
// unless [Namespace.Reap] ends them.
func Template(app, version string) string {
	return fmt.Sprintf(`{metadata: {labels: {app: %q}}, spec: {terminationGracePeriodSeconds: %.0f, containers: [`+
		`{name: app, image: "app:%s", ports: [{name: http, containerPort: %d}], `+
		`lifecycle: {preStop: {sleep: {seconds: 10}}}}]}}`,
		app, Patience.Seconds(), version, Port)
}

// Service is the manifest of a Service whose port 80 leads to the port named http of an app's pods.
// Its namespace is left to [Namespace.Apply] or [Merge].
func Service(name, app string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %q}, `+
		`spec: {selector: {app: %q}, ports: [{name: http, port: 80, targetPort: http}]}}`, name, app)
}

// Merge applies YAML merge patches to a YAML object: maps are merged, null deletes, all else
// replaces. It panics on bad YAML, which is a slip in the test's own source.
func Merge(document string, patches ...string) string {
	object := parse(document)
	for _, patch := range patches {
		merge(object, parse(patch))
	}
	return format(object)
}

func merge(into, patch map[string]any) {
	for key, value := range patch {
		inner, isMap := value.(map[string]any)
		old, wasMap := into[key].(map[string]any)
		switch {
		case value == nil:
			delete(into, key)
		case isMap && wasMap:
			merge(old, inner)
		default:
			into[key] = value
		}
	}
}

func nest(document string, path ...string) string {
	if document == "" {
		return ""
	}
	object := parse(document)
	for i := len(path) - 1; i >= 0; i-- {
		object = map[string]any{path[i]: object}
	}
	return format(object)
}

func parse(document string) (object map[string]any) {
	if err := yaml.Unmarshal([]byte(document), &object); err != nil {
		panic(fmt.Sprintf("%v in:\n%s", err, document))
	}
	return object
}

func format(object map[string]any) string {
	data, err := yaml.Marshal(object)
	if err != nil {
		panic(err)
	}
	return string(data)
}
