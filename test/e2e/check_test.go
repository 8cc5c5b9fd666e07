package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/inspect"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// specCase is a patch of a canary's strategy, and objects beside the Services stable and canary.
type specCase struct {
	refused bool
	canary  string
	objects []string
}

func refused(canary string, objects ...string) specCase  { return specCase{true, canary, objects} }
func accepted(canary string, objects ...string) specCase { return specCase{false, canary, objects} }

func specCases() map[string]specCase {
	const (
		services = "stableService: stable, canaryService: canary, "
		pingPong = "pingPong: {pingService: stable, pongService: canary}, "
		noRouter = "trafficRouting: null, "
		both     = "route: [{destination: {host: stable}, weight: 100}, {destination: {host: canary}, weight: 0}]"
		onlyOne  = "route: [{destination: {host: stable}}]"
		subsets  = ", destinationRule: {name: app, stableSubsetName: old, canarySubsetName: new}"
		rule     = "{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: app}, spec: {host: stable, subsets: [{name: old, labels: {app: app}}, {name: new, labels: {app: app}}]}}"
		tlsRule  = "{match: [{port: 443, sniHosts: [a.test, b.test]}], " + both + "}"
		analysed = "steps: [{analysis: {templates: [{templateName: t}]}}]"
		once     = `{name: m, provider: {web: {url: "http://127.0.0.1:1"}}}`
		endless  = `{name: m, interval: 1m, provider: {web: {url: "http://127.0.0.1:1"}}}`
		weighted = "steps: [{experiment: {templates: [{name: a, specRef: canary, weight: 10}]}}]"
	)
	only := func(router string) string { return "trafficRouting: {plugins: null, " + router + "}, " }
	istio := func(use string) string { return only("istio: {virtualService: {name: app, " + use + "}}") }
	vs := func(rules string) string {
		return "{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: app}, spec: {hosts: [app], " + rules + "}}"
	}
	template := func(name, spec string) string {
		return fmt.Sprintf(
			"{apiVersion: argoproj.io/v1alpha1, kind: AnalysisTemplate, metadata: {name: %s}, spec: {%s}}",
			name,
			spec,
		)
	}
	ingress := func(service string) string {
		return "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: app}, spec: {rules: [{http: {paths: " +
			"[{path: /, pathType: Prefix, backend: {service: {name: " + service + ", port: {number: 80}}}}]}}]}}"
	}
	fieldRef := func(path string) string {
		return `steps: [{analysis: {templates: [{templateName: t}], args: [{name: a, valueFrom: {fieldRef: {fieldPath: "` + path + `"}}}]}}]`
	}
	return map[string]specCase{
		"plain":           accepted(services),
		"one service":     accepted("stableService: stable"),
		"missing service": refused("canaryService: other"),
		"same service":    refused("stableService: stable, canaryService: stable"),
		"other selector":  refused("canaryService: other", lab.Service("other", "other")),
		"hash in selector": accepted(
			"canaryService: other",
			lab.Merge(lab.Service("other", "app"), "spec: {selector: {rollouts-pod-template-hash: abc}}"),
		),
		"shared service": refused(
			services,
			lab.Merge(
				lab.Rollout{Name: "a", Canary: "{" + services + noRouter + "}"}.YAML(),
				"{metadata: {namespace: null}, spec: {selector: {matchLabels: {app: app}}, template: {metadata: {labels: {app: app}}}}}",
			),
		),
		"ping-pong":          accepted(pingPong),
		"ping is pong":       refused("pingPong: {pingService: stable, pongService: stable}"),
		"missing pong":       refused("pingPong: {pingService: stable, pongService: other}"),
		"ping-pong unrouted": accepted(pingPong + noRouter),
		"ping-pong on smi":   refused(services + pingPong + only("smi: {}")),
		"no surge":           refused(`maxSurge: 0, maxUnavailable: "0%"`),
		"no surge alone":     accepted("maxSurge: 0"),
		"delay unrouted":     refused(noRouter + "scaleDownDelaySeconds: 0"),
		"dynamic unrouted":   refused(noRouter + "dynamicStableScale: true"),
		"dynamic and delay":  refused("dynamicStableScale: true, scaleDownDelaySeconds: 5"),
		"most weight":        accepted("trafficRouting: {maxTrafficWeight: 1000}, steps: [{setWeight: 1000}]"),
		"most weight alone":  refused(only("maxTrafficWeight: 1000")),
		"empty affinity":     refused("antiAffinity: {}"),
		"affinity weight":    refused("antiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: {weight: 101}}"),
		"required affinity":  accepted("antiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {}}"),

		"weight and pause":   refused("steps: [{setWeight: 5, pause: {}}]"),
		"weight and scale":   accepted("steps: [{setWeight: 5, setCanaryScale: {replicas: 1}}]"),
		"empty step":         refused("steps: [{}]"),
		"heavy":              refused("steps: [{setWeight: 101}]"),
		"empty duration":     refused(`steps: [{pause: {duration: ""}}]`),
		"negative duration":  refused("steps: [{pause: {duration: -1}}]"),
		"nearly no duration": accepted("steps: [{pause: {duration: -5ms}}]"),
		"scale unrouted":     refused(noRouter + "steps: [" + lab.ScaleOne + "]"),
		"header, no router":  refused(only("") + "steps: [" + lab.Header + "]"),
		"mirror, no router":  refused(only("") + "steps: [" + lab.Mirror + "]"),
		"unlisted route":     refused("steps: [{setHeaderRoute: {name: other}}]"),
		"two tests": refused(
			"steps: [{setHeaderRoute: {name: header, match: [{headerName: a, headerValue: {exact: a, prefix: a}}]}}]",
		),
		"no test":             refused("steps: [{setMirrorRoute: {name: mirror, match: [{path: {}}]}}]"),
		"experiment":          accepted(weighted),
		"experiment unrouted": refused(noRouter + weighted),

		"istio":              accepted(services+istio(""), vs("http: [{"+both+"}]")),
		"istio, no services": refused(istio(""), vs("http: [{"+both+"}]")),
		"istio ping-pong":    accepted(pingPong+istio(""), vs("http: [{"+both+"}]")),
		"no virtual service": refused(services + istio("")),
		"none named":         refused(services + only("istio: {}")),
		"both ways": refused(
			services+only("istio: {virtualService: {name: app}, virtualServices: [{name: app}]}"),
			vs("http: [{"+both+"}]"),
		),
		"empty list": accepted(
			services+only("istio: {virtualService: {name: app}, virtualServices: []}"),
			vs("http: [{"+both+"}]"),
		),
		"no rules":       refused(services+istio(""), vs("")),
		"routes omitted": refused(services+istio(""), vs("http: [{name: a, "+both+"}, {name: b, "+both+"}]")),
		"beside managed": accepted(services+istio(""), vs("http: [{name: header, "+onlyOne+"}, {"+both+"}]")),
		"unknown route":  refused(services+istio("routes: [b]"), vs("http: [{name: a, "+both+"}]")),
		"no canary": refused(
			services+only("istio: {virtualServices: [{name: app, routes: [a]}]}"),
			vs("http: [{name: a, "+onlyOne+"}]"),
		),
		"other rule": accepted(
			services+istio("routes: [b]"),
			vs("http: [{name: a, "+onlyOne+"}, {name: b, "+both+"}]"),
		),
		"any sum": accepted(
			services+istio(""),
			vs("http: [{route: [{destination: {host: stable}, weight: 7}, {destination: {host: canary.x.svc}, weight: 7}]}]"),
		),
		"subsets": accepted(
			only("istio: {virtualService: {name: app}"+subsets+"}"),
			rule,
			vs(
				"http: [{route: [{destination: {host: stable, subset: old}, weight: 100}, {destination: {host: stable, subset: new}}]}]",
			),
		),
		"subset left out": refused(
			only("istio: {virtualService: {name: app}"+subsets+"}"),
			rule,
			vs("http: [{route: [{destination: {host: stable, subset: old}}]}]"),
		),
		"tls": accepted(
			services+istio("tlsRoutes: [{port: 443, sniHosts: [b.test, a.test]}]"),
			vs("tls: ["+tlsRule+"]"),
		),
		"tls of other hosts": refused(
			services+istio("tlsRoutes: [{port: 443, sniHosts: [a.test]}]"),
			vs("tls: ["+tlsRule+"]"),
		),
		"tls routes omitted":  refused(services+istio(""), vs("tls: ["+tlsRule+", "+tlsRule+"]")),
		"tcp with no canary":  refused(services+istio(""), vs("http: [{"+both+"}], tcp: [{"+onlyOne+"}]")),
		"tcp of another port": refused(services+istio("tcpRoutes: [{port: 2}]"), vs("tcp: [{match: [{port: 1}], "+both+"}]")),

		"nginx":              accepted(services+only("nginx: {stableIngress: app}"), ingress("stable")),
		"nginx, no services": refused(only("nginx: {stableIngress: app}"), ingress("stable")),
		"no ingress":         refused(services + only("nginx: {stableIngress: app}")),
		"unnamed ingress":    refused(services + only("nginx: {}")),
		"ingress elsewhere":  refused(services+only("nginx: {stableIngresses: [app]}"), ingress("canary")),
		"alb with no root":   refused(pingPong+only("alb: {ingress: app, servicePort: 80}"), ingress("stable")),
		"no mappings":        refused(services + only("ambassador: {mappings: []}")),

		"analysis":       accepted(analysed, template("t", "metrics: ["+once+"]")),
		"no template":    refused(analysed),
		"no inner":       refused(analysed, template("t", "templates: [{templateName: u, clusterScope: true}]")),
		"endless":        refused(analysed, template("t", "metrics: ["+endless+"]")),
		"endless behind": accepted("analysis: {templates: [{templateName: t}]}", template("t", "metrics: ["+endless+"]")),
		"counted": accepted(
			analysed,
			template(
				"t",
				`args: [{name: n1, value: "2"}], metrics: [{name: m, interval: 1m, count: "{{ args.n1 }}", provider: {}}]`,
			),
		),
		"no argument":      refused(analysed, template("t", "args: [{name: a}], metrics: ["+once+"]")),
		"unknown argument": refused(analysed, template("t", `metrics: [{name: m, provider: {web: {url: "{{args.a}}"}}}]`)),
		"same metric": refused(
			analysed,
			template("t", "templates: [{templateName: u}], metrics: ["+once+"]"),
			template("u", "metrics: ["+once+"]"),
		),
		"label": accepted(
			fieldRef("metadata.labels['a']"),
			template("t", "args: [{name: a}], metrics: ["+once+"]"),
		),
		"other metadata": refused(fieldRef("metadata.generation"), template("t", "metrics: ["+once+"]")),
	}
}

