package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestThePluginEndsWithItsParent(t *testing.T) {
	t.Parallel()
	nowhere, dir := "http://"+lab.IP(t)+":"+lab.AdminPort, lab.TempDir(t)
	kubeconfig := lab.WriteFile(t, dir, "kubeconfig", fmt.Sprintf(
		`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`,
		nowhere,
	))
	parent := lab.StartProcess(t, lab.Command{
		Name: "parent",
		Path: "sh",
		Args: []string{"-c", `"$@" & wait`, "sh", lab.Binary(t), "plugin", "--server", nowhere, "--kubeconfig", kubeconfig},
		Env:  []string{"ARGO_ROLLOUTS_RPC_PLUGIN=trafficrouter", "TMPDIR=" + dir},
	})
	parent.AwaitLog("|netrpc|")
	plugin := parent.Children()[0]
	t.Cleanup(func() {
		if t.Failed() {
			_ = syscall.Kill(plugin, syscall.SIGKILL)
		}
	})
	parent.Kill()
	lab.Until(t, "the plugin to end", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", plugin))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestThePluginSaysWhoStartsIt(t *testing.T) {
	t.Parallel()
	if r := lab.Run(t, lab.Binary(t), "plugin"); r.Status != 2 || !strings.Contains(r.Stderr, "argo-rollouts-config") {
		t.Errorf("%+v", r)
	}
}
