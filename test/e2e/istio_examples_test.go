package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// istioRouters are the three ways to name a router, as patches of an example's Rollout.
var istioRouters = map[string]string{
	"istio":  "spec: {strategy: {canary: {trafficRouting: {plugins: null}}}}",
	"both":   "{}",
	"plugin": "spec: {strategy: {canary: {trafficRouting: {istio: null}}}}",
}

// istioExample is the files of a folder in deploy/examples, by name.
type istioExample map[string]string

// readIstioExample replaces pairs of texts in the files, and moves the pods to the lab's port.
func readIstioExample(t *testing.T, folder string, oldNew ...string) istioExample {
	t.Helper()
	replacer := strings.NewReplacer(append(oldNew, "containerPort: 8080", fmt.Sprint("containerPort: ", lab.Port))...)
	paths, _ := filepath.Glob(filepath.Join(lab.Root(), "deploy", "examples", folder, "*.yaml"))
	files := istioExample{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files[strings.TrimSuffix(filepath.Base(path), ".yaml")] = replacer.Replace(string(data))
	}
	return files
}

func (e istioExample) all() []string {
	return []string{e["namespaces"], e["services"], e["routes"], e["rollout"]}
}

func (e istioExample) release(version string) {
	e["rollout"] = strings.Replace(e["rollout"], "rollouts-demo:blue", "rollouts-demo:"+version, 1)
}

func istioResourceVersions(t *testing.T, l *lab.Lab, namespace string) string {
	t.Helper()
	return l.Kubectl(
		t,
		"get",
		"virtualservices,destinationrules",
		"--namespace",
		namespace,
		"-o",
		"jsonpath={.items[*].metadata.resourceVersion}",
	)
}

func TestIstioExamples(t *testing.T) {
	t.Parallel()
	ip := lab.IP(t)
	l := lab.Start(t, lab.Options{
		Cluster: lab.ClusterOptions{CRDs: []string{lab.IstioCRDs}}, Replicas: 1, PluginArgs: []string{"--max-hold=10m"},
		ServeArgs: []string{"--mesh-gateway", lab.DefaultGateway, "--bind-address", ip, "--port-offset", "21000"},
	})
	// The mesh gateway's Envoy speaks delta. This one has no config until a Gateway selects it.
	l.Replicas[0].StartEnvoy(t, lab.EnvoyOptions{
		Gateway: "istio-system/ingressgateway", SotW: true, NoWait: true,
		// A change of a filter chain would close its connections at once.
		Args: []string{"--drain-time-s", "0"},
	})

	for router, patch := range istioRouters {
		t.Run("header/"+router, func(t *testing.T) {
			t.Parallel()
			istioHeaderRoute(t, l, router, patch)
		})
		t.Run("mirror/"+router, func(t *testing.T) {
			t.Parallel()
			istioMirrorUnderGitOps(t, l, ip+":21080", router, patch)
		})
	}
	for router, port := range map[string]int{"istio": 3000, "plugin": 3002} {
		t.Run("connections/"+router, func(t *testing.T) {
			t.Parallel()
			istioConnections(t, l, ip, router, port)
		})
	}
	t.Run("wrong name", func(t *testing.T) {
		t.Parallel()
		istioWrongName(t, l)
	})
}

func istioHeaderRoute(t *testing.T, l *lab.Lab, router, patch string) {
	ns, files := l.Namespace(t), readIstioExample(t, "istio-header-route")
	files["rollout"] = lab.Merge(files["rollout"], patch)
	ns.Apply(files["services"], files["routes"])
	before := istioResourceVersions(t, l, ns.Name)
	ns.Apply(files["rollout"])
	app := ns.App("catalog", "catalog."+ns.Name)
	tester, beta := app.With("x-tester", "qa-7"), app.With("user-agent", "catalog-beta/2")

	app.AwaitHealthy()
	app.Await(lab.All("blue"))
	tester.Expect(lab.All("blue"))
	l.Replicas[0].AwaitStatus(t, app.ID(), "first update")
	load, testerLoad := app.Load(), tester.Load()

	files.release("yellow")
	ns.Apply(files["rollout"])
	app.AwaitPause(2)
	tester.Await(lab.All("yellow"))
	// A change outside the template raises the generation, and starts no update.
	app.Patch("spec: {revisionHistoryLimit: 3}")
	app.AwaitPause(2)
	tester.Expect(lab.All("yellow"))
	beta.Expect(lab.All("yellow"))
	app.With("x-tester", "dev-7").Expect(lab.All("blue"))
	if err := load.Counts().Check(lab.All("blue")); err != nil {
		t.Errorf("requests with no header: %v", err)
	}

	app.Promote()
	app.AwaitHealthy()
	app.Await(lab.All("yellow"))
	load.Stop()
	testerLoad.Stop()
	if after := istioResourceVersions(t, l, ns.Name); (after == before) != (router == "plugin") {
		t.Errorf("resourceVersions went from %s to %s; they must change exactly when the Rollout names Istio", before, after)
	}
}

