package rollout

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func decodeYAML(t testing.TB, kind input.Kind, text string) (input.Object, error) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return input.Decode(kind, data)
}

func TestDecodeNamesTheWrongField(t *testing.T) {
	const m = "metadata: {name: a}\n"
	for _, tc := range []struct {
		kind       input.Kind
		yaml, want string
	}{
		{input.KindRollout, m + `spec: {strategy: {canary: {steps: [{pause: {}}, {setWeight: "20"}]}}}`, "spec.strategy.canary.steps[1].setWeight: must be a whole number, not a string"},
		{input.KindRollout, m + `spec: {strategy: {canary: {steps: [{setWeight: 0.5}]}}}`, "spec.strategy.canary.steps[0].setWeight: must be a whole number within range, not 0.5"},
		{input.KindRollout, m + `spec: {strategy: {canary: {steps: {setWeight: 1}}}}`, "spec.strategy.canary.steps: must be a list, not an object"},
		{input.KindRollout, m + `spec: {strategy: {canary: {steps: [{pause: {duration: [1]}}]}}}`, "spec.strategy.canary.steps[0].pause.duration: must be a whole number or a string, not a list"},
		{input.KindRollout, m + `spec: {template: {metadata: {labels: {canary: true}}}}`, "spec.template.metadata.labels.canary: must be a string, not a boolean; put it in quotes"},
		{input.KindRollout, m + `spec: {template: {spec: {containers: [{ports: [{containerPort: 70000}]}]}}}`, "spec.template.spec.containers[0].ports[0].containerPort: must be a whole number within range, not 70000"},
		{input.KindRollout, m + `spec: 3`, "spec: must be an object, not a number"},
		{input.KindRollout, `metadata: {name: A/b}`, `metadata.name: "A/b" may hold only lower-case letters, digits, '-' and '.'`},
		{input.KindRollout, `metadata:`, "metadata.name: is missing"},
		{input.KindHTTPRoute, `spec: {}`, "metadata.name: is missing"},
		{input.KindPod, `metadata: {name: a, creationTimestamp: today}`, "metadata.creationTimestamp: must be a time such as 2006-01-02T15:04:05Z"},
		{input.KindPod, m + `status: {podIP: localhost}`, `status.podIP: "localhost" is not an IP address`},
		{input.KindService, m + `spec: {ports: [{name: a}]}`, "spec.ports[0].port: is missing"},
		{input.KindSecret, m + `data: {tls.crt: "%%%"}`, "data.tls.crt: must be base64"},
	} {
		_, err := decodeYAML(t, tc.kind, tc.yaml)
		if _, ok := errors.AsType[*input.FieldError](err); !ok || err.Error() != tc.want {
			t.Errorf("%s:\n got %v\nwant %s", tc.yaml, err, tc.want)
		}
	}
}

func TestDecodeDropsWhatIsOfNoUse(t *testing.T) {
	for kind, text := range map[input.Kind]string{KindSecret: "data: {password: cHc=}", KindPod: "status: {phase: Failed}", KindEndpointSlice: "addressType: IPv4"} {
		if object, err := decodeYAML(t, kind, "metadata: {name: a}\n"+text); object != nil || err != nil {
			t.Errorf("%s: got %v, %v", kind, object, err)
		}
	}
}

func TestDecodePod(t *testing.T) {
	got := doc{input.KindPod, `
metadata: {name: p, Namespace: wrong-case, creationTimestamp: null, annotations: {big: x}, ownerReferences: [{kind: Job, name: j}, {kind: ReplicaSet, name: r, controller: true}]}
spec:
  initContainers: [{name: once}, {name: sidecar, restartPolicy: Always}]
  containers: [{name: main, image: i, lifecycle: {preStop: {sleep: {seconds: 1}}}, ports: [{containerPort: 53, protocol: UDP}, {name: http, containerPort: 80}]}]
status: {podIP: 10.0.0.1, conditions: [{type: ContainersReady, status: "False"}, {type: Ready, status: "True"}]}`}.object(t)
	equal[input.Object](t, "pod", got, &input.Pod{
		Meta: input.Meta{
			Ref:   input.Ref{Kind: input.KindPod, ID: input.ID{Namespace: "default", Name: "p"}},
			Owner: input.Ref{Kind: input.KindReplicaSet, ID: input.ID{Namespace: "default", Name: "r"}},
		},
		Containers: []input.Container{
			{Name: "main", Image: "i", Ports: []input.ContainerPort{{Name: "http", Number: 80}}, PreStop: true},
			{Name: "sidecar"},
		},
		IP:    "10.0.0.1",
		Ready: true,
	})
}

// Each value of valid objects is replaced by one of another type: the result is an error or a whole Plan.
func TestAnyValueMayBeWrong(t *testing.T) {
	rng, p := rand.New(rand.NewPCG(1, 0)), NewPlanner(Options{Gateways: testOptions().Gateways, MeshGateway: "mesh"})
	key := regexp.MustCompile(`"[^"]+":`)
	for range 60 {
		d := randomDoc(rng)
		data, _ := yaml.YAMLToJSON([]byte(d.yaml))
		for _, at := range key.FindAllIndex(data, -1) {
			for _, value := range []string{"null", "-1", `""`, "[null]", "{}"} {
				// The old value stays, under a name that is not read.
				object, err := input.Decode(d.kind, fmt.Appendf(nil, `%s%s,"x":%s`, data[:at[1]], value, data[at[1]:]))
				if _, named := errors.AsType[*input.FieldError](err); err != nil && !named {
					t.Errorf("%s%s: %v names no field", data[:at[1]], value, err)
				}
				if object != nil {
					p.Put(object)
					p.Flush()
				}
			}
		}
		checkWhole(t, p)
	}
}

// BenchmarkPods reports what 20,000 pods of a usual size add to the heap of a Planner.
func BenchmarkPods(b *testing.B) {
	container := `{name: %s, image: "registry.example.com/team/%[1]s:1.2.3", ports: [{name: %[1]s, containerPort: 8080}], env: [` + strings.Repeat(
		"{name: SOME_SETTING, value: some-value},",
		40,
	) + "]}"
	data, _ := yaml.YAMLToJSON([]byte(pod{
		name:       "NAME-5d9c7b6f8d-SUFFIX",
		app:        "NAME",
		hash:       "5d9c7b6f8d",
		containers: "[" + fmt.Sprintf(container, "http") + ", " + fmt.Sprintf(container, "proxy") + "]",
		labels:     "app.kubernetes.io/name: NAME, app.kubernetes.io/version: 1.2.3, app.kubernetes.io/managed-by: Helm, team: payments, security.istio.io/tlsMode: istio",
		meta: `uid: 0f8fad5b-d9cb-469f-a165-70867728950e, resourceVersion: "123456789", annotations: {big: ` + strings.Repeat(
			"x",
			4000,
		) + "}",
	}.doc().yaml))
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		before, p := heap(), NewPlanner(Options{})
		for i := range 20_000 {
			object, err := input.Decode(
				input.KindPod,
				[]byte(strings.NewReplacer("SUFFIX", fmt.Sprint(i), "NAME", fmt.Sprint("app", i/4)).Replace(string(data))),
			)
			if err != nil {
				b.Fatal(err)
			}
			p.Put(object)
		}
		b.ReportMetric(heap()-before, "MiB")
		b.ReportMetric(float64(len(data)), "bytes/pod")
		runtime.KeepAlive(p)
	}
}
