package snapshot_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

func awaitProxy(t *testing.T, server *xds.Server) {
	t.Helper()
	lab.Until(t, "the proxy to connect", func() bool {
		return slices.ContainsFunc(server.Proxies(), func(p xds.ProxyState) bool { return p.Connected })
	})
}

func TestStatsPort(t *testing.T) {
	t.Parallel()
	s, address := newSite(t), lab.IP(t)+":29902"
	s.host("a.test", traffic.Route{Split: to(canary)})
	e := proxy(t, s.Plan, snapshot.Proxy{Stats: netip.MustParseAddrPort(address)})
	e.Client(t, "a.test").Send()
	stats := lab.NewClient(t, "proxy", address)

	body := stats.Path("/stats/prometheus?filter=upstream_rq_total").Send().Body
	labels := []string{
		"envoy_cluster_upstream_rq_total{",
		`namespace="shop"`,
		`rollout="cart"`,
		`hash="bbb+arm"`,
		`envoy_cluster_name="` + string(canary),
		"} 1",
	}
	if !slices.ContainsFunc(strings.Split(body, "\n"), func(line string) bool {
		return !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) })
	}) {
		t.Errorf("no line has all of %q:\n%s", labels, body)
	}
	for path, want := range map[string]int{"/ready": 200, "/config_dump": 404, "/stats": 404, "/stats/prometheus/../../config_dump": 404} {
		if got := stats.Path(path).Send().Status; got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
	if got := stats.Method(http.MethodPost).Path("/healthcheck/fail").Send().Status; got != http.StatusNotFound {
		t.Errorf("an admin command got %d", got)
	}
}

func TestRefusedStreamMovesToAnotherReplica(t *testing.T) {
	t.Parallel()
	// Whichever comes first, only one of them takes streams.
	var servers []*xds.Server
	var addresses []string
	for range 3 {
		server, address := serve(t, traffic.Plan{}, nil)
		server.SetReady(false)
		servers, addresses = append(servers, server), append(addresses, strings.Replace(address, "127.0.0.1", "localhost", 1))
	}
	startEnvoy(t, snapshot.Proxy{Servers: addresses, SotW: true})
	for _, server := range servers {
		server.SetReady(true)
		awaitProxy(t, server)
		if got := server.Proxies()[0].Protocol; got != "sotw" {
			t.Errorf("the proxy speaks %s", got)
		}
		server.Stop()
	}
}

// serverTLS names the hosts, and takes the proxies of the same CA.
func serverTLS(t *testing.T, ca certs.Pair, hosts ...string) *tls.Config {
	pair := issue(t, ca, hosts...)
	cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
	check(t, err)
	config := &tls.Config{
		Certificates: []tls.Certificate{cert},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    x509.NewCertPool(),
	}
	config.ClientCAs.AppendCertsFromPEM(ca.Cert)
	return config
}

func proxyFiles(t *testing.T, ca certs.Pair) map[string][]byte {
	pair, err := certs.IssueGateway(ca, gateway, time.Now().Add(24*time.Hour))
	check(t, err)
	return map[string][]byte{"ca.crt": ca.Cert, "tls.crt": pair.Cert, "tls.key": pair.Key}
}

func writeInPlace(t *testing.T, dir string, files map[string][]byte) {
	for name, data := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
}

// swapSymlink updates a folder as the kubelet updates a mounted Secret.
func swapSymlink(t *testing.T, dir string, files map[string][]byte) {
	data, err := os.MkdirTemp(dir, "..version")
	check(t, err)
	writeInPlace(t, data, files)
	check(t, os.Symlink(data, filepath.Join(dir, "..data_tmp")))
	check(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	for name := range files {
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !os.IsExist(err) {
			check(t, err)
		}
	}
}

func tlsIn(t *testing.T, dir string) *snapshot.ProxyTLS {
	return &snapshot.ProxyTLS{
		Cert: dir + "/tls.crt",
		Key:  dir + "/tls.key",
		CA:   dir + "/ca.crt",
		Stem: lab.TempDir(t) + "/envoy",
	}
}

func TestRenewedCertificatesNeedNoRestart(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*testing.T, string, map[string][]byte){"in place": writeInPlace, "mounted Secret": swapSymlink} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			oldCA, newCA, dir := authority(t), authority(t), lab.TempDir(t)
			oldServer, oldAddress := serve(t, traffic.Plan{}, serverTLS(t, oldCA, "127.0.0.1"))
			newServer, newAddress := serve(t, traffic.Plan{}, serverTLS(t, newCA, "127.0.0.1"))
			write(t, dir, proxyFiles(t, oldCA))
			startEnvoy(t, snapshot.Proxy{Servers: []string{oldAddress, newAddress}, TLS: tlsIn(t, dir)})
			awaitProxy(t, oldServer)

			write(t, dir, proxyFiles(t, newCA))
			oldServer.Stop()
			awaitProxy(t, newServer)
		})
	}
}

func TestServerMustHaveItsName(t *testing.T) {
	t.Parallel()
	ca, dir := authority(t), lab.TempDir(t)
	writeInPlace(t, dir, proxyFiles(t, ca))
	wrong, address := serve(t, traffic.Plan{}, serverTLS(t, ca, "other.test"))
	e := startEnvoy(t, snapshot.Proxy{Servers: []string{address}, TLS: tlsIn(t, dir)})
	lab.Until(t, "Envoy to refuse the name", func() bool { return e.Stat(t, "fail_verify_san") > 0 })
	if got := wrong.Proxies(); len(got) > 0 {
		t.Errorf("it connected all the same: %+v", got)
	}

	right, address := serve(t, traffic.Plan{}, serverTLS(t, ca, "localhost"))
	startEnvoy(
		t,
		snapshot.Proxy{Servers: []string{strings.Replace(address, "127.0.0.1", "localhost", 1)}, TLS: tlsIn(t, dir)},
	)
	awaitProxy(t, right)
}

func TestBootstrapRefusesBadAddresses(t *testing.T) {
	anyPort := netip.MustParseAddrPort("127.0.0.1:0")
	if _, _, err := snapshot.Bootstrap(snapshot.Proxy{Servers: []string{"[::1]:1"}, Admin: anyPort}); err != nil {
		t.Errorf("admin port 0: %v", err)
	}
	if _, _, err := snapshot.Bootstrap(
		snapshot.Proxy{Servers: []string{"localhost:1"}, Admin: anyPort, Stats: anyPort},
	); err == nil {
		t.Error("statistics cannot be read from admin port 0")
	}
	for _, server := range []string{"localhost", ":1", "localhost:0", "localhost:65536", "http://localhost:1"} {
		_, _, err := snapshot.Bootstrap(snapshot.Proxy{Servers: []string{server}, Admin: anyPort})
		if want := fmt.Sprintf("xDS address %q is not HOST:PORT", server); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
