package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// script plays Argo's part for one Rollout in a watched folder.
type script struct {
	lab.Client
	t       *testing.T
	files   *lab.Files
	rollout lab.Rollout
	pods    map[string]string
	writes  int
}

func startScript(t *testing.T, envoy lab.EnvoyOptions, r lab.Rollout) *script {
	t.Helper()
	files := lab.StartFiles(t, lab.FilesOptions{Envoy: envoy})
	s := &script{Client: files.Client("app.default.test"), t: t, files: files, rollout: r, pods: map[string]string{}}
	s.addPod("v1")
	s.write(promotedTo("v1"))
	s.Await(lab.All("v1"))
	return s
}

// addPod starts a revision whose hash is its version. It appears with the next write.
func (s *script) addPod(version string) *lab.Backend {
	backend := lab.StartBackend(s.t, version)
	s.pods[version] = backend.Pod("default", "app", version)
	return backend
}

// write replaces the status and the pods at once, and waits until every proxy has acknowledged the result.
func (s *script) write(status string) {
	s.t.Helper()
	s.writes++
	s.rollout.Status = status
	version := strconv.Itoa(s.writes)
	documents := []string{lab.Merge(s.rollout.YAML(), fmt.Sprintf("metadata: {resourceVersion: %q}", version))}
	for _, pod := range s.pods {
		documents = append(documents, pod)
	}
	s.files.Write("app.yaml", documents...)
	s.awaitReport(func(r admin.Report) bool {
		return slices.ContainsFunc(r.Rollouts, func(one admin.Rollout) bool {
			return one.Name == "app" && one.ResourceVersion == version && len(one.Held) == 0
		})
	})
}

func (s *script) awaitReport(wanted func(admin.Report) bool) {
	s.t.Helper()
	lab.Await(s.t, "the proxies' acknowledgement", func() error {
		var report admin.Report
		if s.files.Replica.JSON(s.t, "/v1/rollouts", &report); !wanted(report) {
			return fmt.Errorf("%+v", report)
		}
		return nil
	})
}

func promotedTo(hash string) string {
	return fmt.Sprintf("{stableRS: %s, currentPodHash: %[1]s}", hash)
}

func splitAt(step int, stable string, stableWeight int, canary string, canaryWeight int) string {
	return fmt.Sprintf("{stableRS: %s, currentPodHash: %s, currentStepIndex: %d, canary: {weights: "+
		"{stable: {podTemplateHash: %[1]s, weight: %[4]d}, canary: {podTemplateHash: %[2]s, weight: %[5]d}}}}",
		stable, canary, step, stableWeight, canaryWeight)
}

func TestWeightsAreMet(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		s := startScript(t, envoy, lab.Rollout{Canary: "trafficRouting: {maxTrafficWeight: 1000}"})
		s.addPod("v2")
		for _, weight := range []int{100, 500} {
			s.write(splitAt(0, "v1", 1000-weight, "v2", weight))
			s.Await(lab.Split{"v1": float64(1000 - weight), "v2": float64(weight)})
		}

		s.write(splitAt(0, "v1", 999, "v2", 1))
		rare := lab.Split{"v1": 999, "v2": 1}
		s.Await(rare)
		// 16,000 requests tell 1 in 1,000 from 1 in 100, and miss the canary once in nine million runs.
		counts := s.Sample(16_000)
		if err := counts.Check(rare); err != nil || counts.Versions["v2"] == 0 {
			t.Fatalf("1 in 1,000 gave %v (%v)", counts, err)
		}
	})
}

func TestHeaderAndMirrorRoutesAreMet(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		s := startScript(t, envoy, lab.Rollout{Steps: []string{
			`{setHeaderRoute: {name: header, match: [{headerName: x-exact, headerValue: {exact: a.c}},
				{headerName: x-prefix, headerValue: {prefix: a.c}}, {headerName: x-regex, headerValue: {regex: a.c}}]}}`,
			`{setMirrorRoute: {name: mirror, percentage: 35, match: [{method: {exact: GET}, path: {prefix: /copy}, headers: {x-copy: {exact: "1"}}}]}}`,
		}})
		v2 := s.addPod("v2")
		s.write(splitAt(0, "v1", 100, "v2", 0))
		for _, c := range []struct{ header, value, want string }{
			{"x-exact", "a.c", "v2"}, {"x-prefix", "a.cd", "v2"}, {"x-regex", "abc", "v2"},
			{"x-exact", "a.cd", "v1"}, {"x-prefix", "abc", "v1"}, {"x-regex", "abcd", "v1"},
		} {
			s.With(c.header, c.value).Await(lab.All(c.want))
		}

		s.write(splitAt(1, "v1", 80, "v2", 20))
		split := lab.Split{"v1": 80, "v2": 20}
		s.Await(split)
		for _, other := range []lab.Client{s.Path("/copy"), s.With("x-copy", "1"), s.With("x-copy", "1").Path("/copy").Method("POST")} {
			other.Sample(50)
		}
		if err := s.With("x-copy", "1").Path("/copy/me").Sample(1000).Check(split); err != nil {
			t.Fatal("mirrored requests should follow the split: ", err)
		}
		copies := func() []lab.Received {
			return slices.DeleteFunc(v2.Received(), func(r lab.Received) bool { return !r.Mirror })
		}
		lab.Until(t, "35% of the requests copied", func() bool { return lab.Plausible(len(copies()), 1000, 0.35) })
		for _, r := range copies() {
			if r.Path != "/copy/me" || r.Host != "app.default.test" {
				t.Fatalf("copied %+v", r)
			}
		}
	})
}

