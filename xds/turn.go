package xds

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A proxy that reconnects lists all that it holds. If all of them were read at once, those lists would
// be most of the server's memory, so they take turns. Meanwhile flow control keeps the rest in the proxy.
const (
	resumeBudget = 8 << 20
	// bytesPerResource is about what a proxy says of each: its name, once or twice, and its version.
	bytesPerResource = 128
	// maxTurn keeps a proxy that has stalled from holding up the others.
	maxTurn = time.Second
)

// resumeCost is what one proxy takes of the budget. A few always fit.
func (g *gateway) resumeCost() int64 {
	n := 0
	for t := range g.catalogs {
		n += len(g.catalogs[t].byName)
	}
	return int64(min(n*bytesPerResource, resumeBudget/4))
}

// takeTurn waits until the cost fits the budget, or ctx ends. The turn lasts until end or the limit. end may be called more than once.
func takeTurn(ctx context.Context, budget *semaphore.Weighted, cost int64, limit time.Duration) (end func()) {
	if budget.Acquire(ctx, cost) != nil {
		return func() {}
	}
	release := sync.OnceFunc(func() { budget.Release(cost) })
	timer := time.AfterFunc(limit, release)
	return func() { timer.Stop(); release() }
}
