package lab

import (
	"bufio"
	"crypto/tls"
	"net"
	"time"
)

// ReceivedTLS is what a backend saw of a request's TLS.
type ReceivedTLS struct {
	SNI string `json:"sni"`
	// Client is the common name of the client's certificate, if it showed one.
	Client string `json:"client"`
}

func receivedTLS(state *tls.ConnectionState) *ReceivedTLS {
	if state == nil {
		return nil
	}
	got := &ReceivedTLS{SNI: state.ServerName}
	if len(state.PeerCertificates) > 0 {
		got.Client = state.PeerCertificates[0].Subject.CommonName
	}
	return got
}

// ServeTLS has the backend take TLS on its new connections. It still takes plain text too, so that
// a test can see if any is sent.
func (b *Backend) ServeTLS(config *tls.Config) { b.tls.Store(config) }

// eitherListener tells TLS from plain text by a connection's first byte.
type eitherListener struct {
	net.Listener
	backend *Backend
}

// Accept waits for that byte only if the backend takes TLS. Envoy connects when it has something to send.
func (l eitherListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	config := l.backend.tls.Load()
	if err != nil || config == nil {
		return conn, err
	}
	const handshakeRecord = 0x16
	peeked := peekedConn{conn, bufio.NewReader(conn)}
	// A connection whose request was cancelled may stay silent, and must not hold up the next.
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	first, _ := peeked.reader.Peek(1)
	_ = conn.SetReadDeadline(time.Time{})
	if len(first) == 1 && first[0] == handshakeRecord {
		return tls.Server(peeked, config), nil
	}
	return peeked, nil
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
