package snapshot_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

func says(body string, names ...string) traffic.Host {
	return traffic.Host{Names: names, Routes: []traffic.Route{{
		Match:  traffic.Match{Path: traffic.Text{Op: traffic.Exact, Value: "/"}},
		Policy: traffic.Policy{Respond: &traffic.Response{Status: http.StatusOK, Body: body}},
	}}}
}

func TestHostPicksItsTable(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Listeners = append(s.Listeners, traffic.Listener{Address: s.Listeners[0].Address, Port: port + 1})
	s.table(port, []string{"a.test", "alias.test"}, says("exact", "a.test", "alias.test"))
	everyPath := says("all", "*")
	everyPath.Routes[0].Match = traffic.Match{}
	s.table(port, []string{"*"}, says("suffix", "*.wild.test"), everyPath)
	s.table(port+1, []string{"*"}, says("second", "*.test"))
	e := proxy(t, s.Plan, snapshot.Proxy{})
	first, second := e.Client(t, ""), lab.NewClient(t, "", fmt.Sprint(s.Listeners[0].Address, ":", port+1))

	for _, c := range []struct {
		lab.Client
		want string
	}{
		{first.Host("a.test"), "200 exact"},
		{first.Host("alias.test:8443"), "200 exact"},
		{first.Host("a.test."), "200 exact"},
		{first.Host("A.Test:80"), "200 exact"},
		{first.Host("x.y.wild.test:1"), "200 suffix"},
		{first.Host("X.WILD.test"), "200 suffix"},
		{first.Host("other"), "200 all"},
		{first.Host("[::1]:80"), "200 all"},
		{first.Host("other").With("x-rollout-scope", "21000/a.test"), "200 all"},
		// A host's own 404 does not fall through to a wildcard.
		{first.Host("a.test").Path("/none"), "404 "},
		{first.Host("A.TEST").Path("/none"), "404 "},
		{second.Host("a.test"), "200 second"},
		{second.Host("other"), "404 "},
	} {
		if r := c.Send(); fmt.Sprint(r.Status, " ", r.Body) != c.want {
			t.Errorf("%v: got %d %s, want %s", c.Client, r.Status, r.Body, c.want)
		}
	}
	if n := e.Stat(t, "lua", "errors"); n > 0 {
		t.Errorf("the script failed %d times", n)
	}
}

func TestPlainPortTakesEveryKindOfClient(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.host("h2.test", traffic.Route{Split: to(canary)})
	s.table(port, []string{"*"}, traffic.Host{Names: []string{"*"}, Routes: []traffic.Route{{Split: to(stable)}}})
	e := proxy(t, s.Plan, snapshot.Proxy{})
	c := e.Client(t, "any.test")

	if r := c.Host("h2.test").GRPC().Send(); r.Version != "v2" || s.canary.Received()[0].Proto != "HTTP/2.0" {
		t.Errorf("gRPC: %+v", r)
	}
	if version, err := c.WebSocket()(); version != "v1" {
		t.Errorf("WebSocket: %q, %v", version, err)
	}
	if r := c.With("x_user", "a").Send(); r.Version != "v1" || r.Received().Header.Get("x_user") != "" {
		t.Errorf("a header with an underscore: %+v", r)
	}
	if r := c.With("Connection", "Upgrade").With("Upgrade", "TLS/1.2").Send(); r.Version != "v1" {
		t.Errorf("an offer of TLS: %+v", r)
	}
	conn, err := net.Dial("tcp", e.Addr)
	check(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	if answer, _ := io.ReadAll(conn); !strings.HasPrefix(string(answer), "HTTP/1.0 200") {
		t.Errorf("HTTP/1.0: %s", answer)
	}
}

func TestSNIPicksTheCertificate(t *testing.T) {
	t.Parallel()
	s, ca := newSite(t), authority(t)
	for server, name := range map[string]string{"a.test": "a.test", "*.test": "b.test", "*": "other"} {
		id, pair := input.ID{Namespace: "shop", Name: name}, issue(t, ca, name)
		s.Certificates = append(s.Certificates, traffic.Certificate{Secret: id, Chain: pair.Cert, Key: pair.Key})
		s.Listeners[0].TLS = append(s.Listeners[0].TLS, traffic.TLSServer{Name: server, Secrets: []input.ID{id}})
	}
	s.table(port, []string{"*"}, says("secure", "*"))
	e := proxy(t, s.Plan, snapshot.Proxy{})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Cert)

	for _, name := range []string{"a.test", "b.test", "other"} {
		client := http.Client{
			Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name}, ForceAttemptHTTP2: true},
		}
		resp, err := client.Get("https://" + e.Addr)
		check(t, err)
		if resp.Body.Close(); resp.StatusCode != http.StatusOK || resp.ProtoMajor != 2 {
			t.Errorf("%s: %s %s", name, resp.Proto, resp.Status)
		}
		client.CloseIdleConnections()
	}
}
