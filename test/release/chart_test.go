package release

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

var chart = filepath.Join(lab.Root(), "deploy", "chart")

// schema is as much of JSON Schema as names keys.
type schema struct {
	Ref         string `json:"$ref"`
	Properties  map[string]schema
	Definitions map[string]schema
	Items       *schema
	AllOf       []schema
}

func (s schema) keys(root schema, path string) []string {
	var all []string
	if name, ok := strings.CutPrefix(s.Ref, "#/definitions/"); ok {
		all = root.Definitions[name].keys(root, path)
	}
	for _, part := range s.AllOf {
		all = append(all, part.keys(root, path)...)
	}
	if s.Items != nil {
		all = append(all, s.Items.keys(root, path+"[]")...)
	}
	for name, property := range s.Properties {
		key := strings.TrimPrefix(path+"."+name, ".")
		all = append(all, key)
		all = append(all, property.keys(root, key)...)
	}
	return all
}

func TestChartKeys(t *testing.T) {
	t.Parallel()
	var root schema
	must(t, json.Unmarshal([]byte(read(t, filepath.Join(chart, "values.schema.json"))), &root))
	must(t, lost(t, "chart-keys", root.keys(root, "")))
}

// template returns the objects that stored values render, as JSON by "KIND NAMESPACE/NAME". Helm checks the schema.
func template(t *testing.T, values string) map[string]string {
	t.Helper()
	output := lab.Output(
		t,
		lab.Tool(t, "helm"),
		"template",
		"rx",
		chart,
		"--namespace",
		"system",
		"--values",
		stored("chart/"+values),
	)
	objects := map[string]string{}
	for document := range strings.SplitSeq(output, "\n---\n") {
		data, err := yaml.YAMLToJSON([]byte(document))
		must(t, err)
		var object struct {
			Kind     string
			Metadata struct{ Namespace, Name string }
		}
		must(t, json.Unmarshal(data, &object))
		objects[fmt.Sprintf("%s %s/%s", object.Kind, object.Metadata.Namespace, object.Metadata.Name)] = string(data)
	}
	return objects
}

func TestStoredChartValues(t *testing.T) {
	t.Parallel()
	objects := template(t, "every-key.yaml")
	for name, facts := range map[string][]string{
		"Deployment system/rx": {
			"image=registry.example.com/mine:v9",
			"imagePullSecrets[].name=pull",
			"args[]=--namespace=shop",
			"args[]=--mesh-gateway=internal",
			"args[]=--gateway-class=other",
			"args[]=--admin-tls",
			"spec.replicas=3",
			"requests.cpu=301m",
			"annotations.of=server",
			"priorityClassName=server",
			"securityContext.runAsUser=1234",
		},
		"Role shop/system:rx":          {"resources[]=pods", "!resources[]=secrets"},
		"NetworkPolicy system/rx":      {"matchLabels.kubernetes.io/metadata.name=argo", "matchLabels.team=metrics"},
		"Certificate system/rx-server": {"issuerRef.name=issuer"},
		"ServiceMonitor system/rx":     {"labels.release=prometheus"},
		"Deployment system/rx-gateway-public": {
			"image=registry.example.com/envoy:shared",
			"spec.replicas=4",
			"args[]=5",
			"command[]=--delay=6s",
			"command[]=--timeout=7s",
			"requests.cpu=302m",
			"annotations.of=proxy",
			"priorityClassName=proxy",
		},
		"Service system/rx-gateway-public": {
			"ports[].port=8080",
			"spec.type=NodePort",
			"annotations.of=proxy-service",
			"externalTrafficPolicy=Local",
		},
		"Service system/rx-gateway-internal": {"spec.type=ClusterIP"},
		"Deployment shop/rx-gateway-web": {
			"image=registry.example.com/envoy:own",
			"spec.replicas=8",
			"args[]=9",
			"command[]=--delay=11s",
			"command[]=--timeout=12s",
			"requests.cpu=303m",
			"annotations.of=web",
			"priorityClassName=web",
		},
		"Service shop/rx-gateway-web": {
			"ports[].port=443",
			"spec.type=LoadBalancer",
			"annotations.of=web-service",
			"loadBalancerClass=web",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if objects[name] == "" {
				t.Fatal("it is not rendered")
			}
			expect(t, objects[name], facts...)
		})
	}
	if settings := objects["ConfigMap system/rx"]; !strings.Contains(settings, "revisionHeader: x-revision") {
		t.Errorf("the settings are not in the ConfigMap: %s", settings)
	}
}

// These values contradict those that use every key.
func TestStoredChartValuesThatTurnThingsOff(t *testing.T) {
	t.Parallel()
	objects := template(t, "turned-off.yaml")
	for name := range objects {
		kind, _, _ := strings.Cut(name, " ")
		if kind == "NetworkPolicy" || kind == "CronJob" || kind == "Certificate" {
			t.Errorf("%s is rendered", name)
		}
	}
	expect(t, objects["Deployment system/rx-gateway-default"], "kind=Deployment", "!spec.replicas=2", "!runAsUser=65532")
}
