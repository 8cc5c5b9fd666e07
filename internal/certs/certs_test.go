package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
)

var request = Request{
	Hosts:    []string{"xds.example.com", "127.0.0.1"},
	Gateways: []string{"edge", "shop/public"},
	Life:     time.Hour,
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func renew(t *testing.T, dir string) {
	t.Helper()
	_, err := Renew(t.Context(), Folder(dir), request)
	must(t, err)
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return data
}

func TestRenewKeepsTheCAAndTheToken(t *testing.T) {
	dir := t.TempDir()
	renew(t, dir)
	before := map[string][]byte{}
	kept := map[string]bool{
		"ca.crt":                       true,
		"ca.key":                       true,
		"admin/token":                  true,
		"server/tls.key":               false,
		"gateways/shop/public/tls.crt": false,
	}
	for name := range kept {
		before[name] = read(t, dir, name)
	}
	renew(t, dir)
	for name, want := range kept {
		if bytes.Equal(before[name], read(t, dir, name)) != want {
			t.Errorf("%s: kept is %t", name, !want)
		}
		if info, _ := os.Stat(filepath.Join(dir, name)); !strings.HasSuffix(name, ".crt") && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestRenewGoesOnPastAGateway(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "gateways"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "gateways/edge"), []byte("not a folder"), 0o600))
	_, err := Renew(t.Context(), Folder(dir), request)
	read(t, dir, "gateways/shop/public/tls.crt")
	read(t, dir, "admin/token")
	if err == nil || !strings.Contains(err.Error(), "gateway edge is not renewed") {
		t.Errorf("got %v", err)
	}
}

func TestHalfACAIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	renew(t, dir)
	must(t, os.Remove(filepath.Join(dir, "ca.key")))
	if written, err := Renew(t.Context(), Folder(dir), request); err == nil || len(written) > 0 {
		t.Errorf("wrote %v, error %v", written, err)
	}
}

func TestEachCertificateHasOneUse(t *testing.T) {
	dir := t.TempDir()
	renew(t, dir)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(read(t, dir, "ca.crt"))
	for folder, allowed := range map[string]x509.ExtKeyUsage{"server": x509.ExtKeyUsageServerAuth, "gateways/shop/public": x509.ExtKeyUsageClientAuth} {
		pair, err := tls.X509KeyPair(read(t, dir, folder, "tls.crt"), read(t, dir, folder, "tls.key"))
		must(t, err)
		for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
			if _, err := pair.Leaf.Verify(
				x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{usage}},
			); (err == nil) != (usage == allowed) {
				t.Errorf("%s, for %v: %v", folder, usage, err)
			}
		}
		if folder != "server" && pair.Leaf.URIs[0].String() != "spiffe://rollout-xds/gateway/shop/public" {
			t.Errorf("URIs: %v", pair.Leaf.URIs)
		}
	}
}

// handshake connects with the files under clientDir, and returns the server's verdict.
func handshake(t *testing.T, server *tls.Config, clientDir string) error {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	must(t, err)
	defer listener.Close()
	pair, err := tls.X509KeyPair(read(t, clientDir, "gateways/edge/tls.crt"), read(t, clientDir, "gateways/edge/tls.key"))
	must(t, err)
	client := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	client.RootCAs.AppendCertsFromPEM(read(t, clientDir, "ca.crt"))
	go func() {
		if conn, err := tls.Dial("tcp", listener.Addr().String(), client); err == nil {
			_, _ = conn.Read(make([]byte, 1))
			conn.Close()
		}
	}()
	conn, err := listener.Accept()
	must(t, err)
	defer conn.Close()
	return conn.(*tls.Conn).Handshake()
}

func TestServerFollowsItsFiles(t *testing.T) {
	first, second, mounted := t.TempDir(), t.TempDir(), t.TempDir()
	renew(t, first)
	renew(t, second)
	mount := func(from string, names ...string) {
		for _, name := range names {
			must(t, os.WriteFile(filepath.Join(mounted, name), read(t, from, "server", name), 0o600))
		}
	}
	mount(first, "tls.crt", "tls.key", "ca.crt")
	config, err := Files{mounted + "/tls.crt", mounted + "/tls.key", mounted + "/ca.crt"}.ServerConfig(zap.NewNop())
	must(t, err)
	must(t, handshake(t, config, first))

	mount(second, "tls.key") // which does not fit the certificate
	must(t, handshake(t, config, first))

	mount(second, "tls.crt", "ca.crt")
	must(t, handshake(t, config, second))
	if handshake(t, config, first) == nil {
		t.Error("the old CA still works")
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	dir := t.TempDir()
	renew(t, dir)
	expired, err := IssueServer(Pair{read(t, dir, "ca.crt"), read(t, dir, "ca.key")}, nil, time.Now().Add(-time.Minute))
	must(t, err)
	must(t, os.WriteFile(dir+"/old.pem", append(expired.Cert, expired.Key...), 0o600))
	cert, key := dir+"/server/tls.crt", dir+"/server/tls.key"
	for want, files := range map[string]Files{
		"missing: no such file":          {cert, key, dir + "/missing"},
		"token holds no PEM certificate": {cert, key, dir + "/admin/token"},
		"does not match":                 {cert, dir + "/ca.key", ""},
		"old.pem expired on":             {dir + "/old.pem", dir + "/old.pem", ""},
	} {
		if _, err := files.ServerConfig(zap.NewNop()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
