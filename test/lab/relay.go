package lab

import (
	"context"
	"errors"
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

	targets func() []string
	gate    gate
	mu      sync.Mutex
	ctx     context.Context // of the connections so far
	cut     context.CancelCauseFunc
	severed bool
}

// StartRelay starts a relay on an address of its own.
func StartRelay(t T, targets ...string) *Relay {
	t.Helper()
	return startRelay(t, func() []string { return targets })
}

// startRelay asks for the targets at each connection.
func startRelay(t T, targets func() []string) *Relay {
	t.Helper()
	l, err := net.Listen("tcp", IP(t)+":0")
	must(t, err)
	r := &Relay{Addr: l.Addr().String(), targets: targets}
	r.ctx, r.cut = context.WithCancelCause(context.Background())
	t.Cleanup(func() { _ = l.Close(); r.Cut(); r.Resume() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go r.forward(conn)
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
	r.cut(nil)
	r.ctx, r.cut = context.WithCancelCause(context.Background())
}

// Sever closes the open connections, and each new one at once, until Mend.
func (r *Relay) Sever() {
	r.mu.Lock()
	r.severed = true
	r.mu.Unlock()
	r.Cut()
}

// Mend undoes Sever.
func (r *Relay) Mend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.severed = false
}

// Abandon leaves the open connections half open: the client's side is closed, and the server's side
// hears nothing more. New ones are still taken.
func (r *Relay) Abandon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut(errAbandoned)
	r.ctx, r.cut = context.WithCancelCause(context.Background())
}

var errAbandoned = errors.New("abandoned")

func (r *Relay) forward(client net.Conn) {
	defer client.Close()
	r.mu.Lock()
	ctx, done := context.WithCancel(r.ctx)
	severed := r.severed
	r.mu.Unlock()
	defer done()
	if severed {
		return
	}
	for _, target := range r.targets() {
		server, err := net.Dial("tcp", target)
		if err != nil {
			continue
		}
		go func() { _, _ = io.Copy(gated{server, &r.gate}, client); done() }()
		go func() { _, _ = io.Copy(gated{client, &r.gate}, server); done() }()
		<-ctx.Done()
		if errors.Is(context.Cause(ctx), errAbandoned) {
			_ = client.Close()
			_, _ = io.Copy(io.Discard, server) // until the server gives up
		}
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
