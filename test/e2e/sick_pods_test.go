package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

var answers503 = lab.Behaviour{Status: http.StatusServiceUnavailable}

// podsRig serves a Rollout from files, with a file for each pod. A pod's version is its hash.
type podsRig struct {
	*lab.Files
	client lab.Client
}

func startPodsRig(t *testing.T, envoy lab.EnvoyOptions, rollout string, pods ...*lab.Backend) podsRig {
	t.Helper()
	files := map[string]string{"app.yaml": rollout}
	for _, pod := range pods {
		files[pod.Name+".yaml"] = pod.Pod("default", "app", pod.Version)
	}
	f := lab.StartFiles(t, lab.FilesOptions{Files: files, Envoy: envoy})
	return podsRig{f, f.Client(rescueHost)}
}

func promotedWith(config string) string {
	return lab.Rollout{Config: config, Status: "{stableRS: v1, currentPodHash: v1}"}.YAML()
}

func startBackends(t *testing.T, version string, n int) (pods []*lab.Backend) {
	t.Helper()
	for range n {
		pods = append(pods, lab.StartBackend(t, version))
	}
	return pods
}

func (r podsRig) ejected(t *testing.T) int {
	t.Helper()
	return r.Envoy.Stat(t, "outlier_detection.ejections_active")
}

func TestOneSickPodOfFourFailsFewRequests(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config, envoy string
		sick          lab.Behaviour
	}{
		"503":                      {sick: answers503},
		"503, on the oldest Envoy": {sick: answers503, envoy: oldestEnvoy},
		"502":                      {sick: lab.Behaviour{Status: http.StatusBadGateway}},
		"times out":                {sick: rescueHang, config: "timeout: 2s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pods := startBackends(t, "v1", 4)
			pods[0].Behave(c.sick)
			r := startPodsRig(t, lab.EnvoyOptions{Tool: c.envoy}, promotedWith(c.config), pods...)
			counts := r.client.Sample(2000)
			t.Logf("%d of %d requests failed", counts.Failed, counts.Total())
			if counts.Failed == 0 || counts.Failed >= 20 {
				t.Errorf("clients got %v", counts)
			}
			// The manual names these.
			scrape := r.Envoy.Get(t, "/stats/prometheus?filter=outlier_detection")
			for _, name := range []string{"active", "enforced_total"} {
				series := `envoy_cluster_outlier_detection_ejections_` + name + `\{.*rollout="app".*\} [1-9]`
				if !regexp.MustCompile(series).MatchString(scrape) {
					t.Errorf("no series fits %s in\n%s", series, scrape)
				}
			}
		})
	}
}

func TestAPodIsNotEjectedForA500OrWhenEjectionIsOff(t *testing.T) {
	t.Parallel()
	for config, how := range map[string]lab.Behaviour{"": answers500, "backend: {ejectAfter: 0}": answers503} {
		pods := startBackends(t, "v1", 2)
		pods[0].Behave(how)
		r := startPodsRig(t, lab.EnvoyOptions{}, promotedWith(config), pods...)
		if counts := r.client.Sample(200); counts.Failed < 90 || r.ejected(t) > 0 {
			t.Errorf("with %q and status %d, clients got %v", config, how.Status, counts)
		}
	}
}

func TestAPodThatCannotBeReachedIsEjected(t *testing.T) {
	t.Parallel()
	refuses := lab.StartBackend(t, "v1")
	refuses.Close()
	pods := append(startBackends(t, "v1", 2), refuses, lab.StartLostBackend(t, "v1"))
	r := startPodsRig(t, lab.EnvoyOptions{}, promotedWith(""), pods...)
	load := r.client.LoadAt(8, 0)
	lab.Until(t, "both to be ejected", func() bool { return r.ejected(t) == 2 })
	// Some requests meet both pods, and then a healthy one.
	if counts := load.Stop(); counts.Failed > 0 {
		t.Errorf("clients got %v", counts)
	}
	failures := r.Envoy.Stat(t, "cluster.rollout/", "upstream_cx_connect_fail")
	r.client.Expect(lab.All("v1"))
	if now := r.Envoy.Stat(t, "cluster.rollout/", "upstream_cx_connect_fail"); now > failures+8 {
		t.Errorf("failed connections went from %d to %d", failures, now)
	}
}

func TestTheLastPodIsNeverLeftOut(t *testing.T) {
	t.Parallel()
	pods := startBackends(t, "v1", 3)
	for _, pod := range pods {
		pod.Behave(answers503)
	}
	r := startPodsRig(t, lab.EnvoyOptions{}, promotedWith(""), pods...)
	r.client.Sample(200)
	last := r.client.Send().Pod
	if r.ejected(t) != 2 || last == "" {
		t.Fatalf("%d of 3 pods are ejected, and pod %q answers", r.ejected(t), last)
	}

	// Only ejected pods remain.
	r.Remove(last + ".yaml")
	lab.Until(t, "the pod to go", func() bool { return r.Envoy.Stat(t, "cluster.rollout/", "membership_total") == 2 })
	for _, pod := range pods {
		pod.Behave(lab.Behaviour{})
	}
	r.client.Expect(lab.All("v1"))
}

