package lab

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/certs"
)

// Visitor is a client of a gateway's HTTPS port, which chooses its SNI name apart from its Hosts.
type Visitor struct {
	Addr string
	// SNI may be empty.
	SNI string
	// Own is shown to a server that asks for a certificate, whichever CAs it names.
	Own certs.Pair
	// Sessions, if set, are resumed.
	Sessions tls.ClientSessionCache
	// MaxVersion defaults to TLS 1.3.
	MaxVersion uint16
	// Preface goes before the handshake, as a PROXY header does.
	Preface string
}

// Visit is one HTTP/1.1 connection, which no transport can replace unseen.
type Visit struct{ *tls.Conn }

// Dial does not verify the server. Under TLS 1.3, a refusal of the client shows only at the first request.
func (v Visitor) Dial() (Visit, error) {
	config := &tls.Config{
		ServerName:         v.SNI,
		InsecureSkipVerify: true,
		ClientSessionCache: v.Sessions,
		MaxVersion:         v.MaxVersion,
	}
	if v.Own.Cert != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.X509KeyPair(v.Own.Cert, v.Own.Key)
			return &pair, err
		}
	}
	plain, err := net.DialTimeout("tcp", v.Addr, Patience)
	if err != nil {
		return Visit{}, err
	}
	_ = plain.SetDeadline(time.Now().Add(Patience))
	fmt.Fprint(plain, v.Preface)
	conn := tls.Client(plain, config)
	if err := conn.Handshake(); err != nil {
		_ = plain.Close()
		return Visit{}, err
	}
	return Visit{conn}, nil
}

// Open gives a connection that lasts until the test ends.
func (v Visitor) Open(t T) Visit {
	t.Helper()
	visit, err := v.Dial()
	must(t, err)
	t.Cleanup(func() { _ = visit.Close() })
	return visit
}

// Get sends one request on a connection of its own. The Status is 0 if there is no answer.
func (v Visitor) Get(host string, headers ...string) Response {
	visit, err := v.Dial()
	if err != nil {
		return Response{Body: err.Error()}
	}
	defer visit.Close()
	return visit.Get(host, headers...)
}

// Get takes headers as "Name: value". The Status is 0 if there is no answer.
func (v Visit) Get(host string, headers ...string) Response {
	_ = v.SetDeadline(time.Now().Add(Patience))
	lines := append([]string{"GET / HTTP/1.1", "Host: " + host}, headers...)
	fmt.Fprint(v, strings.Join(lines, "\r\n"), "\r\n\r\n")
	resp, err := http.ReadResponse(bufio.NewReader(v), nil)
	if err != nil {
		return Response{Body: err.Error()}
	}
	defer resp.Body.Close()
	answer, err := read(resp)
	if err != nil {
		return Response{Body: err.Error()}
	}
	return answer
}
