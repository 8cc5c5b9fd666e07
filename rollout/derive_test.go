package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestSplit(t *testing.T) {
	both, dynamic := pods("v1", "v2"), "dynamicStableScale: true"
	const blueGreen = "{blueGreen: {activeService: active, previewService: preview}}"
	const annotated = `annotations: {rollout-xds/config: "hosts: [a.test]"}`
	arms := updating + `, canary: {weights: {canary: {weight: 0, podTemplateHash: v2}, stable: {weight: 70, podTemplateHash: v1},
  additional: [{weight: 10, podTemplateHash: v2, serviceName: app-x-a}, {weight: 20, podTemplateHash: v2, serviceName: app-x-b}, {weight: 5}]}}`
	arm := func(name string) []doc {
		return []doc{
			replicaSet(name, kindExperiment, "app-x", "v2", "", "app: app"),
			pod{name: name + "-0", hash: "v2", owner: name}.doc(),
		}
	}
	runCases(t, nil, []ruleCase{
		{name: "no status and no pods", want: ">"},
		{name: "first deploy", app: app{status: "currentPodHash: v1"}, docs: pods("v1"), want: "> v1"},
		{
			name: "no weights",
			app:  app{status: updating + ", currentStepIndex: 1", steps: "{setWeight: 50}"},
			docs: both,
			want: "> v1",
		},
		{name: "weights", app: app{status: updating + weights(20, 80)}, docs: both, want: "> v2=20 v1=80"},
		{name: "one in a thousand", app: app{status: updating + weights(1, 999)}, docs: both, want: "> v2=1 v1=999"},
		{name: "negative", app: app{status: updating + weights(120, -20)}, docs: both, want: "> v2"},
		{name: "all zero", app: app{status: updating + weights(0, 0)}, docs: both, want: "> v1"},
		{name: "abort", app: app{status: updating + ", abort: true" + weights(50, 50)}, docs: both, want: "> v1"},
		{
			name: "abort with a shrunken stable",
			app:  app{canary: dynamic, status: updating + ", abort: true" + weights(50, 50)},
			docs: both,
			want: "> v2=50 v1=50",
		},
		{
			name: "superseded",
			app:  app{status: "stableRS: v1, currentPodHash: v3" + weights(50, 50)},
			docs: pods("v1", "v2", "v3"),
			want: "> v1",
		},
		{
			name: "superseded after promotion",
			app:  app{status: "stableRS: v2, currentPodHash: v3" + weights(100, 0)},
			docs: pods("v1", "v2", "v3"),
			want: "> v2",
		},
		{
			name: "superseded with a shrunken stable",
			app:  app{canary: dynamic, status: promoted + weights(80, 20)},
			docs: both,
			want: "> v2=80 v1=20",
		},
		{
			name: "canary unready",
			app:  app{status: updating + weights(50, 50)},
			docs: append(pods("v1"), pod{name: "unready", hash: "v2"}.doc()),
			want: "> v1",
		},
		{
			name: "canary terminating",
			app:  app{status: updating + weights(50, 50)},
			docs: append(pods("v1"), pod{hash: "v2", meta: "deletionTimestamp: 2026-01-01T00:00:00Z"}.doc()),
			want: "> v1",
		},
		{name: "stable gone", app: app{status: updating + weights(10, 90)}, docs: pods("v2"), want: "> v2"},
		{name: "nothing ready", app: app{status: updating + weights(10, 90)}, want: "> v2=10 v1=90"},
		{
			name: "the newest older revision beats a 503",
			app:  app{status: updating + weights(10, 90)},
			want: "> new",
			docs: append(
				pods("ancient", "new"),
				replicaSet("app-ancient", input.KindRollout, "app", "ancient", "9", ""),
				replicaSet("app-new", input.KindRollout, "app", "new", "10", ""),
			),
		},
		{
			name: "another Rollout with the same hash",
			app:  app{status: updating + weights(50, 50)},
			docs: append(pods("v1"), pod{app: "other", hash: "v2"}.doc()),
			want: "> v1",
		},
		{name: "pods with no owner", app: app{status: updating + weights(50, 50)}, want: "> v1",
			docs: []doc{pod{hash: "v1", owner: "-"}.doc(), pod{app: "other", hash: "v2", owner: "-"}.doc()}},
		{
			name: "adopted ReplicaSet",
			app:  app{status: updating + weights(50, 50)},
			want: "> v2=50 v1=50",
			docs: append(
				pods("v2"),
				pod{hash: "v1", owner: "old-v1"}.doc(),
				replicaSet("old-v1", input.KindRollout, "app", "v1", "1", ""),
			),
		},
		{
			name: "ReplicaSet adopted by another",
			app:  app{status: updating + weights(50, 50)},
			docs: append(pods("v1", "v2"), replicaSet("app-v2", input.KindRollout, "new", "v2", "1", "")),
			want: "> v1",
		},
		{
			name: "no traffic routing",
			app:  app{meta: annotated, strategy: "{canary: {}}", status: updating + weights(50, 50)},
			docs: pods("v1", "v1", "v1", "v2"),
			want: "> v2=1 v1=3",
		},
		{
			name: "no router",
			app: app{
				meta:     annotated,
				strategy: "{canary: {trafficRouting: {}, steps: [{setWeight: 5}]}}",
				status:   updating,
			},
			docs:     both,
			want:     "> v1",
			problems: "NoRouter",
		},
		{
			name: "sticky keeps its sum",
			app: app{
				meta:     `annotations: {rollout-xds/config: "{hosts: [a.test], sticky: {header: u}}"}`,
				strategy: "{canary: {}}",
				status:   updating,
			},
			docs: pods("v1", "v1", "v2"),
			want: "> v2=3333 v1=6667",
		},
		{
			name: "blue-green",
			app:  app{meta: annotated, strategy: blueGreen, status: updating + ", blueGreen: {activeSelector: v2}"},
			docs: both,
			want: "> v2",
		},
		{
			name: "blue-green never falls to the preview",
			app: app{
				meta:     annotated,
				strategy: blueGreen,
				status:   updating + ", blueGreen: {activeSelector: v1, previewSelector: v2}",
			},
			docs: pods("v2"),
			want: "> v1",
		},
		{
			name: "arms that share a hash",
			app:  app{status: arms},
			docs: append(append(arm("app-x-a"), arm("app-x-b")...), both...),
			want: "> v2+app-x-a=10 v2+app-x-b=20 v1=70",
		},
		{
			name: "an arm that is not ready",
			app:  app{status: arms},
			docs: append(arm("app-x-b"), both...),
			want: "> v2+app-x-b=20 v1=80",
		},
		{
			name: "an arm with a Service of its own name",
			want: "> v2+trial=10 v1=90",
			docs: append(arm("app-x-a"), both...),
			app: app{
				steps:  "{experiment: {templates: [{name: a, weight: 10, service: {name: trial}}]}}",
				status: updating + ", canary: {weights: {stable: {weight: 90, podTemplateHash: v1}, additional: [{weight: 10, podTemplateHash: v2, serviceName: trial}]}}",
			},
		},
		{
			name: "workloadRef",
			want: "> v2=50 v1=50",
			docs: append(pods("v1"), pod{hash: "v2", owner: "-"}.doc()),
			app: app{
				template: "{}",
				spec:     "workloadRef: {kind: Deployment, name: d}",
				status:   updating + `, selector: "app=app,tier notin (db)"` + weights(50, 50),
			},
		},
	})
}