func TestTwoHundredChangesFailNoRequest(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		s := startScript(t, envoy, lab.Rollout{Steps: []string{lab.Weight(50), lab.Weight(80), lab.Header, lab.Mirror}})
		loads := []*lab.Load{s.LoadAt(3, 0), s.Canary().LoadAt(1, 0)}
		change := func(status string) {
			s.write(status)
			loads[0].More(5)
		}
		stable := "v1"
		for round := range 25 {
			canary := fmt.Sprint("v", round+2)
			s.addPod(canary)
			ready := s.pods[canary]
			change(splitAt(0, stable, 50, canary, 50)) // a new cluster and its weight at once
			change(splitAt(1, stable, 20, canary, 80))
			change(splitAt(2, stable, 20, canary, 80))
			last := splitAt(3, stable, 20, canary, 80)
			change(last)
			s.pods[canary] = lab.Merge(ready, lab.Terminating)
			change(last)
			s.pods[canary] = ready
			change(last)
			lab.Until(t, "the canary back", func() bool { return s.Canary().Send().Version == canary })

			loser, end := canary, lab.Merge(last, "abort: true")
			if round%2 == 0 {
				loser, stable, end = stable, canary, promotedTo(canary)
			}
			change(end)
			delete(s.pods, loser)
			change(end)
		}
		s.Await(lab.All(stable))
		t.Log(loads[0].Stop().Total()+loads[1].Stop().Total(), "requests")
		lab.Until(t, "all but stable's cluster and the last 16 that retired removed", func() bool {
			return strings.Count(s.files.Envoy.Get(t, "/clusters"), "::added_via_api::true") == 1+16
		})
	})
}

// routes returns the tables that Envoy holds, without the notes on when they came.
func routes(t *testing.T, e *lab.Envoy) (all []string) {
	t.Helper()
	var dump struct {
		Configs []struct {
			Table json.RawMessage `json:"route_config"`
		}
	}
	if err := json.Unmarshal(
		[]byte(e.Get(t, "/config_dump?resource=dynamic_route_configs")),
		&dump,
	); err != nil ||
		len(dump.Configs) == 0 {
		t.Fatalf("no tables: %v", err)
	}
	for _, config := range dump.Configs {
		var sorted map[string]any
		if err := json.Unmarshal(config.Table, &sorted); err != nil {
			t.Fatal(err)
		}
		all = append(all, fmt.Sprint(sorted))
	}
	slices.Sort(all)
	return all
}

func TestARestartInMidRolloutChangesNothing(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		envoy.Args = []string{"--component-log-level", "upstream:debug"}
		s := startScript(t, envoy, lab.Rollout{Steps: []string{lab.Header, lab.Mirror, lab.Weight(30)}})
		s.addPod("v2")
		s.write(splitAt(2, "v1", 70, "v2", 30))
		s.LoadAt(2, 0)
		// Envoy drops what it already has, but counts or logs that it came.
		received := func() [3]int {
			log := s.files.Envoy.Log()
			return [3]int{
				strings.Count(log, "lds: add/update listener"),
				strings.Count(log, "cds: add/update cluster"),
				s.files.Envoy.Stat(t, ".rds.", "update_success"),
			}
		}
		before, receivedBefore := routes(t, s.files.Envoy), received()

		s.files.Replica.Restart()
		s.awaitReport(func(r admin.Report) bool { return len(r.Proxies) == 1 && r.Proxies[0].UpToDate() })
		s.Await(lab.Split{"v1": 70, "v2": 30})
		s.Canary().Expect(lab.All("v2"))
		if after := routes(t, s.files.Envoy); !slices.Equal(before, after) {
			t.Errorf("Envoy held\n%v\nand now holds\n%v", before, after)
		}
		if envoy.SotW { // It is sent everything, which shows that the counts would notice.
			lab.Until(t, "everything sent again", func() bool {
				now := received()
				return now[0] > receivedBefore[0] && now[1] > receivedBefore[1] && now[2] > receivedBefore[2]
			})
		} else if now := received(); now != receivedBefore {
			t.Errorf("the listeners, clusters and tables received went from %v to %v", receivedBefore, now)
		}
	})
}

