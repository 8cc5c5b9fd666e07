package lab

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Stream is requests at a fixed rate. Unlike a [Load], it does not wait for one answer before it sends the next,
// and a request that fails is only counted.
type Stream struct {
	tally
	stop func()
}

// Stream sends perSecond requests, by these clients in turn, until Stop or the end of the T.
func (c Client) Stream(perSecond float64, others ...Client) *Stream {
	return c.StreamUpTo(math.MaxInt64, perSecond, others...)
}

// StreamUpTo is Stream, but leaves a request out while so many are in flight. On a busy machine, requests that each
// cause others would else pile up until they time out.
func (c Client) StreamUpTo(maxInFlight int64, perSecond float64, others ...Client) *Stream {
	var inFlight atomic.Int64
	clients := append([]Client{c}, others...)
	ctx, cancel := context.WithCancel(context.Background())
	s := &Stream{}
	var wg sync.WaitGroup
	wg.Go(func() {
		start := time.Now()
		for i := 0; ; i++ {
			due := start.Add(time.Duration(float64(i) / perSecond * float64(time.Second)))
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Until(due)):
			}
			if inFlight.Load() >= maxInFlight {
				continue
			}
			inFlight.Add(1)
			wg.Go(func() {
				defer inFlight.Add(-1)
				s.send(clients[i%len(clients)])
			})
		}
	})
	s.stop = func() {
		cancel()
		wg.Wait()
	}
	// Requests that hang end with their backends, so the T does not wait for them.
	c.t.Cleanup(cancel)
	return s
}

// Stop waits for the requests in flight, and returns the outcome.
func (s *Stream) Stop() Counts {
	s.stop()
	return s.Counts()
}
