package xds

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"
)

// connection wraps a proxy's TCP connection, so that we can queue it, close it and see when it was last used.
type connection struct {
	net.Conn
	// open is the Server's set of connections.
	open *sync.Map
	// lastRead is in Unix nanoseconds. Envoy pings every few seconds, so this tells an idle
	// stream from one that is half open.
	lastRead atomic.Int64
	ticket   ticket
	// certificateExpiry is set by the TLS handshake, before any stream starts.
	certificateExpiry time.Time
	// mustQueue makes the next Read wait in the connectionQueue. Only the reading goroutine uses it.
	mustQueue bool
}

func (c *connection) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 {
		// It queues only after its first bytes, so that a connection that sends nothing takes no place.
		if c.mustQueue {
			c.mustQueue = false
			c.ticket.awaitPlace()
		}
		c.lastRead.Store(time.Now().UnixNano())
	}
	return n, err
}

func (c *connection) Close() error {
	c.open.Delete(c)
	c.ticket.leave()
	return c.Conn.Close()
}

// RemoteAddr carries the connection along, for connectionOf: the address is all that gRPC shows a stream of it.
func (c *connection) RemoteAddr() net.Addr { return connectionAddr{c.Conn.RemoteAddr(), c} }

type connectionAddr struct {
	net.Addr
	conn *connection
}

// connectionOf returns a stream's connection. Every stream comes through a connectionListener.
func connectionOf(ctx context.Context) *connection {
	from, _ := peer.FromContext(ctx)
	return from.Addr.(connectionAddr).conn
}

// connectionListener wraps all that it accepts in a connection.
type connectionListener struct {
	net.Listener
	server *Server
}

func (l connectionListener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{
		Conn:   raw,
		open:   &l.server.connections,
		ticket: ticket{queue: &l.server.queue},
		// With TLS, ServerHandshake sets this afterwards. The handshake has a short time limit, and
		// keeps clients without a certificate out of the queue.
		mustQueue: l.server.options.TLS == nil,
	}
	c.open.Store(c, true)
	return c, nil
}

// LetGo closes every connection, so that the proxies look for a better replica. Call it while the
// Server is not ready. When it is ready again, their grace starts anew.
func (s *Server) LetGo() {
	for c := range s.connections.Range {
		_ = c.(*connection).Close()
	}
}
