package lab

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

// recorder is a T that notes errors instead of failing.
type recorder struct {
	*testing.T
	errors int
}

func (r *recorder) Errorf(string, ...any) { r.errors++ }

func clientOf(t T, b *Backend) Client { return NewClient(t, "app.test", b.IP+":28081") }

func TestSplitsAreToldApart(t *testing.T) {
	for _, c := range []struct {
		name string
		got  Counts
		want Split
		fits bool
	}{
		{"sampling error", Counts{Versions: map[string]int{"v1": 660, "v2": 340}}, Split{"v1": 70, "v2": 30}, true},
		{"another split", Counts{Versions: map[string]int{"v1": 600, "v2": 400}}, Split{"v1": 70, "v2": 30}, false},
		{"one stray", Counts{Versions: map[string]int{"v1": 999, "v2": 1}}, All("v1"), false},
		{"a third version", Counts{Versions: map[string]int{"v1": 500, "v2": 499, "v3": 1}}, Split{"v1": 1, "v2": 1}, false},
		{"one failure", Counts{Versions: map[string]int{"v1": 500, "v2": 499}, Failed: 1}, Split{"v1": 1, "v2": 1}, false},
		{"no request", Counts{}, All("v1"), false},
	} {
		if err := c.got.Check(c.want); (err == nil) != c.fits {
			t.Errorf("%s: got %v, want fits=%v", c.name, err, c.fits)
		}
	}
}

func TestLoadReportsEveryKindOfFailure(t *testing.T) {
	for name, how := range map[string]Behaviour{"status": {Status: http.StatusServiceUnavailable}, "cut": {Drop: true}} {
		t.Run(name, func(t *testing.T) {
			r, b := &recorder{T: t}, StartBackend(t, "v1")
			load := clientOf(r, b).Load()
			load.More(2)
			b.Behave(how)
			load.More(2)
			counts := load.Stop()
			if r.errors != 1 || counts.Failed == 0 {
				t.Errorf("%d errors for %v", r.errors, counts)
			}
			if got := len(b.Received()); got != counts.Total() {
				t.Errorf("%d requests arrived as %d: a retry hides failures", counts.Total(), got)
			}
		})
	}
}

func TestBackendSpeaksEveryProtocol(t *testing.T) {
	b := StartBackend(t, "v7")
	c := clientOf(t, b)
	finish, ask := c.Begin(), c.WebSocket()
	c.Expect(All("v7"))
	c.GRPC().Expect(All("v7"))
	if got := c.Path("/a?b").With("x-rollout-mirror", "true").Send().Received(); got.Path != "/a?b" || !got.Mirror {
		t.Errorf("received %+v", got)
	}
	if version, err := ask(); version != "v7" {
		t.Errorf("the WebSocket answered %q, %v", version, err)
	}
	finish()
	b.Close()
	if _, err := ask(); err == nil {
		t.Error("the WebSocket outlived its backend")
	}
}

// The test's own binary plays a lab that is killed while it has a child and a grandchild.
func TestNothingOutlivesAKilledLab(t *testing.T) {
	if os.Getenv("LAB_TO_KILL") != "" {
		p := StartProcess(t, Command{Name: "child", Path: "sh", Args: []string{"-c", "sleep 600 & wait"}, Forks: true})
		Until(t, "the grandchild", func() bool { return len(p.Children()) == 1 })
		t.Log("started")
		p.Wait()
	}
	lab := StartProcess(t, Command{
		Name: "lab", Path: os.Args[0], Args: []string{"-test.v", "-test.run", t.Name()},
		Env: []string{"LAB_TO_KILL=1", "TMPDIR=" + t.TempDir()},
	})
	lab.AwaitLog("started")
	family := lab.Children()
	for _, child := range lab.Children() {
		family = append(family, children(child)...)
	}
	if len(family) != 3 {
		t.Fatalf("want a child, its reaper and a grandchild, got %v", family)
	}
	lab.Signal(syscall.SIGKILL)
	for _, pid := range family {
		Until(t, "an orphan to end", func() bool { return strings.Contains("Z", procStat(pid).state) })
	}
}

func TestKubeletRunsPods(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, ClusterOptions{NoArgoCRDs: true})
	ns := c.Namespace(t)
	ready := func(want string) {
		t.Helper()
		ns.Kubectl("wait", "--timeout=100s", "pod", "--all", "--for=condition=Ready="+want)
	}
	ns.Behave("v1", Behaviour{Unready: true})
	ns.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app},
  spec: {selector: {matchLabels: {app: app}}, template: ` + Template("app", "v1") + `}}`)
	pod := ns.AwaitPods("v1", 1)[0]
	ready("False")
	ns.Behave("v1", Behaviour{})
	ready("True")

	c.APIServer.Restart()
	ns.DeletePods(pod)
	Until(t, "a replacement", func() bool { pods := ns.Pods("v1"); return len(pods) == 1 && pods[0] != pod })
	clientOf(t, pod.Backend).Expect(All("v1"))
	ns.Kubectl("delete", "pod", pod.Name, "--grace-period=1", "--timeout=100s")
	if _, err := clientOf(t, pod.Backend).Do(); err == nil {
		t.Error("a pod that is gone still answers")
	}
}
