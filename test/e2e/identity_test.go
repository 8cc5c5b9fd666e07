package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// pki is a folder that "rollout-xds certs" fills.
type pki struct {
	t   *testing.T
	dir string
	ips []string
}

func newPKI(t *testing.T, ips ...string) pki {
	p := pki{t, lab.TempDir(t), ips}
	p.renew()
	return p
}

func (p pki) renew() {
	args := []string{"certs", "--out", p.dir, "--gateway", lab.DefaultGateway}
	for _, ip := range p.ips {
		args = append(args, "--host", ip)
	}
	lab.Output(p.t, lab.Binary(p.t), args...)
}

func (p pki) read(path ...string) []byte {
	data, err := os.ReadFile(filepath.Join(p.dir, filepath.Join(path...)))
	if err != nil {
		p.t.Fatal(err)
	}
	return data
}

func tlsFlags(dir string) []string {
	return []string{"--tls-cert", dir + "/tls.crt", "--tls-key", dir + "/tls.key", "--tls-ca", dir + "/ca.crt"}
}

// That these hold no step is shown with the real Argo controller, in test/install.
func TestWrongCertificatesGetNothing(t *testing.T) {
	t.Parallel()
	ip := lab.IP(t)
	p := newPKI(t, ip)
	r := lab.Serve(t, lab.ServeOptions{IP: ip, Gateways: lab.Gateways(t, lab.DefaultGateway, "other"),
		Args: append(tlsFlags(p.dir+"/server"), "--files", lab.TempDir(t), "--grace=10m")})
	ca := certs.Pair{Cert: p.read("ca.crt"), Key: p.read("ca.key")}

	wrong := lab.WrongCertificates(t, ca)
	wrong["the-servers-own"] = certs.Pair{Cert: p.read("server/tls.crt"), Key: p.read("server/tls.key")}
	for name, pair := range wrong {
		want := codes.Unavailable // the handshake fails
		if name == "another-gateway" {
			want = codes.PermissionDenied
		}
		for stream, err := range lab.Ask(t, r.XDS, "wrong-"+name, ca.Cert, pair) {
			if status.Code(err) != want {
				t.Errorf("%s, %s: got %v, want %v", name, stream, err, want)
			}
		}
	}
	right := certs.Pair{Cert: p.read("gateways/default/tls.crt"), Key: p.read("gateways/default/tls.key")}
	for stream, err := range lab.Ask(t, r.XDS, "right", ca.Cert, right) {
		if err != nil {
			t.Errorf("the right certificate, %s: %v", stream, err)
		}
	}
	if ledger := r.Get(t, "/v1/proxies"); !strings.Contains(ledger, `"right"`) || strings.Contains(ledger, "wrong-") {
		t.Errorf("the ledger: %s", ledger)
	}
}

func TestCertificatesRotateUnderLoad(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		ip := lab.IP(t)
		envoy.Relay = lab.StartRelay(t, net.JoinHostPort(ip, "28000"))
		relayIP, _, _ := net.SplitHostPort(envoy.Relay.Addr)
		p := newPKI(t, relayIP)
		// One run uses the files where they are written. The other mounts them, as a Secret of cert-manager's is.
		dirs := map[string]string{"server": p.dir + "/server", "gateways/default": p.dir + "/gateways/default"}
		deliver := func() {}
		if envoy.SotW {
			dirs["server"], dirs["gateways/default"] = lab.TempDir(t), lab.TempDir(t)
			deliver = func() {
				for from, to := range dirs {
					lab.Mount(
						t,
						to,
						map[string][]byte{
							"tls.crt": p.read(from, "tls.crt"),
							"tls.key": p.read(from, "tls.key"),
							"ca.crt":  p.read("ca.crt"),
						},
					)
				}
			}
		}
		deliver()
		envoy.BootstrapArgs = tlsFlags(dirs["gateways/default"])
		f := lab.StartFiles(
			t,
			lab.FilesOptions{Envoy: envoy, Serve: lab.ServeOptions{IP: ip, Args: tlsFlags(dirs["server"])}},
		)
		var pods []string
		for _, version := range []string{"v1", "v2", "v3"} {
			pods = append(pods, lab.StartBackend(t, version).Pod("default", "app", version))
		}
		c := f.Client("app.default.test")
		promote := func(version string) {
			f.Write(
				"app.yaml",
				append(pods, lab.Rollout{Status: "{stableRS: " + version + ", currentPodHash: " + version + "}"}.YAML())...)
			c.Await(lab.All(version))
		}
		promote("v1")
		load := c.LoadAt(2, 5*time.Millisecond)

		p.renew()
		deliver()
		envoy.Relay.Cut()
		promote("v2")

		// With a new CA, a new connection shows that both ends took up all of their new files.
		for _, name := range []string{"ca.crt", "ca.key"} {
			if err := os.Remove(filepath.Join(p.dir, name)); err != nil {
				t.Fatal(err)
			}
		}
		p.renew()
		deliver()
		envoy.Relay.Cut()
		promote("v3")
		load.More(20)
	})
}

func TestAdminAPIOverTLSWithAToken(t *testing.T) {
	t.Parallel()
	ips := []string{lab.IP(t), lab.IP(t)}
	p := newPKI(t, ips...)
	url := func(ip string) string { return "https://" + ip + ":" + lab.AdminPort }
	var last *lab.Replica
	for i, ip := range ips {
		last = lab.Serve(t, lab.ServeOptions{IP: ip, NoWait: true, Args: append(tlsFlags(p.dir+"/server"),
			"--files", lab.TempDir(t), "--admin-tls", "--token-file", p.dir+"/admin/token", "--peers", url(ips[1-i]))})
	}
	last.StartEnvoy(t, lab.EnvoyOptions{ID: "at-the-peer", BootstrapArgs: tlsFlags(p.dir + "/gateways/default")})

	ask := []string{"status", "--server", url(ips[0]), "--tls-ca", p.dir + "/admin/ca.crt"}
	lab.Until(t, "one replica to report the other's proxy", func() bool {
		return strings.Contains(
			lab.Run(t, lab.Binary(t), append(ask, "-o", "json", "--token-file", p.dir+"/admin/token")...).Stdout,
			"at-the-peer",
		)
	})
	if got := lab.Run(t, lab.Binary(t), ask...); got.Status == 0 || !strings.Contains(got.Stderr, "token") {
		t.Errorf("with no token: %+v", got)
	}
}