func TestASharedOutageDoesNotHeapTheLoadOnOnePod(t *testing.T) {
	t.Parallel()
	pods := startBackends(t, "v1", 8)
	for _, pod := range pods {
		pod.Behave(answers503)
	}
	r := startPodsRig(t, lab.EnvoyOptions{}, promotedWith(""), pods...)
	r.client.Sample(200)
	answered := map[string]bool{}
	for range 40 {
		answered[r.client.Send().Pod] = true
	}
	if r.ejected(t) != 7 || len(answered) != 8 {
		t.Errorf("%d pods are ejected, and these answer: %v", r.ejected(t), answered)
	}
}

// Ejected, the sick pod would fail five requests and leave the canary with a clean record.
func TestEjectionHidesNoCanaryFromTheGuard(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	steps := []string{lab.Weight(50), lab.Pause}
	app := ns.Deploy(lab.Rollout{Config: "guard: {}", Steps: steps, Replicas: 8})
	app.SetImage("v2")
	app.AwaitPause(1)
	app.Expect(lab.Split{"v1": 50, "v2": 50})
	ns.AwaitPods("v2", 4)[0].Behave(answers503)
	app.Stream(100)
	expectGuardAborts(t, app, `canary failed \d+ of \d+ requests`)
	for _, envoy := range ns.Envoys {
		if n := envoy.Stat(t, "cluster.rollout/"+ns.Name+"/", "ejections_enforced_total"); n > 0 {
			t.Errorf("%d pods were ejected", n)
		}
	}
}

func TestLeastRequestSparesASlowPod(t *testing.T) {
	t.Parallel()
	pods := startBackends(t, "v1", 4)
	pods[0].Behave(rescueHang)
	r := startPodsRig(t, lab.EnvoyOptions{}, promotedWith("backend: {balancer: leastRequest}"), pods...)
	// Each request waits until it is answered, or has reached the pod that hangs. Round robin would send that 40.
	for i := range 160 {
		done := make(chan struct{})
		go func() {
			_, _ = r.client.Do()
			close(done)
		}()
		hung := len(pods[0].Received())
		lab.Until(t, fmt.Sprint("request ", i), func() bool {
			select {
			case <-done:
				return true
			case <-time.After(5 * time.Millisecond):
				return len(pods[0].Received()) > hung
			}
		})
	}
	if n := len(pods[0].Received()); n > 28 {
		t.Errorf("the pod that hangs got %d of 160 requests", n)
	}
}

func TestSlowStartSparesANewPod(t *testing.T) {
	t.Parallel()
	const window = 8 * time.Second
	old := lab.StartBackend(t, "v1")
	r := startPodsRig(t, lab.EnvoyOptions{}, promotedWith(fmt.Sprintf("backend: {slowStart: %s}", window)), old)
	time.Sleep(window) // Envoy shows nowhere that a pod's window has ended.
	young := lab.StartBackend(t, "v1")
	r.Write("young.yaml", young.Pod("default", "app", "v1"))
	lab.Until(t, "the new pod", func() bool { return r.Envoy.Stat(t, "cluster.rollout/", "membership_total") == 2 })
	r.client.Sample(100)
	if n := len(young.Received()); n == 0 || n > 44 {
		t.Errorf("the new pod got %d of 100 requests", n)
	}
}

func TestAHashKeepsAUserOnOnePodOfEachRevision(t *testing.T) {
	t.Parallel()
	for name, tool := range map[string]string{"newest": "", "oldest": oldestEnvoy} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pods := append(startBackends(t, "v1", 3), startBackends(t, "v2", 3)...)
			rollout := midUpdate("{sticky: {header: x-user}, backend: {hash: {cookie: cart}}}", 50)
			r := startPodsRig(t, lab.EnvoyOptions{Tool: tool}, rollout, pods...)
			versionOfUser := map[int]string{}
			podOfCart := map[string]string{}
			used := map[string]bool{}
			for user := range 20 {
				for cart := range 30 {
					got := r.client.With("x-user", fmt.Sprint(user)).With("cookie", fmt.Sprint("cart=", cart)).Send()
					key := fmt.Sprint(got.Version, " ", cart)
					if was, ok := versionOfUser[user]; ok && was != got.Version {
						t.Fatalf("user %d moved from %s to %s", user, was, got.Version)
					}
					if was, ok := podOfCart[key]; ok && was != got.Pod {
						t.Fatalf("cart %d moved from %s to %s", cart, was, got.Pod)
					}
					versionOfUser[user] = got.Version
					podOfCart[key] = got.Pod
					used[got.Pod] = true
				}
			}
			if len(used) < 4 {
				t.Errorf("only these pods answered: %v", used)
			}
		})
	}
}

func TestRequestsPastTheLimitAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	pod := lab.StartBackend(t, "v1")
	// Load reports come sooner in an update.
	r := startPodsRig(t, lab.EnvoyOptions{}, midUpdate("backend: {maxRequests: 2}", 0), pod)
	lab.Until(t, "a first count", func() bool {
		r.client.Send()
		requests, _ := scraped(t, []*lab.Replica{r.Replica}, "rollout_xds_requests_total{")
		return requests > 0
	})
	first := r.client.Begin()
	second := r.client.Begin()
	if got := r.client.Send(); got.Status != http.StatusServiceUnavailable || got.Pod != "" {
		t.Errorf("the third request got %+v", got)
	}
	first()
	second()
	var errors float64
	lab.Until(t, "the refusal to be counted", func() bool {
		errors, _ = scraped(t, []*lab.Replica{r.Replica}, "rollout_xds_requests_total{", `result="error"`)
		return errors > 0
	})
	if errors != 1 {
		t.Errorf("one refusal counts as %v errors", errors)
	}
	r.client.AwaitStatus(http.StatusOK)
}
