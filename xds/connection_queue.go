package xds

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// readingPlaces is how many new connections are read at a time.
	readingPlaces = 16
	// maxPlaceTime is how long one keeps its place, so that distant or stalled proxies slow the queue little.
	maxPlaceTime = 250 * time.Millisecond
	// lateAfter is the wait after which a connection is late, and keeps its place only for its first request.
	lateAfter = 2 * time.Second
	// maxQueueWait is the wait after which a connection is read without a place, which bounds the harm of those
	// that stall. Envoy gives up on its first ping 12 s after it has connected.
	maxQueueWait = 8 * time.Second
)

// connectionQueue bounds memory when all proxies connect at once. gRPC buffers a stream's whole flow-control
// window as soon as it arrives, and Envoy fills that with its first request. So only a few new
// connections are read at a time, and the data of the others waits in the kernel.
type connectionQueue struct {
	places *semaphore.Weighted
	// waiting counts the queued connections, whose proxies are not yet in the ledger.
	waiting atomic.Int64
}

// Admitting reports whether proxies that have connected since a time may still be waiting to enter the ledger.
func (s *Server) Admitting(since time.Time) bool {
	return s.queue.waiting.Load() > 0 && time.Since(since) < maxQueueWait+2*lateAfter
}

// ticket is one connection's state in the queue.
type ticket struct {
	queue *connectionQueue

	mu sync.Mutex
	// release gives the place back. It is nil before there is one, and after leave.
	release func()
	late    bool
}

// awaitPlace blocks until the connection may be read. It keeps its place until leave, or for maxPlaceTime.
func (t *ticket) awaitPlace() {
	start := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), maxQueueWait)
	defer cancel()
	t.queue.waiting.Add(1)
	release := acquireFor(ctx, t.queue.places, 1, maxPlaceTime)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.release = release
	t.late = time.Since(start) > lateAfter
	if t.late {
		// The proxy enters the ledger only when its first request has been read, so count it a while longer.
		time.AfterFunc(lateAfter, func() { t.queue.waiting.Add(-1) })
	} else {
		t.queue.waiting.Add(-1)
	}
}

// leave gives the place to the next connection. It may be called more than once.
func (t *ticket) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.release != nil {
		t.release()
		t.release = nil
	}
}

// leaveIfLate is for a proxy that has just entered the ledger. Those behind it in a slow queue have
// not, and a step must not overlook them for long.
func (t *ticket) leaveIfLate() {
	t.mu.Lock()
	late := t.late
	t.mu.Unlock()
	if late {
		t.leave()
	}
}
