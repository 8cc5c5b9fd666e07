// Playground starts the whole lab and leaves it up, for Rollouts of your own.
package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func main() {
	lab.Main(func(t lab.T) {
		fmt.Println("Starting Kubernetes, Argo Rollouts, two replicas of rollout-xds and two Envoys...")
		dir := filepath.Join(lab.Root(), "bin")
		l := start(t, lab.WriteFile(t, dir, "lab-settings.yaml", "gateways: {}\n"))
		env := lab.WriteFile(t, dir, "lab.env", environment(t, l))
		t.Cleanup(func() { _ = os.Remove(env) })
		fmt.Printf(`
The lab is up. In another shell, in this folder:

  . bin/lab.env    # sets KUBECONFIG, PATH, ENVOY, ENVOY2, ENVOY2_PID and SERVER
  kubectl apply -f deploy/examples/basic
  curl -H 'Host: shop.example.com' $ENVOY
  rollout-xds status --server $SERVER

docs/tutorial.md goes on from there. Ctrl-C ends the lab.

  Kubeconfig   %s
  Status page  %s/
`, l.Kubeconfig, l.Replicas[0].URL)
		for _, e := range l.Envoys {
			fmt.Printf("  Envoy        http://%s (%s, admin interface %s)\n", e.Addr, e.ID, e.AdminURL)
		}
		fmt.Println("\nLogs:")
		processes := []*lab.Process{
			l.Argo, l.Replicas[0].Process, l.Replicas[1].Process, l.Envoys[0].Process, l.Envoys[1].Process,
		}
		for _, p := range processes {
			fmt.Printf("  %-16s %s\n", p.Name, p.LogFile)
		}
		select {}
	})
}

func start(t lab.T, settings string) *lab.Lab {
	l := lab.Start(t, lab.Options{
		Cluster:   lab.ClusterOptions{CRDs: []string{lab.GatewayAPICRDs, lab.IstioCRDs}},
		Peers:     true,
		Rights:    lab.WriteGatewayStatus,
		ServeArgs: []string{"--mesh-gateway", lab.DefaultGateway, "--config", settings},
	})
	l.Behave("", "broken", lab.Behaviour{Status: http.StatusInternalServerError})
	l.Behave("", "unready", lab.Behaviour{Unready: true})
	l.Behave("", "slow", lab.Behaviour{Delay: time.Second})
	return l
}

// environment is a script for the user's shell.
func environment(t lab.T, l *lab.Lab) string {
	path := filepath.Dir(lab.Binary(t)) + ":" + filepath.Dir(lab.Tool(t, "kubectl"))
	return fmt.Sprintf(`export KUBECONFIG=%s
export PATH=%s:"$PATH"
ENVOY=http://%s
ENVOY2=http://%s
ENVOY2_PID=%d
SERVER=%s
`,
		quote(l.Kubeconfig), quote(path), l.Envoys[0].Addr, l.Envoys[1].Addr, l.Envoys[1].PID(), l.Replicas[0].URL)
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
