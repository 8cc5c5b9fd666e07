package xds

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A resuming proxy lists all that it holds. If all proxies were read at once, those lists would be most of
// the server's memory. So after its first request, a resuming proxy's reader waits for a share of a
// budget. Meanwhile flow control keeps its other requests in the proxy.
const (
	resumeBudgetBytes = 8 << 20
	// bytesPerResource is about what a proxy says of each: its name, once or twice, and its version.
	bytesPerResource = 128
	// maxResumeTime is how long a proxy keeps its share, so that one that has stalled does not hold up the others.
	maxResumeTime = time.Second
)

// resumeCost is one proxy's share of the budget. It is capped, so that a few always fit.
func (g *gateway) resumeCost() int64 {
	resources := 0
	for t := range g.index {
		resources += len(g.index[t].byName)
	}
	return int64(min(resources*bytesPerResource, resumeBudgetBytes/4))
}

// acquireFor waits until cost fits the budget, and holds it until release is called or limit has passed.
// If ctx ends first, it holds nothing. Calling release more than once is safe.
func acquireFor(ctx context.Context, budget *semaphore.Weighted, cost int64, limit time.Duration) (release func()) {
	if budget.Acquire(ctx, cost) != nil {
		return func() {}
	}
	releaseOnce := sync.OnceFunc(func() { budget.Release(cost) })
	timer := time.AfterFunc(limit, releaseOnce)
	return func() {
		timer.Stop()
		releaseOnce()
	}
}
