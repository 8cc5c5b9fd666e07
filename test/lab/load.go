package lab

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Counts is the outcome of many requests.
type Counts struct {
	// Versions counts the answers with status 200.
	Versions map[string]int
	Failed   int
	// Failures describes the first few.
	Failures []string
}

// Total is the number of requests.
func (c Counts) Total() int {
	total := c.Failed
	for _, n := range c.Versions {
		total += n
	}
	return total
}

func (c Counts) String() string {
	return strings.Join(append([]string{fmt.Sprintf("%v and %d failed", c.Versions, c.Failed)}, c.Failures...), "\n\t")
}

// Split is the weight of each version.
type Split map[string]float64

// All is the split that gives one version everything.
func All(version string) Split { return Split{version: 1} }

// Check returns an error if a request failed, or the counts do not fit the split.
func (c Counts) Check(want Split) error {
	var sum float64
	for _, weight := range want {
		sum += weight
	}
	fits := c.Failed == 0 && c.Total() > 0
	for _, version := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(c.Versions))) {
		fits = fits && Plausible(c.Versions[version], c.Total(), want[version]/sum)
	}
	if !fits {
		return fmt.Errorf("want the split %v, got %v", want, c)
	}
	return nil
}

// Plausible reports whether count of n is within 5 standard deviations of the probability p, with a
// little more for the long tail of small counts. For 0 and 1 it must be exact.
func Plausible(count, n int, p float64) bool {
	bound := 5 * math.Sqrt(float64(n)*p*(1-p))
	if bound > 0 {
		bound += 3
	}
	return math.Abs(float64(count)-float64(n)*p) <= bound
}

// tally collects Counts from several goroutines.
type tally struct {
	mu     sync.Mutex
	counts Counts
}

func (t *tally) send(c Client) {
	resp, err := c.Do()
	// Once a test's body has ended, backends that were started after its load are closed before that stops.
	if test, ok := c.t.(interface{ Context() context.Context }); ok && test.Context().Err() != nil {
		return
	}
	if err == nil && resp.Status != http.StatusOK {
		err = fmt.Errorf("status %d: %.100s", resp.Status, resp.Body)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.counts.Failed++
		if t.counts.Failed <= 5 {
			failure := fmt.Sprintf("%s %v: %v", time.Now().Format(time.StampMilli), c, err)
			t.counts.Failures = append(t.counts.Failures, failure)
		}
		return
	}
	if t.counts.Versions == nil {
		t.counts.Versions = map[string]int{}
	}
	t.counts.Versions[resp.Version]++
}

// Counts returns the outcome so far.
func (t *tally) Counts() Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Counts{maps.Clone(t.counts.Versions), t.counts.Failed, slices.Clone(t.counts.Failures)}
}

// Sample sends n requests, a few at a time.
func (c Client) Sample(n int) Counts {
	var (
		t    tally
		wg   sync.WaitGroup
		sent atomic.Int64
	)
	for range 4 {
		wg.Go(func() {
			for sent.Add(1) <= int64(n) {
				t.send(c)
			}
		})
	}
	wg.Wait()
	return t.Counts()
}

func (c Client) check(want Split) error {
	if len(want) == 1 {
		return c.Sample(100).Check(want)
	}
	return c.Sample(1000).Check(want)
}

// Expect asserts that requests follow the split right now. It sends 100 for one version, else 1,000.
func (c Client) Expect(want Split) {
	c.t.Helper()
	if err := c.check(want); err != nil {
		c.t.Fatalf("%v: %v", c, err)
	}
}

// Await waits until requests follow the split on every proxy. Failures on the way are a [Load]'s to catch.
func (c Client) Await(want Split) {
	c.t.Helper()
	Await(c.t, c.String(), func() error {
		if err := c.Sample(20).Check(want); err != nil {
			return err
		}
		return c.check(want)
	})
}

// AwaitStatus waits until every proxy answers with the HTTP status, and returns one such answer.
func (c Client) AwaitStatus(status int) (resp Response) {
	c.t.Helper()
	for _, addr := range c.addrs {
		c.addrs = []string{addr}
		Await(c.t, c.String(), func() (err error) {
			resp, err = c.Do()
			if err == nil && resp.Status != status {
				err = fmt.Errorf("want status %d, got %d: %.200s", status, resp.Status, resp.Body)
			}
			return err
		})
	}
	return resp
}

// Load is a constant stream of requests. One that fails, fails the T.
type Load struct {
	tally
	t    T
	stop func()
}

// Load starts a modest load: up to 50 requests a second.
func (c Client) Load() *Load { return c.LoadAt(1, 20*time.Millisecond) }

// LoadAt starts workers that each pause between requests. It runs until Stop, or the end of the T.
func (c Client) LoadAt(workers int, pause time.Duration) *Load {
	var (
		wg      sync.WaitGroup
		stopped atomic.Bool
	)
	l := &Load{t: c.t}
	for range workers {
		wg.Go(func() {
			for l.send(c); !stopped.Load(); l.send(c) {
				time.Sleep(pause)
			}
		})
	}
	l.stop = sync.OnceFunc(func() {
		stopped.Store(true)
		wg.Wait()
		if counts := l.Counts(); counts.Failed > 0 {
			c.t.Errorf("requests failed under load: %v", counts)
		}
	})
	c.t.Cleanup(l.stop)
	return l
}

// More waits until n further requests have ended.
func (l *Load) More(n int) {
	l.t.Helper()
	goal := l.Counts().Total() + n
	Until(l.t, "more requests", func() bool { return l.Counts().Total() >= goal })
}

// Stop lets the requests in flight end, and returns the outcome.
func (l *Load) Stop() Counts {
	l.stop()
	return l.Counts()
}
