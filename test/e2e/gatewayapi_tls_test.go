package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// tlsConn is one HTTP/1.1 connection, which no transport can replace unseen.
type tlsConn struct {
	*tls.Conn
	host string
}

func dialTLS(address, host string, roots *x509.CertPool) (tlsConn, error) {
	conn, err := tls.DialWithDialer(
		&net.Dialer{Timeout: lab.Patience},
		"tcp",
		address,
		&tls.Config{ServerName: host, RootCAs: roots},
	)
	return tlsConn{conn, host}, err
}

func (c tlsConn) get() error {
	_ = c.SetDeadline(time.Now().Add(lab.Patience))
	fmt.Fprintf(c, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", c.host)
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err = io.Copy(io.Discard, resp.Body); err == nil && (resp.StatusCode != http.StatusOK || resp.Close) {
		err = fmt.Errorf("status %d, closing: %t", resp.StatusCode, resp.Close)
	}
	return err
}

func TestHTTPSBySNIWithRotation(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, httpsBySNIWithRotation)
}

func httpsBySNIWithRotation(t *testing.T, envoy lab.EnvoyOptions) {
	ca, err := certs.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Cert)
	var keys []string
	// The second name of a certificate tells it from the others.
	secret := func(name string, hosts ...string) string {
		pair, err := certs.IssueServer(ca, hosts, time.Now().Add(24*time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		encode := base64.StdEncoding.EncodeToString
		keys = append(keys, strings.Split(string(pair.Key), "\n")[2], encode(pair.Key)[120:180])
		return fmt.Sprintf(
			"apiVersion: v1\nkind: Secret\ntype: kubernetes.io/tls\nmetadata: {name: %s}\ndata: {tls.crt: %s, tls.key: %s}\n",
			name,
			encode(pair.Cert),
			encode(pair.Key),
		)
	}

	ip := lab.IP(t)
	address := fmt.Sprintf("%s:%d", ip, 443+gatewayOffset)
	envoy.Gateway = "default/public"
	f := lab.StartFiles(t, lab.FilesOptions{
		Envoy: envoy, Serve: lab.ServeOptions{Args: append(gatewayArgs(ip), "--log-level", "debug")},
		Files: map[string]string{
			"shop.yaml": secret("shop", "shop.example.test", "first.test"),
			"wild.yaml": secret("wild", "*.example.test", "wild.test"),
			"app.yaml": strings.Join([]string{
				gatewayObject("Gateway", "public", "gatewayClassName: "+vendorClass+`, listeners: [
					{name: shop, port: 443, protocol: HTTPS, hostname: shop.example.test, tls: {certificateRefs: [{name: shop}]}},
					{name: wild, port: 443, protocol: HTTPS, hostname: "*.example.test", tls: {certificateRefs: [{name: wild}]}}]`),
				gatewayObject("HTTPRoute", "app", "parentRefs: [{name: public}], rules: [{backendRefs: [{name: app, port: 80}]}]"),
				lab.Service("app", "app"), lab.StartBackend(t, "v1").Pod("default", "app", "a"),
				lab.Rollout{Config: "{hosts: null, gateway: null}", Status: "{stableRS: a, currentPodHash: a}"}.YAML(),
			}, "\n---\n"),
		},
	})
	// visit makes a request on a new connection, and returns the second name of the certificate.
	visit := func(host string) (string, error) {
		conn, err := dialTLS(address, host, roots)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].DNSNames[1], conn.get()
	}
	awaitCertificate := func(host, want string) {
		t.Helper()
		lab.Await(t, "the certificate of "+host, func() error {
			got, err := visit(host)
			if err == nil && got != want {
				err = fmt.Errorf("it is %s, not %s", got, want)
			}
			return err
		})
	}
	awaitCertificate("shop.example.test", "first.test")
	awaitCertificate("blog.example.test", "wild.test")

	held, err := dialTLS(address, "shop.example.test", roots)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	done := make(chan struct{})
	var load sync.WaitGroup
	stop := sync.OnceFunc(func() { close(done); load.Wait() })
	defer stop()
	load.Go(func() {
		for {
			if _, err := visit("shop.example.test"); err != nil {
				t.Errorf("a new connection during rotation: %v", err)
			}
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	for _, name := range []string{"second.test", "third.test"} {
		f.Write("shop.yaml", secret("shop", "shop.example.test", name))
		awaitCertificate("shop.example.test", name)
		if err := held.get(); err != nil {
			t.Errorf("the connection from before the rotation: %v", err)
		}
	}
	stop()
	if added, changed := f.Envoy.Stat(
		t,
		"listener_manager.listener_added",
	), f.Envoy.Stat(
		t,
		"listener_manager.listener_modified",
	); added != 1 ||
		changed != 0 {
		t.Errorf("%d listeners were added and %d changed, want 1 and 0: a change drains connections", added, changed)
	}

	// A Secret that is refused must not be quoted either.
	f.Write(
		"wild.yaml",
		strings.Replace(secret("wild", "*.example.test", "wild.test"), "tls.crt: LS0t", "tls.crt: AAAA", 1),
	)
	outputs := map[string]string{"status": f.Replica.AwaitStatus(t, "", "CertificateRefInvalid")}
	awaitCertificate("shop.example.test", "third.test")
	for _, path := range []string{"/v1/rollouts", "/v1/proxies", "/metrics", "/"} {
		outputs[path] = f.Replica.Get(t, path)
	}
	for _, command := range []string{"render", "check", "plan"} {
		result := lab.Run(t, lab.Binary(t), append([]string{command, "-f", f.Dir}, gatewayArgs(ip)...)...)
		outputs[command] = result.Stdout + result.Stderr
	}
	if !strings.Contains(outputs["render"], "default/shop") {
		t.Errorf("render does not name the Secret:\n%s", outputs["render"])
	}
	outputs["the server's log"], outputs["Envoy's log"] = f.Replica.Log(), f.Envoy.Log()
	for name, text := range outputs {
		for _, key := range keys {
			if strings.Contains(text, key) {
				t.Errorf("a private key is in %s", name)
			}
		}
	}
}
