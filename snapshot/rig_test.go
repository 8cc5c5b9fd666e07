package snapshot_test

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

const (
	gateway = "default"
	port    = 21000
)

// serve starts an ADS server that holds the Plan, and returns its address.
func serve(t *testing.T, plan traffic.Plan, config *tls.Config) (*xds.Server, string) {
	t.Helper()
	server := xds.NewServer(xds.Options{Log: zap.NewNop(), TLS: config, Rebuild: func(name string) (xds.Resource, error) {
		return snapshot.Cluster(traffic.Cluster(name))
	}})
	server.Apply(gateway, xds.Change{Mode: xds.Served, Put: encode(t, plan, snapshot.Settings{})})
	server.SetReady(true)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return server, l.Addr().String()
}

// startEnvoy does not wait for any config.
func startEnvoy(t *testing.T, p snapshot.Proxy) *lab.Envoy {
	t.Helper()
	p.Admin = netip.MustParseAddrPort(lab.IP(t) + ":29901")
	p.ID, p.Gateway = cmp.Or(p.ID, p.Admin.String()), gateway
	config, files, err := snapshot.Bootstrap(p)
	check(t, err)
	for path, data := range files {
		lab.WriteFile(t, "/", path, string(data))
	}
	e := &lab.Envoy{ID: p.ID, AdminURL: "http://" + p.Admin.String()}
	e.Process = lab.StartProcess(t, lab.Command{
		Name:  "envoy",
		Path:  lab.Tool(t, "envoy"),
		Ready: lab.Answers(e.AdminURL + "/server_info"),
		Args: []string{
			"-c",
			lab.WriteFile(t, lab.TempDir(t), "envoy.json", string(config)),
			"--disable-hot-restart",
			"--concurrency",
			"1",
			"-l",
			"warn",
		},
	})
	return e
}

// proxy serves the Plan through a real Envoy, which must take all of it.
func proxy(t *testing.T, plan traffic.Plan, p snapshot.Proxy) *lab.Envoy {
	t.Helper()
	server, address := serve(t, plan, nil)
	p.Servers = []string{address}
	e := startEnvoy(t, p)
	e.AwaitReady()
	lab.Await(t, "the proxy to have it all", func() error {
		proxies := server.Proxies()
		if len(proxies) == 1 && len(proxies[0].Rejected) > 0 {
			t.Fatalf("Envoy rejects %+v", proxies[0].Rejected)
		}
		if len(proxies) != 1 || !proxies[0].UpToDate() {
			return fmt.Errorf("%+v", proxies)
		}
		return nil
	})
	e.Addr = fmt.Sprint(plan.Listeners[0].Address, ":", plan.Listeners[0].Port)
	return e
}

// site is a Plan under construction, with one listener and a backend for each of the two clusters.
type site struct {
	traffic.Plan
	stable, canary *lab.Backend
}

func newSite(t *testing.T) *site {
	s := &site{stable: lab.StartBackend(t, "v1"), canary: lab.StartBackend(t, "v2")}
	s.Listeners = []traffic.Listener{{Address: lab.IP(t), Port: port}}
	s.Clusters = []traffic.Cluster{stable, canary}
	s.Endpoints = []traffic.Endpoints{
		{Cluster: stable, Ready: []traffic.Endpoint{{IP: s.stable.IP, Port: lab.Port}}},
		{Cluster: canary, Ready: []traffic.Endpoint{{IP: s.canary.IP, Port: lab.Port}}},
	}
	return s
}

func (s *site) table(port uint32, scopes []string, hosts ...traffic.Host) {
	name := fmt.Sprint(port, "/", scopes[0])
	s.Tables = append(s.Tables, traffic.Table{Name: name, Port: port, Hosts: hosts})
	for _, host := range scopes {
		s.Scopes = append(s.Scopes, traffic.Scope{Port: port, Host: host, Table: name})
	}
}

func (s *site) host(name string, routes ...traffic.Route) {
	s.table(port, []string{name}, traffic.Host{Names: []string{name}, Routes: routes})
}

func authority(t *testing.T) certs.Pair {
	t.Helper()
	ca, err := certs.NewAuthority()
	check(t, err)
	return ca
}

func issue(t *testing.T, ca certs.Pair, hosts ...string) certs.Pair {
	t.Helper()
	pair, err := certs.IssueServer(ca, hosts, time.Now().Add(24*time.Hour))
	check(t, err)
	return pair
}
