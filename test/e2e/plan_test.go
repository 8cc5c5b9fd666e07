package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/inspect"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// planFlags let one server serve every example.
var planFlags = []string{
	"--mesh-gateway",
	lab.DefaultGateway,
	"--gateway-class",
	"gke-l7-global-external-managed",
	"--port-offset",
	"22000",
}

func TestPlanAgreesWithTheController(t *testing.T) {
	t.Parallel()
	// Two more Rollouts, for the rules of scaling that no example needs.
	cases := map[string][]string{
		"scaling": {lab.Rollout{Name: "scaling", Canary: "{dynamicStableScale: true}", Steps: []string{
			lab.Header,
			lab.ScaleOne,
			lab.Mirror,
			"{setCanaryScale: {replicas: 0}}",
			lab.Weight(30),
			"{setCanaryScale: {matchTrafficWeight: true}}",
			"{setHeaderRoute: {name: header}}",
			lab.Weight(100),
		}}.YAML()},
		"pods": {
			lab.Merge(
				lab.Rollout{
					Name:     "pods",
					Replicas: 3,
					Canary:   "{trafficRouting: null}",
					Steps:    []string{lab.Weight(10), lab.Weight(50), lab.Weight(90)},
				}.YAML(),
				`metadata: {annotations: {rollout-xds/config: "hosts: [pods.test]"}}`,
			),
		},
	}
	files, _ := filepath.Glob(filepath.Join(lab.Root(), "deploy", "examples", "*", "*.yaml"))
	if len(files) == 0 {
		t.Fatal("there are no examples")
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		folder, text := filepath.Base(
			filepath.Dir(file),
		), strings.ReplaceAll(
			string(data),
			"containerPort: 8080",
			fmt.Sprint("containerPort: ", lab.Port),
		)
		cases[folder] = append(cases[folder], strings.Split(text, "\n---\n")...)
	}
	// comparePlan walks one Rollout. TestThreeServicesAreReleasedTogether walks these.
	delete(cases, "three-services")
	l := lab.Start(t, lab.Options{
		Cluster: lab.ClusterOptions{CRDs: []string{lab.IstioCRDs, lab.GatewayAPICRDs}}, Replicas: 1,
		ServeArgs: append([]string{"--bind-address", lab.IP(t)}, planFlags...), PluginArgs: []string{"--max-hold=10m"},
	})
	for name, documents := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			comparePlan(t, l, documents)
		})
	}
}

func comparePlan(t *testing.T, l *lab.Lab, documents []string) {
	file := lab.WriteFile(t, t.TempDir(), "all.yaml", strings.Join(documents, "\n---\n"))
	var plan inspect.Plan
	if err := json.Unmarshal(
		[]byte(lab.Output(t, lab.Binary(t), append([]string{"plan", "-o", "json", "-f", file}, planFlags...)...)),
		&plan,
	); err != nil ||
		len(plan.Rollouts) != 1 {
		t.Fatalf("want the plan of one Rollout, got %+v, %v", plan, err)
	}
	walk, ns := plan.Rollouts[0], l.Namespace(t)
	steps := walk.Rows[1 : len(walk.Rows)-2]
	var manifest string
	for _, document := range documents {
		if walk.Namespace != "default" {
			document = strings.ReplaceAll(document, walk.Namespace, ns.Name)
		}
		if slices.Contains(strings.Split(document, "\n"), "kind: Rollout") {
			manifest = lab.Merge(document, "metadata: {namespace: "+ns.Name+"}")
		} else {
			ns.Apply(document)
		}
	}
	manifest, pauses := pauseAfterEachStep(t, manifest)
	ns.Apply(manifest)
	app := ns.App(walk.Name, "")
	old := app.AwaitHealthy().StableRS

	var state traffic.State
	agrees := func(row inspect.Row, newHash string) {
		t.Helper()
		version := app.Status().ResourceVersion
		lab.Await(t, "the traffic that plan gives for stage "+row.Stage.String(), func() error {
			var answer admin.Answer
			l.Replicas[0].JSON(t, "/v1/rollouts/"+app.ID()+"/wait?timeout=100ms&resourceVersion="+version, &answer)
			if answer.Rollout == nil {
				return fmt.Errorf("resourceVersion %s is not served yet", version)
			}
			state = *answer.Rollout
			got := inspect.Row{Stage: row.Stage, Step: row.Step, Split: state.Split, Managed: state.Managed}
			for i, share := range got.Split {
				if got.Split[i].Group = map[string]string{old: "old", newHash: "new"}[share.Group]; len(got.Split) == 1 &&
					len(row.Split) == 1 {
					got.Split[i].Weight = row.Split[0].Weight
				}
			}
			if state.Guard != nil && state.Guard.Trial != nil && state.Guard.Trial.Kind != traffic.Idle {
				got.Trial = state.Guard.Trial
			}
			// A State does not say which routes are rescued, and the real revisions have other hashes.
			unknown := cmp.Options{
				cmpopts.IgnoreFields(inspect.Row{}, "Rescued"),
				cmpopts.IgnoreFields(traffic.Trial{}, "ID", "Canary", "Stable"),
			}
			if diff := cmp.Diff(row, got, unknown); diff != "" {
				return fmt.Errorf("-plan +served:\n%s", diff)
			}
			return nil
		})
	}
	lab.Await(t, "a gateway", func() error {
		if agrees(walk.Rows[0], ""); len(state.Served) == 0 {
			return fmt.Errorf("%v", state.Problems)
		}
		return nil
	})
	for _, at := range state.Served {
		if at.Gateway != lab.DefaultGateway {
			l.Replicas[0].StartEnvoy(t, lab.EnvoyOptions{Gateway: at.Gateway})
		}
	}

	update := app.SetImage("next").CurrentPodHash
	for i, row := range steps {
		app.AwaitPause(pauses[i])
		agrees(row, update)
		app.Promote()
	}
	app.AwaitHealthy()
	agrees(walk.Rows[len(walk.Rows)-2], update)

	old, update = update, app.SetImage("bad").CurrentPodHash
	app.AwaitPause(pauses[0])
	app.Abort()
	app.AwaitAborted()
	agrees(walk.Rows[len(walk.Rows)-1], update)
}

// pauseAfterEachStep makes Argo stand still wherever plan has a row, and gives the index of each
// such pause. Analyses move no traffic, and are taken out.
func pauseAfterEachStep(t *testing.T, manifest string) (string, []int) {
	var r struct {
		Spec struct {
			Strategy struct {
				Canary *struct{ Steps []map[string]json.RawMessage }
			}
		}
	}
	if err := yaml.Unmarshal([]byte(manifest), &r); err != nil {
		t.Fatal(err)
	}
	if r.Spec.Strategy.Canary == nil {
		return lab.Merge(manifest, "spec: {strategy: {blueGreen: {autoPromotionEnabled: false}}}"), []int{0}
	}
	var steps []string
	var pauses []int
	for _, step := range r.Spec.Strategy.Canary.Steps {
		if step["pause"] == nil && step["analysis"] == nil {
			data, _ := json.Marshal(step)
			steps = append(steps, string(data))
		}
		pauses, steps = append(pauses, len(steps)), append(steps, lab.Pause)
	}
	return lab.Merge(
		manifest,
		"spec: {strategy: {canary: {analysis: null, steps: ["+strings.Join(steps, ", ")+"]}}}",
	), pauses
}
