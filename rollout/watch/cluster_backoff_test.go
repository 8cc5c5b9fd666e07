package watch

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestBackoff(t *testing.T) {
	b := backoff{limit: maxBackoff}
	now := time.Now()
	expect := func(err error, least, most time.Duration) {
		t.Helper()
		got := b.next(now, err)
		if got < least || got > most {
			t.Errorf("got %s, want %s to %s", got, least, most)
		}
		now = now.Add(got)
	}
	for _, ms := range []time.Duration{800, 1600, 3200, 6400, 12800, 25600, 30000, 30000, 30000, 30000} {
		expect(nil, ms*time.Millisecond, 2*ms*time.Millisecond)
	}
	now = now.Add(backoffReset + time.Second)
	expect(nil, minBackoff, 2*minBackoff)
	expect(apierrors.NewTooManyRequests("", 20), 20*time.Second, 20*time.Second)
	expect(apierrors.NewTooManyRequests("", 86400), maxRetryAfter, maxRetryAfter)
}
