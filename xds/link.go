package xds

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"
)

// link is a proxy's connection. Envoy pings every few seconds, so the time of the last byte tells
// an idle stream from one that is half open.
type link struct {
	net.Conn
	open *sync.Map
	// heard is in Unix nanoseconds.
	heard atomic.Int64
	pass  pass
	// entering makes the next read wait at the entrance. Only the reading goroutine uses it.
	entering bool
}

func (l *link) Read(b []byte) (int, error) {
	n, err := l.Conn.Read(b)
	// A connection that says nothing takes no place.
	if n > 0 && l.entering {
		l.entering = false
		l.pass.enter()
	}
	if n > 0 {
		l.heard.Store(time.Now().UnixNano())
	}
	return n, err
}

func (l *link) Close() error {
	l.open.Delete(l)
	l.pass.leave()
	return l.Conn.Close()
}

// RemoteAddr is all that gRPC shows a stream of its connection, so it leads back to the link.
func (l *link) RemoteAddr() net.Addr { return linkAddr{l.Conn.RemoteAddr(), l} }

type linkAddr struct {
	net.Addr
	link *link
}

// linkOf returns a stream's link. Every stream comes through a linkListener.
func linkOf(ctx context.Context) *link {
	from, _ := peer.FromContext(ctx)
	return from.Addr.(linkAddr).link
}

type linkListener struct {
	net.Listener
	server *Server
}

func (l linkListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	accepted := &link{Conn: conn, open: &l.server.links, pass: pass{entrance: l.server.entrance, queued: &l.server.queued}}
	// With TLS the handshake comes first: it has a short time limit, and keeps strangers out of the queue.
	accepted.entering = l.server.options.TLS == nil
	accepted.open.Store(accepted, true)
	return accepted, nil
}

// LetGo closes every connection, so that the proxies look for a better replica. Call it while the
// Server is not ready. When it is ready again, their grace starts anew.
func (s *Server) LetGo() {
	for open := range s.links.Range {
		_ = open.(*link).Close()
	}
}
