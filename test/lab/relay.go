package lab

import (
	"context"
	"io"
	"net"
	"sync"
)

// gate lets goroutines pass unless it is shut.
type gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while open
}

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

func (g *gate) pass() {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened != nil {
		<-opened
	}
}

// Relay forwards TCP connections to the first of its targets that accepts, as a Service would.
// Between an Envoy and its replica, pausing it makes a proxy that serves on but hears no news.
type Relay struct {
	Addr string

	gate gate
	mu   sync.Mutex
	ctx  context.Context // of the connections so far
	cut  context.CancelFunc
}

// StartRelay starts a relay on an address of its own.
func StartRelay(t T, targets ...string) *Relay {
	t.Helper()
	l, err := net.Listen("tcp", IP(t)+":0")
	must(t, err)
	r := &Relay{Addr: l.Addr().String()}
	r.ctx, r.cut = context.WithCancel(context.Background())
	t.Cleanup(func() { _ = l.Close(); r.Cut(); r.Resume() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go r.forward(conn, targets)
		}
	}()
	return r
}

// Pause holds back all bytes, both ways, until Resume. None is lost.
func (r *Relay) Pause() { r.gate.shut() }

// Resume undoes Pause.
func (r *Relay) Resume() { r.gate.open() }

// Cut closes the open connections. New ones are still taken.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
	r.ctx, r.cut = context.WithCancel(context.Background())
}

func (r *Relay) forward(client net.Conn, targets []string) {
	defer client.Close()
	r.mu.Lock()
	ctx, done := context.WithCancel(r.ctx)
	r.mu.Unlock()
	defer done()
	for _, target := range targets {
		server, err := net.Dial("tcp", target)
		if err != nil {
			continue
		}
		go func() { _, _ = io.Copy(gated{server, &r.gate}, client); done() }()
		go func() { _, _ = io.Copy(gated{client, &r.gate}, server); done() }()
		<-ctx.Done()
		_ = server.Close()
		return
	}
}

type gated struct {
	w    io.Writer
	gate *gate
}

func (g gated) Write(p []byte) (int, error) {
	g.gate.pass()
	return g.w.Write(p)
}
