package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// splitProxy is an Envoy that has its config from one replica, and reports its load to another.
// Each replica has a folder of its own, so that the test decides which one is ahead.
type splitProxy struct {
	t               *testing.T
	envoy           *lab.Envoy
	config, reports folderReplica
}

type folderReplica struct {
	*lab.Replica
	dir string
}

func startSplitProxy(t *testing.T) splitProxy {
	t.Helper()
	gateways := lab.Gateways(t, lab.DefaultGateway)
	start := func(name string) folderReplica {
		dir := lab.TempDir(t)
		options := lab.ServeOptions{Name: name, Gateways: gateways, Args: []string{"--files", dir}}
		return folderReplica{lab.Serve(t, options), dir}
	}
	first := start("first")
	second := start("second")
	// Envoy takes the addresses in turn, so its two streams part.
	envoy := first.StartEnvoy(t, lab.EnvoyOptions{BootstrapArgs: []string{"--xds-address", second.XDS}})
	if len(first.ConnectedProxies(t)) > 0 {
		return splitProxy{t: t, envoy: envoy, config: first, reports: second}
	}
	return splitProxy{t: t, envoy: envoy, config: second, reports: first}
}

// write returns when the replica serves the Rollout with the hash, which is its newest.
func (p splitProxy) write(to folderReplica, manifests, hash string) {
	p.t.Helper()
	lab.WriteFile(p.t, to.dir, "app.yaml", manifests)
	lab.Until(p.t, "revision "+hash, func() bool {
		_, n := scraped(p.t, []*lab.Replica{to.Replica}, "rollout_xds_revision_info{", `hash="`+hash+`"`)
		return n > 0
	})
}

// awaitStat waits until a counter of Envoy's load reporter has grown, over what happens in between.
func (p splitProxy) awaitStat(name string, between func()) {
	p.t.Helper()
	before := p.envoy.Stat(p.t, "load_reporter."+name)
	between()
	lab.Until(p.t, "more "+name, func() bool { return p.envoy.Stat(p.t, "load_reporter."+name) > before })
}

func TestEveryRequestIsCountedWhenAnotherReplicaTakesTheReports(t *testing.T) {
	t.Parallel()
	p := startSplitProxy(t)
	c := p.envoy.Client(t, "app.default.test")
	// Each revision is the only one, so the period is the long one. The first is a first deploy.
	for _, hash := range []string{"a", "b", "c"} {
		backend := lab.StartBackend(t, hash)
		rollout := lab.Rollout{Status: fmt.Sprintf("{stableRS: %s, currentPodHash: %[1]s}", hash)}.YAML()
		served := rollout + "\n---\n" + backend.Pod("default", "app", hash)
		known := served
		if hash == "c" {
			known = rollout // This replica lags, and has not seen the pod.
		}
		// Envoy calls the server's messages requests, and its own reports responses.
		p.awaitStat("requests", func() { p.write(p.reports, known, hash) })
		if hash == "b" {
			p.awaitStat("responses", func() {}) // The other replica lags, by more than a period.
		}
		p.write(p.config, served, hash)
		lab.Until(t, "an answer from "+hash, func() bool {
			resp, err := c.Do()
			return err == nil && resp.Status == http.StatusOK && resp.Version == hash
		})
		c.Sample(50)
		awaitRequests(t, []*lab.Replica{p.reports.Replica}, len(backend.Received()), 0, `hash="`+hash+`"`)
	}
}
