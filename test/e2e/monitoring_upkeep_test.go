package e2e

import (
	"fmt"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// startAnotherProductsEnvoy has a full heap, and no tie to rollout-xds.
func startAnotherProductsEnvoy(t *testing.T) *lab.Envoy {
	ip := lab.IP(t)
	config := fmt.Sprintf(`
admin: {address: {socket_address: {address: %s, port_value: 29901}}}
overload_manager:
  resource_monitors:
  - name: envoy.resource_monitors.fixed_heap
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
      max_heap_size_bytes: 1048576`, ip)
	e := &lab.Envoy{AdminURL: "http://" + ip + ":29901"}
	e.Process = lab.StartProcess(t, lab.Command{
		Name:  "another-envoy",
		Path:  lab.Tool(t, "envoy"),
		Args:  []string{"--config-yaml", config, "--disable-hot-restart", "--concurrency", "1"},
		Ready: lab.Answers(e.AdminURL + "/ready"),
	})
	return e
}

func TestAlertsOfUpkeep(t *testing.T) {
	t.Parallel()
	ip := lab.IP(t)
	dir := lab.TempDir(t)
	renew := func(life string, gateways ...string) {
		args := []string{"certs", "--out", dir, "--host", ip, "--valid-for", life}
		for _, gateway := range gateways {
			args = append(args, "--gateway", gateway)
		}
		lab.Output(t, lab.Binary(t), args...)
	}
	renew("360h", "fresh")
	renew("312h", "stale")
	r := lab.Serve(t, lab.ServeOptions{
		IP:       ip,
		Gateways: lab.Gateways(t, "fresh", "stale"),
		Args:     append(tlsFlags(dir+"/server"), "--files", lab.TempDir(t)),
	})
	start := func(gateway, memory string) *lab.Envoy {
		args := append(tlsFlags(dir+"/gateways/"+gateway), "--trim-stats", "--memory-limit", memory)
		return r.StartEnvoy(t, lab.EnvoyOptions{Gateway: gateway, BootstrapArgs: args})
	}
	envoys := []*lab.Envoy{start("fresh", "1Gi"), start("stale", "2Mi"), startAnotherProductsEnvoy(t)}
	prometheus := startPrometheus(t, []*lab.Replica{r}, envoys)

	const own = `ALERTS{alertname="RolloutXDSCertificateExpiring"}`
	prometheus.await(t, own)
	prometheus.await(t, `ALERTS{alertname="RolloutXDSProxyCertificateExpiring", gateway="stale"}`)
	prometheus.await(t, `count(rollout_xds_proxy_certificate_expiry_timestamp_seconds) == 2`)
	prometheus.await(t, `count(ALERTS{alertname="RolloutXDSProxyCertificateExpiring"}) == 1`)
	prometheus.await(t, `count(envoy_overload_envoy_resource_monitors_fixed_heap_pressure) == 3`)
	// The rules have seen both full heaps once those are older than the rules' interval.
	prometheus.await(t, `count(envoy_overload_envoy_resource_monitors_fixed_heap_pressure offset 2s >= 70) == 2`)
	prometheus.await(t, `count(ALERTS{alertname="RolloutXDSProxyShortOfMemory"}) == 1`)

	// No proxy connects meanwhile, so only the scrape can make the replica read its new certificate.
	renew("360h", "fresh")
	prometheus.await(t, "absent("+own+")")
}