const (
	headerStep = "{setHeaderRoute: {name: h, match: [{headerName: X-A, headerValue: {exact: a}}]}}"
	twoHeaders = "{setHeaderRoute: {name: h, match: [{headerName: a, headerValue: {prefix: x}}, {headerName: b, headerValue: {regex: %q}}]}}"
	mirrorStep = "{setMirrorRoute: {name: m, percentage: 35, match: [{method: {exact: GET}}]}}"
)

func TestManagedRoutes(t *testing.T) {
	at := func(i int) string { return fmt.Sprintf("%s, currentStepIndex: %d", updating, i) }
	const header = "x-a=a > v2 | > v1"
	alias := "{canary: {trafficRouting: {managedRoutes: [{name: h}], plugins: {argoproj-labs/gatewayAPI: {httpRoute: r}}}, steps: [" + fmt.Sprintf(
		twoHeaders,
		"y",
	) + "]}}"
	windowed := app{steps: headerStep, spec: "rollbackWindow: {revisions: 2}", status: at(1)}
	madeInOrder := func(hashes ...string) (docs []doc) {
		for i, hash := range hashes {
			set := replicaSet("app-"+hash, input.KindRollout, "app", hash, "1", "")
			set.yaml = strings.Replace(
				set.yaml,
				"namespace:",
				fmt.Sprintf("creationTimestamp: %d-01-01T00:00:00Z, namespace:", 2020+i),
				1,
			)
			docs = append(docs, set)
		}
		return docs
	}
	many := "{setHeaderRoute: {name: h, match: [" + strings.Repeat(
		"{headerName: a, headerValue: {exact: a}},",
		maxMatches+1,
	) + "]}}"
	runCases(t, pods("v1", "v2"), []ruleCase{
		{name: "not yet reached", app: app{steps: "{pause: {}}, " + headerStep, status: at(0)}, want: "> v1"},
		{name: "the current step counts", app: app{steps: "{pause: {}}, " + headerStep, status: at(1)}, want: header},
		{name: "index past the end", app: app{steps: headerStep, status: at(7)}, want: header},
		{name: "cleared", app: app{steps: headerStep + ", {setHeaderRoute: {name: h}}", status: at(1)}, want: "> v1"},
		{
			name: "one slot for both kinds",
			app:  app{steps: headerStep + ", {setMirrorRoute: {name: h, match: [{}]}}", status: at(1)},
			want: "> v1 ~v2=100 | > v1",
		},
		{
			name: "managedRoutes order, and the mirror follows the split",
			app:  app{steps: mirrorStep + ", " + headerStep, status: at(1) + weights(20, 80)},
			want: "x-a=a > v2 | :method=GET > v2=20 v1=80 ~v2=35 | > v2=20 v1=80",
		},
		{
			name: "zero percent",
			app:  app{steps: "{setMirrorRoute: {name: m, percentage: 0, match: [{path: {prefix: /a}}]}}", status: at(0)},
			want: "/a > v1 | > v1",
		},
		{name: "promoted", app: app{steps: headerStep, status: promoted}, want: "> v1"},
		{name: "no stable yet", app: app{steps: headerStep, status: "currentPodHash: v1"}, want: "> v1"},
		{name: "abort", app: app{steps: headerStep, status: at(0) + ", abort: true"}, want: "> v1"},
		{name: "promoteFull", app: app{steps: headerStep, status: at(1) + ", promoteFull: true"}, want: "> v1"},
		{
			name: "InvalidSpec",
			app:  app{steps: headerStep, status: at(0) + `, conditions: [{type: InvalidSpec, status: "True"}]`},
			want: "> v1",
		},
		{name: "canary not ready", app: app{steps: headerStep, status: "stableRS: v1, currentPodHash: v3"}, want: "> v1"},
		{name: "a rollback within the window", app: windowed, docs: madeInOrder("v2", "x", "v1"), want: "> v1"},
		{name: "a rollback past the window", app: windowed, docs: madeInOrder("v2", "x", "z", "v1"), want: header},
		{name: "an ordinary update with a window", app: windowed, docs: madeInOrder("v1", "v2"), want: header},
		{name: "a window, and no ReplicaSet to judge by", app: windowed, want: header},
		{
			name: "a rollback with no window",
			app:  app{steps: headerStep, status: at(1)},
			docs: madeInOrder("v2", "v1"),
			want: header,
		},
		{
			name: "any header",
			app:  app{steps: fmt.Sprintf(twoHeaders, "y"), status: at(0)},
			want: "a=x > v2 | b=y > v2 | > v1",
		},
		{
			name: "all headers",
			app:  app{config: "{hosts: [a.test], headerMatch: all}", steps: fmt.Sprintf(twoHeaders, "y"), status: at(0)},
			want: "a=x b=y > v2 | > v1",
		},
		{
			name:     "the Gateway API plugin",
			app:      app{meta: `annotations: {rollout-xds/config: "hosts: [a.test]"}`, strategy: alias, status: at(0)},
			want:     "a=x b=y > v2 | > v1",
			problems: "HeaderMatchUnsaid",
		},
		{
			name: "the Gateway API plugin, overridden",
			app: app{
				meta:     `annotations: {rollout-xds/config: "{hosts: [a.test], headerMatch: any}"}`,
				strategy: alias,
				status:   at(0),
			},
			want: "a=x > v2 | b=y > v2 | > v1",
		},
		{
			name:     "a bad alternative",
			app:      app{steps: fmt.Sprintf(twoHeaders, "("), status: at(0)},
			want:     "a=x > v2 | > v1",
			problems: "InvalidStep",
		},
		{
			name:     "a bad condition never widens",
			app:      app{config: "{hosts: [a.test], headerMatch: all}", steps: fmt.Sprintf(twoHeaders, "("), status: at(0)},
			want:     "> v1",
			problems: "InvalidStep",
		},
		{
			name:     "a bad step to come",
			app:      app{steps: "{pause: {}}, {setMirrorRoute: {name: m, percentage: 101, match: [{}]}}", status: at(0)},
			want:     "> v1",
			problems: "InvalidStep",
		},
		{
			name:     "unlisted",
			app:      app{steps: "{setMirrorRoute: {name: x, match: [{}]}}", status: at(0)},
			want:     "> v1",
			problems: "UnlistedRoute",
		},
		{name: "too many", app: app{steps: many, status: at(0)}, want: "> v1", problems: "TooManyRoutes"},
	})
}

