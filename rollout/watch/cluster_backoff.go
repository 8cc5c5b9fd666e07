package watch

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// These are the figures of client-go's reflector.
const (
	minBackoff   = 800 * time.Millisecond
	maxBackoff   = 30 * time.Second
	backoffReset = 2 * time.Minute
)

// maxRetryAfter keeps a wrong header from ending the watch for good.
const maxRetryAfter = 5 * time.Minute

// backoff doubles a delay up to limit. Jitter adds up to as much again.
type backoff struct {
	limit time.Duration
	delay wait.DelayFunc
	// ended is when the last wait was over. After backoffReset with no other, the delay starts small again.
	ended time.Time
}

func (b *backoff) reset() { b.delay = nil }

// next is the time to wait after err, which is no less than the server asked for.
func (b *backoff) next(now time.Time, err error) time.Duration {
	if b.delay == nil || now.Sub(b.ended) > backoffReset {
		doubling := wait.Backoff{Duration: minBackoff, Cap: b.limit, Factor: 2, Jitter: 1, Steps: math.MaxInt}
		b.delay = doubling.DelayFunc()
	}
	delay := max(b.delay(), retryAfter(err))
	b.ended = now.Add(delay)
	return delay
}

func retryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}

// open sends a request with no retries, and puts the Retry-After header into the error.
// client-go drops that header when the body is a Status.
func open(ctx context.Context, request *rest.Request) (io.ReadCloser, error) {
	var seconds int32
	body, err := request.MaxRetries(0).Stream(context.WithValue(ctx, retryAfterKey{}, &seconds))
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok && seconds > 0 {
		if failure.ErrStatus.Details == nil {
			failure.ErrStatus.Details = &metav1.StatusDetails{}
		}
		failure.ErrStatus.Details.RetryAfterSeconds = seconds
	}
	return body, err
}

type retryAfterKey struct{}

// retryAfterReader passes the header to open.
type retryAfterReader struct{ next http.RoundTripper }

func (r retryAfterReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if into, ok := request.Context().Value(retryAfterKey{}).(*int32); ok && err == nil {
		seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32)
		*into = int32(seconds)
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport, to close its idle connections.
func (r retryAfterReader) WrappedRoundTripper() http.RoundTripper { return r.next }

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
