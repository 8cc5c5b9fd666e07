package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// twoReleases is a proxy that can be moved between a replica of the last release and one of this build.
// They serve the same two Rollouts in mid-update, whose names are those of their ports, and so choose the protocol.
type twoReleases struct {
	t               *testing.T
	dir             string
	released, built *lab.Replica
	envoy           *lab.Envoy
	stable, canary  map[string]*lab.Backend
}

var upgradeApps = map[string]string{"http": "HTTP/1.1", "h2c": "HTTP/2.0"}

func startTwoReleases(t *testing.T, envoy lab.EnvoyOptions) *twoReleases {
	t.Helper()
	u := &twoReleases{t: t, dir: lab.TempDir(t), stable: map[string]*lab.Backend{}, canary: map[string]*lab.Backend{}}
	for app := range upgradeApps {
		u.stable[app] = lab.StartBackend(t, "v1")
		u.canary[app] = lab.StartBackend(t, "v2")
		u.write(app, splitAt(2, "v1", 70, "v2", 30), u.stable[app], u.canary[app])
	}
	options := lab.ServeOptions{Args: []string{"--files", u.dir}, Gateways: lab.Gateways(t, lab.DefaultGateway)}
	u.built = lab.Serve(t, options)
	options.Name = "released"
	options.Binary = lab.Tool(t, "rollout-xds-released")
	u.released = lab.Serve(t, options)
	envoy.Binary = options.Binary
	envoy.Relay = lab.StartRelay(t, u.released.XDS, u.built.XDS)
	u.envoy = u.released.StartEnvoy(t, envoy)
	return u
}

func (u *twoReleases) write(app, status string, pods ...*lab.Backend) {
	rollout := lab.Rollout{Name: app, Steps: []string{lab.Mirror, lab.Weight(30), lab.Pause}, Status: status}
	documents := []string{rollout.YAML()}
	for _, pod := range pods {
		documents = append(documents, pod.Pod("default", app, pod.Version))
	}
	lab.WriteFile(u.t, u.dir, app+".yaml", withPortName(app, documents...))
}

func (u *twoReleases) client(app string) lab.Client { return u.envoy.Client(u.t, app+".default.test") }

// upgrade and rollBack rely on the relay, which prefers the released replica.
func (u *twoReleases) upgrade() {
	u.released.Stop()
	u.awaitServedBy(u.built)
}

func (u *twoReleases) rollBack() {
	u.released.Restart()
	u.envoy.Relay.Cut()
	u.awaitServedBy(u.released)
}

// awaitServedBy waits until the proxy has all of a replica's config, and uses its form of each cluster.
func (u *twoReleases) awaitServedBy(r *lab.Replica) {
	u.t.Helper()
	lab.Await(u.t, "the proxy to be served by "+r.Name, func() error {
		var report admin.Report
		r.JSON(u.t, "/v1/proxies", &report)
		if len(report.Proxies) != 1 || !report.Proxies[0].UpToDate() {
			return fmt.Errorf("%+v", report.Proxies)
		}
		for name, ejects := range u.clusters() {
			if ejects != (r == u.built) {
				return fmt.Errorf("%s is still the other release's", name)
			}
		}
		return nil
	})
}

// clusters says of each one in use whether it has outlier detection, which the last release gives none.
func (u *twoReleases) clusters() map[string]bool {
	var dump struct {
		Configs []struct {
			Cluster struct {
				Name     string
				Ejection json.RawMessage `json:"outlier_detection"`
			}
		}
	}
	if err := json.Unmarshal(
		[]byte(u.envoy.Get(u.t, "/config_dump?resource=dynamic_active_clusters")),
		&dump,
	); err != nil {
		u.t.Fatal(err)
	}
	ejects := map[string]bool{}
	for _, c := range dump.Configs {
		ejects[c.Cluster.Name] = c.Cluster.Ejection != nil
	}
	return ejects
}

// expectCopies waits for a new one of each Rollout.
func (u *twoReleases) expectCopies() {
	for app, protocol := range upgradeApps {
		path := fmt.Sprint("/", len(u.canary[app].Received()))
		u.client(app).Path(path).Send()
		lab.Until(u.t, "a copy over "+protocol, func() bool {
			return slices.ContainsFunc(u.canary[app].Received(), func(r lab.Received) bool {
				return r.Mirror && r.Path == path && r.Proto == protocol
			})
		})
	}
}

// cross makes a move with requests in flight, and expects it to change each revision's cluster under its name.
func (u *twoReleases) cross(move func()) {
	t := u.t
	t.Helper()
	modified := u.envoy.Stat(t, "cluster_manager.cluster_modified")
	inFlight := []func() lab.Response{u.client("http").Begin(), u.client("h2c").Begin()}
	move()
	if n := u.envoy.Stat(t, "cluster_manager.cluster_modified") - modified; n != 4 {
		t.Errorf("%d clusters changed under their names, want both revisions of both Rollouts", n)
	}
	if n := u.envoy.Stat(t, "cluster.rollout/", "init_fetch_timeout"); n > 0 {
		t.Errorf("%d clusters were left to wait for their endpoints", n)
	}
	for _, finish := range inFlight {
		finish()
	}
	u.expectCopies()
}

// upgradeAfterPromotion brings the proxy to this build with clusters that the build has never had.
func (u *twoReleases) upgradeAfterPromotion() {
	u.built.Stop()
	u.released.Stop()
	for app := range upgradeApps {
		u.write(app, promotedTo("v3"), lab.StartBackend(u.t, "v3"))
	}
	u.built.Restart()
	u.awaitServedBy(u.built)
	for app := range upgradeApps {
		u.client(app).Expect(lab.All("v3"))
	}
}

func TestAnUpgradeChangesClustersUnderTheirNamesAndFailsNoRequest(t *testing.T) {
	t.Parallel()
	for name, envoy := range map[string]lab.EnvoyOptions{
		"delta":       {},
		"sotw":        {SotW: true},
		"sotw oldest": {SotW: true, Tool: "envoy-oldest"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := startTwoReleases(t, envoy)
			var loads []*lab.Load
			for app := range upgradeApps {
				u.client(app).Await(lab.Split{"v1": 70, "v2": 30})
				loads = append(loads, u.client(app).LoadAt(2, 0), u.client(app).Method("POST").LoadAt(1, 0))
			}
			u.cross(u.upgrade)
			u.cross(u.rollBack)
			u.upgradeAfterPromotion()
			requests := 0
			for _, load := range loads {
				requests += load.Stop().Total()
			}
			t.Log(requests, "requests")
		})
	}
}