func TestARestartedServerRemovesNoClusterThatARouteStillNames(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		s := startScript(t, envoy, lab.Rollout{})
		s.addPod("v2")
		s.write(splitAt(0, "v1", 50, "v2", 50))
		s.LoadAt(2, 0)

		// While the server is down, both of Envoy's clusters go and a new one comes.
		s.files.Replica.Kill()
		s.rollout.Status = promotedTo("v3")
		s.files.Write("app.yaml", s.rollout.YAML(), lab.StartBackend(t, "v3").Pod("default", "app", "v3"))
		s.files.Replica.Restart()
		s.Await(lab.All("v3"))
		lab.Until(
			t,
			"the old clusters removed",
			func() bool { return strings.Count(s.files.Envoy.Get(t, "/clusters"), "::added_via_api::true") == 1 },
		)
	})
}

func TestARejectedTableHoldsUpNoOtherHost(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		// This Envoy takes smaller regular expressions than the server knows.
		envoy.Args = []string{
			"--config-yaml",
			`{layered_runtime: {layers: [{name: strict, static_layer: {re2.max_program_size.error_level: 300}}]}}`,
		}
		s := startScript(t, envoy, lab.Rollout{})
		picky := lab.Rollout{Name: "picky", Status: promotedTo("a"), Steps: []string{
			`{setHeaderRoute: {name: header, match: [{headerName: x-id, headerValue: {regex: "[a-z]{400}"}}]}}`,
		}}
		pods := []string{
			lab.StartBackend(t, "a").Pod("default", "picky", "a"),
			lab.StartBackend(t, "b").Pod("default", "picky", "b"),
		}
		s.files.Write("picky.yaml", append(pods, picky.YAML())...)
		other := s.Host("picky.default.test")
		other.Await(lab.All("a"))
		s.Load()
		other.Load()

		picky.Status = splitAt(0, "a", 0, "b", 100)
		s.files.Write("picky.yaml", append(pods, picky.YAML())...)
		s.files.Replica.AwaitStatus(t, "default/picky", s.files.Envoy.ID, "rejected", "program size")
		rejections := s.files.Envoy.Stat(t, "picky", "update_rejected")

		s.addPod("v2")
		for weight := range 5 {
			s.write(splitAt(0, "v1", 4-weight, "v2", weight))
		}
		s.Await(lab.All("v2"))
		other.Expect(lab.All("a"))
		if now := s.files.Envoy.Stat(t, "picky", "update_rejected"); rejections != 1 || now != 1 {
			t.Errorf("Envoy rejected the table %d times, and %d by the end; want once", rejections, now)
		}

		picky.Steps = nil
		s.files.Write("picky.yaml", append(pods, picky.YAML())...)
		other.Await(lab.All("b"))
	})
}

func TestAFrozenProxyDelaysNoOther(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		s := startScript(t, envoy, lab.Rollout{})
		// A second Envoy would share the first one's address, so this one only listens to the server.
		stalled := s.files.Replica.StartFakeProxy(t, lab.DefaultGateway, "stalled")
		s.awaitReport(func(r admin.Report) bool { return len(r.Proxies) == 2 && len(r.Rollouts[0].Held) == 0 })
		stalled.Hold()
		s.Load()
		for _, version := range []string{"v2", "v3", "v4"} {
			s.rollout.Status = promotedTo(version)
			s.files.Write("app.yaml", s.rollout.YAML(), lab.StartBackend(t, version).Pod("default", "app", version))
			s.Await(lab.All(version))
		}
		s.files.Replica.AwaitStatus(t, "default/app", "no acknowledgement from proxy stalled")
	})
}

func TestKubectlMovesTrafficThroughAReadOnlyAccount(t *testing.T) {
	t.Parallel()
	cluster := lab.StartCluster(t, lab.ClusterOptions{Bare: true})
	replica := lab.Serve(
		t,
		lab.ServeOptions{
			Args:     []string{"--kubeconfig", cluster.Account(t, lab.ReadAll)},
			Gateways: lab.Gateways(t, "delta", "sotw"),
		},
	)
	for _, name := range []string{"delta", "sotw"} {
		client := replica.StartEnvoy(t, lab.EnvoyOptions{Gateway: name, SotW: name == "sotw"}).Client(t, name+".default.test")
		cluster.Kubectl(
			t,
			"apply",
			"-f",
			lab.WriteFile(t, lab.TempDir(t), "rollout.yaml", lab.Rollout{Name: name, Gateway: name}.YAML()),
		)
		for _, version := range []string{"v1", "v2"} {
			cluster.Apply(t, "default", lab.StartBackend(t, version).Pod("default", name, version))
		}
		setStatus := func(status string) {
			cluster.Kubectl(
				t,
				"patch",
				"rollout",
				name,
				"-n",
				"default",
				"--subresource=status",
				"--type=merge",
				"-p",
				"status: "+status,
			)
		}
		setStatus(promotedTo("v1"))
		client.Await(lab.All("v1"))
		client.Load()
		setStatus(splitAt(0, "v1", 75, "v2", 25))
		client.Await(lab.Split{"v1": 75, "v2": 25})
	}
}