func TestPorts(t *testing.T) {
	container := func(ports string) string { return "[{name: main, ports: [" + ports + "]}]" }
	template := func(ports string) string { return "{spec: {containers: " + container(ports) + "}}" }
	half := updating + weights(50, 50)
	runCases(t, nil, []ruleCase{
		{
			name: "the default follows each revision",
			app:  app{template: template("{containerPort: 9090}"), status: half},
			docs: append(
				pods("v1"),
				pod{hash: "v2", containers: container("{containerPort: 9090}")}.doc(),
			),
			want: "> v2/9090/h1=50 v1=50",
		},
		{
			name: "never an injected sidecar",
			app:  app{status: promoted},
			want: "> v1",
			docs: []doc{
				pod{
					hash:       "v1",
					containers: "[{name: proxy, ports: [{containerPort: 15090}]}, {name: main, ports: [{containerPort: 8080}]}]",
				}.doc(),
			},
		},
		{
			name: "renamed by the update",
			app: app{
				config:   "{hosts: [a.test], port: web}",
				template: template("{name: web, containerPort: 8080}"),
				status:   half,
			},
			docs: append(
				pods("v1"),
				pod{hash: "v2", containers: container("{name: web, containerPort: 8080}")}.doc(),
			),
			want: "> v2/web/h1=50 v1/web/h1=50",
		},
		{
			name: "dropped by the update",
			app: app{
				config:   "{hosts: [a.test], port: http}",
				template: template("{name: web, containerPort: 1}"),
				status:   half,
			},
			docs: append(
				pods("v1"),
				pod{hash: "v2", containers: container("{name: web, containerPort: 1}")}.doc(),
			),
			want:     "> v1",
			problems: "MissingPort",
		},
		{
			name:     "missing before there are pods",
			app:      app{config: "{hosts: [a.test], port: htpp}"},
			want:     ">",
			problems: "MissingPort",
		},
		{name: "none declared", app: app{template: template("")}, want: ">", problems: "MissingPort"},
		{
			name:     "a number need not be declared",
			app:      app{config: "{hosts: [a.test], port: 81}", status: promoted},
			docs:     pods("v1"),
			want:     "> v1/81/h1",
			problems: "UndeclaredPort",
		},
		{
			name: "HTTP/2 by name",
			app:  app{status: promoted},
			docs: []doc{pod{hash: "v1", containers: container("{name: grpc-api, containerPort: 8080}")}.doc()},
			want: "> v1/8080/h2",
		},
		{
			name: "gRPC-Web is HTTP/1",
			app:  app{status: promoted},
			docs: []doc{pod{hash: "v1", containers: container("{name: grpc-web, containerPort: 8080}")}.doc()},
			want: "> v1",
		},
		{name: "HTTP/2 by appProtocol", app: app{canary: "stableService: s", status: promoted}, want: "> v1/8080/h2",
			docs: append(pods("v1"), service("s", "ports: [{port: 80, targetPort: http, appProtocol: kubernetes.io/h2c}]"))},
	})
}