func TestCheckRefusesWhatArgoDoes(t *testing.T) {
	t.Parallel()
	cluster := lab.StartCluster(t, lab.ClusterOptions{CRDs: []string{lab.IstioCRDs}})
	cluster.StartArgo(t)
	for name, c := range specCases() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			// The annotation makes it ours whichever router it names.
			app := lab.Merge(lab.Rollout{Namespace: ns.Name, Replicas: 1, Canary: "{" + c.canary + "}"}.YAML(),
				`metadata: {annotations: {rollout-xds/config: "hosts: [app.test]"}}`)
			objects := append([]string{lab.Service("stable", "app"), lab.Service("canary", "app")}, c.objects...)

			said := refusalsOf(t, ns.Name, append(objects, app))
			if len(said) > 0 != c.refused || len(said) > 2 {
				t.Errorf("check says %v", said)
			}
			ns.Apply(objects...)
			if name == "shared service" {
				ns.App("a", "").AwaitHealthy()
			}
			ns.Apply(app)
			// Argo may refuse a good spec until it has seen the other objects, so a lack of one must be check's reason too.
			lacking := slices.ContainsFunc(said, func(p input.Problem) bool {
				return strings.Contains(p.Cause, "not among the manifests") || p.Code == "VirtualServiceNotFound"
			})
			ns.App("app", "").AwaitRollout(fmt.Sprint("to be refused: ", c.refused), func(s lab.Status) bool {
				if !strings.Contains(s.Message, "InvalidSpec") {
					return !c.refused && s.AvailableReplicas > 0
				}
				return c.refused && lacking == strings.HasSuffix(s.Message, " not found")
			})
		})
	}
}

// refusalsOf gives those of check's Problems that mean InvalidSpec.
func refusalsOf(t *testing.T, namespace string, documents []string) []input.Problem {
	file := lab.WriteFile(t, t.TempDir(), "all.yaml", strings.Join(documents, "\n---\n"))
	result := lab.Run(t, lab.Binary(t), "check", "-o", "json", "-n", namespace, "-f", file)
	var report inspect.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || len(report.Checked) == 0 {
		t.Fatalf("check gave %+v", result)
	}
	codes := []input.Code{
		"InvalidSpec",
		"AnalysisTemplateNotFound",
		"EmptyStep",
		"InvalidStep",
		"UnlistedRoute",
		"VirtualServiceNotFound",
		"IstioRouteNotFound",
	}
	return slices.DeleteFunc(
		report.Problems,
		func(p input.Problem) bool { return p.Object.Name != "app" || !slices.Contains(codes, p.Code) },
	)
}
