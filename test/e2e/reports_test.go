package e2e

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// Envoy logs each response of the load service, and so tells which period it follows.
func TestLoadReportsAreSlowOutsideAnUpdateAndLoseNothing(t *testing.T) {
	t.Parallel()
	f := lab.StartFiles(
		t,
		lab.FilesOptions{Envoy: lab.EnvoyOptions{Args: []string{"--component-log-level", "upstream:debug"}}},
	)
	replicas := []*lab.Replica{f.Replica}
	stable := lab.StartBackend(t, "v1").Pod("default", "app", "a")
	periods := regexp.MustCompile(`load_reporting_interval \{\s*seconds: (\d+)`)
	awaitPeriod := func(seconds string) {
		t.Helper()
		lab.Until(t, "a period of "+seconds+" s", func() bool {
			all := periods.FindAllStringSubmatch(f.Envoy.Log(), -1)
			return len(all) > 0 && all[len(all)-1][1] == seconds
		})
	}
	requests := func() int {
		got, _ := scraped(t, replicas, "rollout_xds_requests_total{", `hash="a"`)
		return int(got)
	}
	atRest := lab.Rollout{Status: "{stableRS: a, currentPodHash: a}"}.YAML()
	f.Write("app.yaml", atRest, stable)
	c := f.Client("app.default.test")
	c.AwaitStatus(http.StatusOK)
	lab.Until(t, "a first report", func() bool { return requests() > 0 || c.Send().Status != http.StatusOK })
	awaitPeriod("6")

	// The canary has no pod yet, so no new cluster tells the proxy of the update.
	before := requests()
	c.Sample(50)
	f.Write("app.yaml", lab.Rollout{Status: "{stableRS: a, currentPodHash: b}"}.YAML(), stable)
	awaitPeriod("1")
	lab.Until(t, "the requests from before the update", func() bool { return requests() >= before+50 })

	f.Write("app.yaml", atRest, stable)
	awaitPeriod("6")
	f.Replica.Get(t, "/v1/traffic")
	awaitPeriod("1")
}
