package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestStatusCoversAllReplicasAndFollowsChanges(t *testing.T) {
	t.Parallel()
	dir, v1 := lab.TempDir(t), lab.StartBackend(t, "v1")
	write := func(config string) {
		app := lab.Rollout{Config: config, Status: "{stableRS: a, currentPodHash: a}"}
		lab.WriteFile(t, dir, "app.yaml", app.YAML()+"\n---\n"+v1.Pod("default", "app", "a"))
	}
	write("")
	ips := []string{lab.IP(t), lab.IP(t)}
	args := []string{"--files", dir}
	for _, ip := range ips {
		args = append(args, "--peers", "http://"+ip+":"+lab.AdminPort)
	}
	a, b := lab.Serve(t, lab.ServeOptions{IP: ips[0], Args: args}), lab.Serve(t, lab.ServeOptions{IP: ips[1], Args: args})
	a.StartEnvoy(t, lab.EnvoyOptions{ID: "on-a"})
	b.StartEnvoy(t, lab.EnvoyOptions{ID: "on-b"})
	status := func(args ...string) lab.Result {
		return lab.Run(t, lab.Binary(t), append([]string{"status", "--server", a.URL}, args...)...)
	}

	if out := a.AwaitStatus(
		t,
		"app",
		"default/app",
		"100%",
		"1/1 pods ready",
		"Proxies: 2, all up to date",
	); strings.Contains(
		out,
		"\x1b",
	) {
		t.Errorf("colour in a pipe: %q", out)
	}
	var report admin.Report
	if r := status(
		"-o",
		"json",
	); r.Status != 0 || json.Unmarshal([]byte(r.Stdout), &report) != nil || len(report.Replicas) != 2 ||
		len(report.Rollouts) != 1 {
		t.Errorf("-o json: %+v", r)
	}
	if r := status("other"); r.Status != 1 || !strings.Contains(r.Stderr, "no Rollout other") {
		t.Errorf("an unknown name: %+v", r)
	}

	watch := lab.StartProcess(
		t,
		lab.Command{Name: "status", Path: lab.Binary(t), Args: []string{"status", "-w", "--server", a.URL}},
	)
	watch.AwaitLog("default/app")
	b.StartEnvoy(t, lab.EnvoyOptions{ID: "lost", Gateway: "misspelt", NoWait: true})
	watch.AwaitLog("lost (gateway misspelt) gets no config")
	write("stikcy: {header: x-user}")
	watch.AwaitLog(`did you mean "sticky"`)
	if r := status(); r.Status != 1 {
		t.Errorf("with an error Problem: %+v", r)
	}
	b.Kill()
	watch.AwaitLog("Replica " + ips[1] + ":" + lab.AdminPort + " did not answer")
	a.Kill()
	watch.AwaitLog("no replica answered")
	if code := watch.Stop(); code != 0 {
		t.Errorf("an interrupted watch exits with %d", code)
	}
}
