package release

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// substitute fails if a text is absent, as a process would then use an address that is not the test's own.
func substitute(t *testing.T, text string, changes map[string]string) string {
	t.Helper()
	var pairs []string
	for from, to := range changes {
		if !strings.Contains(text, from) {
			t.Fatalf("the fixture has no %s", from)
		}
		pairs = append(pairs, from, to)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func serverTLS(pki string) []string {
	return []string{
		"--tls-cert",
		pki + "/server/tls.crt",
		"--tls-key",
		pki + "/server/tls.key",
		"--tls-ca",
		pki + "/server/ca.crt",
	}
}

// A running proxy keeps its bootstrap when the server is upgraded.
func TestStoredBootstraps(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		protocol string
		serve    []string
	}{
		"delta": {protocol: "delta"},
		"sotw":  {protocol: "sotw"},
		"tls":   {protocol: "delta", serve: serverTLS(stored("test-pki"))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := serveManifests(t, lab.TempDir(t), lab.ServeOptions{Args: c.serve})
			stats := startStoredEnvoy(t, r, name)
			client := lab.NewClient(t, "shop.example.com", r.Gateways["edge"]).Path("/cart")
			client.Await(lab.Split{"v1": 80, "v2": 20})
			expect(t, r.Get(t, "/v1/proxies"), "proxies[].id=released", "proxies[].protocol="+c.protocol)

			lab.Await(t, "the proxy's load reports", func() error {
				client.Send()
				var analysis struct{ Stable struct{ Requests int } }
				r.JSON(t, "/v1/rollouts/shop/cart/analysis", &analysis)
				if analysis.Stable.Requests == 0 {
					return errors.New("no request is counted")
				}
				return nil
			})

			// The stored bootstrap takes these labels out of today's cluster names.
			scrape, err := lab.Fetch(stats + "/stats/prometheus")
			must(t, err)
			for _, label := range []string{`namespace="shop"`, `rollout="cart"`, `hash="aaa"`} {
				if !strings.Contains(scrape, label) {
					t.Errorf("Envoy's statistics lack the label %s", label)
				}
			}
		})
	}
}

// startStoredEnvoy returns the URL of the proxy's statistics.
func startStoredEnvoy(t *testing.T, r *lab.Replica, name string) string {
	t.Helper()
	dir := lab.TempDir(t)
	ip := lab.IP(t)
	host, port, err := net.SplitHostPort(r.XDS)
	must(t, err)
	address := func(ip string) string { return fmt.Sprintf(`"address": %q`, ip) }
	changes := map[string]string{
		address("127.0.0.1"): address(host),
		address("127.0.0.2"): address(ip),
		"18000":              port,
	}
	if name == "tls" {
		changes["/run/rollout-xds"] = dir
		for _, file := range []string{"tls.xds-ca.json", "tls.xds-cert.json"} {
			paths := map[string]string{"/etc/rollout-xds/tls": stored("test-pki/gateways/edge")}
			lab.WriteFile(t, dir, file, substitute(t, read(t, stored("bootstrap/"+file)), paths))
		}
	}
	config := lab.WriteFile(t, dir, "envoy.json", substitute(t, read(t, stored("bootstrap/"+name+".json")), changes))
	stats := "http://" + ip + ":29902"
	lab.StartProcess(t, lab.Command{
		Name:  "envoy",
		Path:  lab.Tool(t, "envoy"),
		Args:  []string{"-c", config, "--disable-hot-restart", "--concurrency", "1", "--log-level", "warn"},
		Ready: lab.Answers(stats + "/ready"),
	})
	return stats
}

// Proxies get their renewed files later than the server does, so the old ones must still be let in.
func TestStoredCertificatesRenew(t *testing.T) {
	t.Parallel()
	pki := filepath.Join(lab.TempDir(t), "pki")
	must(t, os.CopyFS(pki, os.DirFS(stored("test-pki"))))
	lab.Output(t, lab.Binary(t), "certs", "--out", pki, "--host", "127.0.0.1", "--gateway", "edge")
	for file, wantKept := range map[string]bool{
		"ca.crt":                true,
		"admin/token":           true,
		"server/tls.crt":        false,
		"gateways/edge/tls.crt": false,
	} {
		kept := read(t, filepath.Join(pki, file)) == read(t, stored("test-pki/"+file))
		if kept != wantKept {
			t.Errorf("%s: kept is %t, want %t", file, kept, wantKept)
		}
	}
	r := serveManifests(t, lab.TempDir(t), lab.ServeOptions{Args: serverTLS(pki)})
	startStoredEnvoy(t, r, "tls")
}

func TestAdminRoutes(t *testing.T) {
	t.Parallel()
	file := stored("test-pki/admin/token")
	r := serveManifests(t, lab.TempDir(t), lab.ServeOptions{Args: []string{"--token-file", file}})
	// Teams keep the derived token in Secrets of their own.
	tokens := map[string]string{
		"none":     "",
		"admin":    strings.TrimSpace(read(t, file)),
		"analysis": strings.TrimSpace(read(t, stored("test-pki/analysis-token-shop"))),
	}
	for _, line := range golden(t, "routes") {
		words := strings.Fields(line)
		for name, token := range tokens {
			want := http.StatusUnauthorized
			if slices.Contains(words[1:], name) {
				want = http.StatusOK
			}
			if got, body := request(t, r.URL+words[0], token); got != want {
				t.Errorf("%s with the token %q: status %d, want %d: %.200s", words[0], name, got, want, body)
			}
		}
	}
}
