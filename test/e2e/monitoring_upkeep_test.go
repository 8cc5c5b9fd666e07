package e2e

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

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
	prometheus := startPrometheus(t, []*lab.Replica{r}, []*lab.Envoy{start("fresh", "1Gi"), start("stale", "2Mi")})

	const own = `ALERTS{alertname="RolloutXDSCertificateExpiring"}`
	prometheus.await(t, own)
	prometheus.await(t, `ALERTS{alertname="RolloutXDSProxyCertificateExpiring", gateway="stale"}`)
	prometheus.await(t, `count(rollout_xds_proxy_certificate_expiry_timestamp_seconds) == 2`)
	prometheus.await(t, `count(ALERTS{alertname="RolloutXDSProxyCertificateExpiring"}) == 1`)
	prometheus.await(t, `count(envoy_overload_envoy_resource_monitors_fixed_heap_pressure) == 2`)
	prometheus.await(t, `count(ALERTS{alertname="RolloutXDSProxyShortOfMemory"}) == 1`)

	// No proxy connects meanwhile, so only the scrape can make the replica read its new certificate.
	renew("360h", "fresh")
	prometheus.await(t, "absent("+own+")")
}
