package xds

import (
	"context"
	"sync"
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
	end := takeTurn(ctx, p.entrance, 1, maxStay)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end = end
	p.late = time.Since(start) > longQueue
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
