package e2e

import (
	"net"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const forwardedToApp = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec: {gatewayClassName: any, listeners: [{name: db, port: 5432, protocol: TCP}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: db}
spec: {parentRefs: [{name: edge}], rules: [{backendRefs: [{name: app, port: 80}]}]}`

func TestStatusExplainAndDrainKnowOfForwardedConnections(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"envoy", "envoy-oldest"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			forwardedTools(t, tool)
		})
	}
}

func forwardedTools(t *testing.T, tool string) {
	ip := lab.IP(t)
	stats := ip + ":29902"
	rollout := lab.Rollout{Config: "{hosts: null}", Status: "{stableRS: a, currentPodHash: a}"}
	pod := lab.StartBackend(t, "v1").Pod("default", "app", "a")
	f := lab.StartFiles(t, lab.FilesOptions{
		Files: map[string]string{
			"app.yaml":    strings.Join([]string{rollout.YAML(), pod, lab.Service("app", "app")}, "\n---\n"),
			"routes.yaml": forwardedToApp,
		},
		Serve: lab.ServeOptions{Args: []string{"--bind-address", ip, "--gateway-class", "any", "--port-offset", "20000"}},
		Envoy: lab.EnvoyOptions{
			Gateway:       "default/edge",
			Tool:          tool,
			BootstrapArgs: []string{"--stats-address", stats, "--trim-stats"},
		},
	})
	lab.NewClient(t, "db.test", ip+":25432").With("Connection", "close").Await(lab.All("v1"))
	f.Replica.AwaitStatus(t, "default/app", "tcp://*:25432 on gateway default/edge")
	out := lab.Output(t, lab.Binary(t), "explain", "--server", f.Replica.URL, "tcp://db.test:25432")
	if !strings.Contains(out, "100%  stable of Rollout default/app") {
		t.Errorf("explain: %s", out)
	}
	if text, _ := lab.Fetch("http://" + stats + "/stats/prometheus"); !hasConnectionsOfRevision(text) {
		t.Errorf("no count of connections has the labels that docs/metrics.md gives:\n%s", text)
	}

	// A scraper's connection must not hold the drain.
	holdConnection(t, stats)
	forwarded := holdConnection(t, ip+":25432")
	awaitDrain(t, f.Envoy, "connections still open: 1.")
	forwarded.Close()
	awaitDrain(t, f.Envoy, "Drained.")

	f.Envoy.Freeze()
	f.Write("routes.yaml", strings.Replace(forwardedToApp, "port: 80}", "port: 80}, {name: gone, port: 1}", 1))
	f.Replica.AwaitStatus(t, "default/app", "is behind by 1: forwarder tcp://*:25432")
}

func hasConnectionsOfRevision(metrics string) bool {
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "envoy_cluster_upstream_cx_active{") && strings.Contains(line, `hash="a"`) {
			return true
		}
	}
	return false
}

func holdConnection(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func awaitDrain(t *testing.T, e *lab.Envoy, want string) {
	t.Helper()
	lab.Until(t, "drain to say "+want, func() bool {
		return strings.Contains(lab.Output(t, lab.Binary(t), drainArgs(e, "--delay", "0s", "--timeout", "0s")...), want)
	})
}