func istioMirrorUnderGitOps(t *testing.T, l *lab.Lab, address, router, patch string) {
	ns, edge, host := l.Namespace(t), "edge-"+router, router+".example.com"
	files := readIstioExample(
		t,
		"istio-gitops-mirror",
		"orders-prod",
		ns.Name,
		"orders-edge",
		edge,
		"orders.example.com",
		host,
	)
	files["rollout"] = lab.Merge(files["rollout"], patch)
	l.Apply(t, "", files["namespaces"], files["services"], files["routes"])
	before := istioResourceVersions(t, l, edge)
	l.Apply(t, "", files["rollout"])
	app := ns.App("orders", host)
	app.Client = lab.NewClient(t, host, address)
	replay := app.With("x-replay", "true")
	app.AwaitHealthy()
	app.Await(lab.All("blue"))
	load := app.Load()

	files.release("yellow")
	l.Apply(t, "", files.all()...)
	stop, began := keepApplying(t, l, files), time.Now()
	app.AwaitPause(2)
	lab.Until(t, "the first copy", func() bool { replay.Send(); return len(ns.Received("yellow")) > 0 })

	// The requests are spread over many rounds of the loop.
	const requests = 100
	for i := range requests {
		if got := replay.Path("/replay/" + strconv.Itoa(i)).Send(); got.Version != "blue" {
			t.Fatalf("request %d was answered by %q with %d", i, got.Version, got.Status)
		}
		load.More(1)
	}
	lab.Await(t, "a copy of each request", func() error {
		copies := map[string]bool{}
		for _, got := range ns.Received("yellow") {
			if !got.Mirror || got.Header.Get("x-replay") != "true" {
				t.Fatalf("the canary got %+v", got)
			}
			copies[got.Path] = true
		}
		if delete(copies, "/"); len(copies) != requests {
			return fmt.Errorf("%d were copied", len(copies))
		}
		return nil
	})

	app.Promote()
	app.AwaitHealthy()
	app.Await(lab.All("yellow"))
	t.Logf("every manifest was applied again %d times in %s", stop(), time.Since(began).Round(time.Millisecond))
	load.Stop()
	if after := istioResourceVersions(t, l, edge); (after == before) != (router == "plugin") {
		t.Errorf("resourceVersion went from %s to %s; it must change exactly when the Rollout names Istio", before, after)
	}
}

// keepApplying overrides all other writers ten times a second, as an eager GitOps tool would.
func keepApplying(t *testing.T, l *lab.Lab, files istioExample) (stop func() (rounds int)) {
	done, result := make(chan struct{}), make(chan int, 1)
	go func() {
		rounds := 0
		defer func() { result <- rounds }()
		for tick := time.Tick(100 * time.Millisecond); ; rounds++ {
			select {
			case <-done:
				return
			case <-tick:
				l.Apply(t, "", files.all()...)
			}
		}
	}()
	stop = sync.OnceValue(func() int { close(done); return <-result })
	t.Cleanup(func() { stop() })
	return stop
}

func istioWrongName(t *testing.T, l *lab.Lab) {
	ns := l.Namespace(t)
	files := readIstioExample(t, "istio-header-route")
	files["rollout"] = lab.Merge(
		files["rollout"],
		"spec: {strategy: {canary: {trafficRouting: {istio: {virtualService: {name: catalog-vsvc}}}}}}",
	)
	file := lab.WriteFile(t, t.TempDir(), "all.yaml", strings.Join(files.all(), "\n---\n"))
	check := lab.Run(t, lab.Binary(t), "check", "--mesh-gateway", lab.DefaultGateway, "-f", file)
	if check.Status != 1 || !strings.Contains(check.Stdout, `did you mean "catalog"?`) {
		t.Errorf("check gave %+v", check)
	}

	ns.Apply(files.all()...)
	status := ns.App("catalog", "").
		AwaitRollout("to be refused by Argo", func(s lab.Status) bool { return s.Phase == "Degraded" })
	l.Replicas[0].AwaitStatus(t, ns.Name+"/catalog", "InvalidSpec", `"catalog-vsvc" not found`, `did you mean "catalog"?`)
	t.Log(status.Message)
}

// The examples must be free of Problems, with the flags that their comments give.
func TestIstioExamplesPassCheck(t *testing.T) {
	t.Parallel()
	for _, folder := range []string{"istio-header-route", "istio-version-metrics", "istio-gitops-mirror"} {
		out := lab.Output(
			t,
			lab.Binary(t),
			"check",
			"--mesh-gateway",
			lab.DefaultGateway,
			"-o",
			"json",
			"-f",
			filepath.Join(lab.Root(), "deploy", "examples", folder),
		)
		if !json.Valid([]byte(out)) || strings.Contains(out, `"severity"`) {
			t.Errorf("%s: %s", folder, out)
		}
	}
}
