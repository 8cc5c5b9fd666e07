package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// gatewayOnPorts is an Istio Gateway with a listener for each port.
func gatewayOnPorts(ports ...int) string {
	var servers []string
	for _, port := range ports {
		servers = append(servers, fmt.Sprintf(`{port: {name: http-%d, number: %[1]d, protocol: HTTP}, hosts: ["*"]}`, port))
	}
	return `apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: public}
spec:
  selector: {istio: ingressgateway}
  servers: [` + strings.Join(servers, ", ") + `]`
}

func TestAProxyIsReadyOnceItHasServedAllItsListeners(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		const gateway = "istio-system/ingressgateway"
		ip := lab.IP(t)
		taken, err := net.Listen("tcp", ip+":21081")
		if err != nil {
			t.Fatal(err)
		}
		defer taken.Close()

		dir := lab.TempDir(t)
		configure := func(settings string) string {
			return lab.WriteFile(t, dir, "settings.yaml", strings.Replace(settings, "default:", gateway+":", 1))
		}
		badLog := settingsOfDefault(`accessLog: {fields: {took: "%DURATON%"}}`)
		envoy.Gateway = gateway
		envoy.BootstrapArgs = []string{"--stats-address", ip + ":29902"}
		envoy.Args = []string{"--concurrency", "4"}
		rig := lab.StartFiles(t, lab.FilesOptions{
			Files: map[string]string{"gateway.yaml": gatewayOnPorts(80, 81, 82)},
			Serve: lab.ServeOptions{
				Args: []string{"--bind-address", ip, "--port-offset", "21000", "--config", configure(badLog)},
			},
			Envoy: envoy,
		})

		awaitRejections := func(count int, reason string) {
			t.Helper()
			lab.Await(t, "Envoy to reject "+reason, func() error {
				if body := rig.Replica.Get(t, "/v1/proxies"); strings.Count(body, reason) != count {
					return fmt.Errorf("not %d times in %s", count, body)
				}
				return nil
			})
		}
		// New connections spread over the workers, which must all agree.
		probe := lab.NewClient(t, "proxy", ip+":29902").Path("/ready").With("Connection", "close")
		expect := func(when string, status int, body string) {
			t.Helper()
			for range 12 {
				if r := probe.Send(); r.Status != status || !strings.Contains(r.Body, body) {
					t.Errorf("%s: got %d %q, want %d %q", when, r.Status, r.Body, status, body)
					return
				}
			}
		}

		awaitRejections(3, "DURATON")
		expect("with a bad log format", http.StatusServiceUnavailable, "rejected")
		configure(luaSettings("function ("))
		awaitRejections(3, "script load error")
		expect("with a bad filter", http.StatusServiceUnavailable, "rejected")

		// The good listener that is sent last wipes Envoy's own record of the rejection.
		configure("gateways: {}")
		awaitRejections(1, "Address already in use")
		for _, port := range []string{":21080", ":21082"} {
			lab.Await(t, "the listener on "+port, func() error {
				_, err := lab.NewClient(t, "shop.test", ip+port).With("Connection", "close").Do()
				return err
			})
		}
		expect("with one of three ports in use", http.StatusServiceUnavailable, "port_21081")

		rig.Write("gateway.yaml", gatewayOnPorts(80, 82))
		lab.Until(t, "readiness", func() bool { return probe.Send().Status == http.StatusOK })
		questions := func() int { return rig.Envoy.Stat(t, "cluster.rollout-xds-admin.upstream_rq_total") }
		asked := questions()

		awaitRejections(0, "Address already in use")
		rig.Write("gateway.yaml", gatewayOnPorts(80, 81, 82))
		awaitRejections(1, "Address already in use")
		expect("after it rejected an added port", http.StatusOK, "")
		configure(badLog)
		awaitRejections(3, "DURATON")
		expect("after it rejected an update", http.StatusOK, "")
		rig.Replica.Kill()
		expect("with no server", http.StatusOK, "")
		if now := questions(); asked == 0 || now != asked {
			t.Errorf("the main thread was asked %d times until the proxy was ready, and %d times since", asked, now-asked)
		}

		lab.Output(t, lab.Binary(t), drainArgs(rig.Envoy, "--delay", "0s", "--timeout", "0s")...)
		expect("after drain", http.StatusServiceUnavailable, "")
	})
}
