package xds

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// gRPC reads a stream's whole window as soon as it comes, and Envoy fills that with its first request.
// So when all proxies connect at once, a few connections are read at a time. The others wait in the kernel.
const (
	entranceWidth = 16
	// maxStay keeps distant or stalled proxies from slowing the queue much.
	maxStay = 250 * time.Millisecond
	// longQueue is the wait after which a proxy is only let into the ledger here, and takes its turn afterwards.
	longQueue = 2 * time.Second
	// maxQueue bounds the harm of connections that stall. Envoy gives up on a ping 12 s after it has connected.
	maxQueue = 8 * time.Second
)

// pass is one connection's way through the entrance.
type pass struct {
	entrance *semaphore.Weighted
	queued   *atomic.Int64

	mu sync.Mutex
	// end gives the place back. It is nil until there is one.
	end  func()
	late bool
}

// enter waits for a place, which is kept until leave, or for maxStay.
func (p *pass) enter() {
	start := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), maxQueue)
	defer cancel()
	p.queued.Add(1)
	end := takeTurn(ctx, p.entrance, 1, maxStay)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end = end
	p.late = time.Since(start) > longQueue
	if p.late {
		// It is not in the ledger until its first request has been read.
		time.AfterFunc(longQueue, func() { p.queued.Add(-1) })
	} else {
		p.queued.Add(-1)
	}
}

// Admitting reports whether proxies that have connected since a time may still be waiting to enter the ledger.
func (s *Server) Admitting(since time.Time) bool {
	return s.queued.Load() > 0 && time.Since(since) < maxQueue+2*longQueue
}

func (p *pass) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.end != nil {
		p.end()
		p.end = nil
	}
}

// leaveIfLate is for a proxy that is in the ledger. Those behind it are not, and a step must not miss them for long.
func (p *pass) leaveIfLate() {
	p.mu.Lock()
	late := p.late
	p.mu.Unlock()
	if late {
		p.leave()
	}
}
