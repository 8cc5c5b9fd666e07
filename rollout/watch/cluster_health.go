package watch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// A frozen API server keeps its watches open and silent, so only a request shows it.
const (
	probeEvery = time.Second
	// The server has this long to answer. One that has shown itself to be slow gets more.
	minPatience = 4 * time.Second
	maxPatience = 30 * time.Second
	// maxProbeBackoff is low because the probe costs little, and nothing else shows that an outage begins or ends.
	maxProbeBackoff = 2 * time.Second
	// maxProbePause holds whatever Retry-After says, as a freeze goes unseen until the next probe.
	maxProbePause = 2 * maxProbeBackoff
)

// errSilent ends a session whose server may only be slow.
var errSilent = errors.New("the API server is silent")

// wentSilent is true of a session that ended so. Such a server must not be asked more for it.
func wentSilent(session context.Context) bool { return errors.Is(context.Cause(session), errSilent) }

// link says whether the API server answers. A session is the time between two outages.
type link struct {
	// heard is when the last event came, in Unix nanoseconds. A bookmark does not count, as it needs no storage.
	heard atomic.Int64

	mu      sync.Mutex
	session context.Context // nil in an outage
	end     context.CancelCauseFunc
	began   chan struct{}
	allowed time.Duration
}

func newLink() *link { return &link{began: make(chan struct{}), allowed: minPatience} }

// await returns the session, once there is one. If ctx ends first, it returns that.
func (l *link) await(ctx context.Context) context.Context {
	for {
		l.mu.Lock()
		session := l.session
		began := l.began
		l.mu.Unlock()
		if session != nil {
			return session
		}
		select {
		case <-began:
		case <-ctx.Done():
			return ctx
		}
	}
}

// up begins a session, and reports false if there is one.
func (l *link) up(ctx context.Context) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != nil {
		return false
	}
	l.session, l.end = context.WithCancelCause(ctx)
	close(l.began)
	return true
}

func (l *link) down(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != nil {
		l.end(cause)
		l.session = nil
		l.began = make(chan struct{})
	}
}

func (l *link) patience() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.allowed
}

// took adapts the patience to the time of the last probe.
func (l *link) took(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.allowed = min(max(2*d, minPatience), maxPatience)
}

// monitor probes until ctx ends. An outage is two probes in a row that fail or go unanswered, with no event meanwhile.
func (c *cluster) monitor(ctx context.Context) {
	pace := backoff{limit: maxProbeBackoff}
	var failedAt time.Time
	for {
		began := time.Now()
		err := c.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		took := time.Since(began)
		heard := time.Unix(0, c.link.heard.Load())
		silent := errors.Is(err, context.DeadlineExceeded)
		delay := probeEvery
		switch {
		case isAnswer(err):
			c.link.took(took)
			if c.link.up(ctx) {
				c.log.Info("connected to the API server", zap.String("server", c.host))
				c.store.reachable()
				delay = 0 // That probe may have waited out a freeze, so the next must show the true pace.
			}
		case silent:
			c.link.took(took)
			if time.Since(heard) > took/2 {
				c.outage(err)
			}
		case heard.Before(failedAt):
			c.outage(err)
		}
		failedAt = time.Time{}
		if !isAnswer(err) {
			failedAt = time.Now()
		}
		if err == nil {
			pace.reset()
		} else {
			delay = min(pace.next(time.Now(), err), maxProbePause)
		}
		sleep(ctx, delay)
	}
}

// outage ends the watches, which will resume. A list goes on, as the server may only be slow.
func (c *cluster) outage(err error) {
	silent := errors.Is(err, context.DeadlineExceeded)
	if silent {
		c.link.down(errSilent)
	} else {
		c.link.down(nil)
	}
	c.store.cutOff(fmt.Sprintf("the API server at %s does not answer: %v", c.host, brief(err)), silent)
	// A dead connection would be used again.
	c.api.live.dialer.CloseAll()
	if c.listing.Load() == 0 {
		c.api.bulk.dialer.CloseAll()
	}
}

// probe asks a second time when half of the patience is gone, so that one slow request is no outage.
func (c *cluster) probe(ctx context.Context) error {
	patience := c.link.patience()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	results := make(chan error, 2)
	ask := func() {
		_, err := c.api.newestVersion(ctx, rollout.Resource{Plural: "services", Namespaced: true}, "v1")
		results <- err
	}
	again := time.AfterFunc(patience/2, ask)
	defer again.Stop()
	go ask()
	return <-results
}

// isAnswer is true of a refusal too.
func isAnswer(err error) bool {
	code := statusCode(err)
	return err == nil || code != 0 && code < http.StatusInternalServerError
}

// statusCode is 0 unless the server sent the error.
func statusCode(err error) int32 {
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return failure.Status().Code
	}
	return 0
}

// brief drops the URL and the local port, which would make each attempt a new Problem.
func brief(err error) error {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner
	}
	return err
}
