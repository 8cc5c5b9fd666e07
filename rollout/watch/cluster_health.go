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

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// A frozen API server keeps its watches open and silent, so only a request shows it.
const (
	probeEvery = time.Second
	// The server has this long to answer. One that has shown itself to be slow gets more.
	minAnswerTimeout = 4 * time.Second
	maxAnswerTimeout = 30 * time.Second
	// maxProbeBackoff is low because the probe costs little, and nothing else shows that an outage begins or ends.
	maxProbeBackoff = 2 * time.Second
	// maxProbePause overrides a longer Retry-After, as a freeze goes unseen until the next probe.
	maxProbePause = 2 * maxProbeBackoff
)

// errSilent is the cause of a session that ended because probes timed out. The server may only be slow.
var errSilent = errors.New("the API server is silent")

// endedInSilence reports whether a session ended with errSilent. Followers then keep their backoff,
// so that a slow server gets no more requests for being slow.
func endedInSilence(session context.Context) bool {
	return errors.Is(context.Cause(session), errSilent)
}

// health says whether the API server answers, and hands out the session.
type health struct {
	// lastEvent is in Unix nanoseconds. A bookmark does not count, as the server can send one without its storage.
	lastEvent atomic.Int64

	mu      sync.Mutex
	session context.Context // nil in an outage
	end     context.CancelCauseFunc
	began   chan struct{} // closed when a session begins
	timeout time.Duration
}

func newHealth() *health { return &health{began: make(chan struct{}), timeout: minAnswerTimeout} }

// await returns the session, once there is one. If ctx ends first, it returns ctx.
func (h *health) await(ctx context.Context) context.Context {
	for {
		h.mu.Lock()
		session := h.session
		began := h.began
		h.mu.Unlock()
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

// beginSession reports false if there is one already.
func (h *health) beginSession(ctx context.Context) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.session != nil {
		return false
	}
	h.session, h.end = context.WithCancelCause(ctx)
	close(h.began)
	return true
}

func (h *health) endSession(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.session != nil {
		h.end(cause)
		h.session = nil
		h.began = make(chan struct{})
	}
}

// answerTimeout is how long the server may take to answer a probe, or to open the next watch.
func (h *health) answerTimeout() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.timeout
}

// adaptTimeout allows twice the time that the last probe took.
func (h *health) adaptTimeout(took time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timeout = min(max(2*took, minAnswerTimeout), maxAnswerTimeout)
}

// monitor probes until ctx ends. An outage is two requests in a row that fail or go unanswered,
// with no watch event meanwhile.
func (c *cluster) monitor(ctx context.Context) {
	pace := backoff{limit: maxProbeBackoff}
	var failedAt time.Time // zero unless the last probe failed
	for {
		began := time.Now()
		err := c.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		took := time.Since(began)
		lastEvent := time.Unix(0, c.health.lastEvent.Load())
		delay := probeEvery
		switch {
		case isAnswer(err):
			c.health.adaptTimeout(took)
			if c.health.beginSession(ctx) {
				c.log.Info("connected to the API server", zap.String("server", c.host))
				c.store.markReachable()
				delay = 0 // This probe may have waited out a freeze, so measure the server's speed again at once.
			}
		case errors.Is(err, context.DeadlineExceeded):
			c.health.adaptTimeout(took)
			// Both of the probe's requests timed out. The second was sent halfway through.
			if time.Since(lastEvent) > took/2 {
				c.beginOutage(err)
			}
		case lastEvent.Before(failedAt):
			c.beginOutage(err)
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

// beginOutage ends the watches, which will resume. A list goes on, as the server may only be slow.
func (c *cluster) beginOutage(err error) {
	silent := errors.Is(err, context.DeadlineExceeded)
	if silent {
		c.health.endSession(errSilent)
	} else {
		c.health.endSession(nil)
	}
	c.store.markUnreachable(fmt.Sprintf("the API server at %s does not answer: %v", c.host, rootCause(err)), silent)
	// The client would otherwise go on using a dead connection.
	c.api.live.dialer.CloseAll()
	if c.pagesInFlight.Load() == 0 {
		c.api.bulk.dialer.CloseAll()
	}
}

// probe asks a second time when half of the timeout is gone, so that one slow request is no outage.
func (c *cluster) probe(ctx context.Context) error {
	timeout := c.health.answerTimeout()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	results := make(chan error, 2)
	ask := func() {
		_, err := c.api.newestVersion(ctx, input.Resource{Plural: "services", Namespaced: true}, "v1")
		results <- err
	}
	again := time.AfterFunc(timeout/2, ask)
	defer again.Stop()
	go ask()
	return <-results
}

// isAnswer reports whether the server showed itself to be working. A refusal, such as 403 or 429, does.
func isAnswer(err error) bool {
	if err == nil {
		return true
	}
	code := statusCode(err)
	return code != 0 && code < http.StatusInternalServerError
}

// statusCode is 0 unless the server sent the error.
func statusCode(err error) int32 {
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return failure.Status().Code
	}
	return 0
}

// rootCause drops the URL and the local port, which would make each attempt a new Problem.
func rootCause(err error) error {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner
	}
	return err
}