func TestState(t *testing.T) {
	a := app{
		meta:   `uid: u, resourceVersion: "7"`,
		config: "{hosts: [a.test, '*.b.test'], minProxies: 2}",
		canary: "canaryMetadata: {labels: {version: canary}}",
		steps:  headerStep + ", {setWeight: 20}, {pause: {duration: 1h}}",
		status: updating + ", phase: Paused, currentStepIndex: 2" + weights(20, 80),
	}
	p := planned(
		t,
		a.doc(),
		replicaSet("app-v1", input.KindRollout, "app", "v1", "1", ""),
		replicaSet("app-v2", input.KindRollout, "app", "v2", "2", ""),
		replicaSet("app-v0", input.KindRollout, "app", "v0", "0", ""),
		pod{
			hash:   "v1",
			labels: "app.kubernetes.io/version: '1.0'",
		}.doc(),
		pod{name: "unready", hash: "v2", labels: "version: canary"}.doc(),
	)
	equal(t, "state", p.State(input.ID{Namespace: "ns", Name: "app"}), &traffic.State{
		ID: input.ID{
			Namespace: "ns",
			Name:      "app",
		},
		UID:             "u",
		ResourceVersion: "7",
		Strategy:        "canary",
		Phase:           "Paused",
		MinProxies:      2,
		Steps:           []string{"setHeaderRoute h", "setWeight 20", "pause 1h"},
		Step:            2,
		Asked: []traffic.Share{
			{Group: "v2", Role: traffic.Canary, Weight: 20},
			{Group: "v1", Role: traffic.Stable, Weight: 80},
		},
		Split: []traffic.Share{{Group: "v1", Role: traffic.Stable, Weight: 100}},
		Managed: []traffic.ManagedRoute{
			{
				Name: "h",
				Kind: traffic.HeaderRoute,
				Matches: []traffic.Match{
					{Headers: []traffic.Condition{{Name: "x-a", Text: traffic.Text{Op: traffic.Exact, Value: "a"}}}},
				},
			},
		},
		Revisions: []traffic.Revision{
			{Group: "v2", Hash: "v2", Number: "2", Version: "v2", ImageTag: "v2", Role: traffic.Canary, Pods: 1},
			{Group: "v1", Hash: "v1", Number: "1", Version: "1.0", ImageTag: "v1", Role: traffic.Stable, Pods: 1, Ready: 1},
		},
		Served: []traffic.Placement{
			{Gateway: "default", Hosts: []string{"*.b.test", "a.test"}, Tables: []string{"80/*", "80/a.test"},
				Clusters: []traffic.Cluster{"rollout/ns/app/v1/8080/h1", "rollout/ns/app/v2/8080/h1"}},
		},
		Next: &traffic.Next{Plugin: input.PluginName, Weight: 20, CanaryPods: 1},
	})
}

func TestNotes(t *testing.T) {
	for want, a := range map[string]app{
		"first deploy":      {steps: headerStep, meta: "annotations: {" + input.RevisionAnnotation + `: "1"}`, status: promoted},
		"no such VS":        {status: `conditions: [{type: InvalidSpec, status: "True", message: no such VS}]`},
		"do not wait for t": {meta: `annotations: {rollout-xds/config: ""}`, strategy: "{canary: {trafficRouting: {istio: {}}, steps: [{pause: {}}]}}", status: updating},
	} {
		if notes := planned(
			t,
			a.doc(),
		).State(input.ID{Namespace: "ns", Name: "app"}).
			Notes; len(notes) != 1 ||
			!strings.Contains(notes[0], want) {
			t.Errorf("notes %q, want one with %q", notes, want)
		}
	}
}

func TestImageTag(t *testing.T) {
	for image, want := range map[string]string{
		"a:1": "1", "host:5000/a": "latest", "host:5000/a:2@sha256:ff": "2", "a@sha256:0123456789abcdef": "0123456789ab", "": "",
	} {
		equal(t, image, imageTag(image), want)
	}
}
