package watch

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	kwatch "k8s.io/apimachinery/pkg/watch"
)

const (
	// A watch lasts from once to twice this long, as client-go's does.
	minWatch = 5 * time.Minute
	// The API server sends a bookmark 2 s before a watch's time is up, so this is the shortest that gets one.
	catchUpWatch = 3 * time.Second
	// catchUpPatience is how long a watch may stay behind without moving.
	catchUpPatience = 2 * catchUpWatch
	// A watch that ends sooner has failed, and is not opened again at once.
	shortestWatch = time.Second
	// When this many break in a row, the next event is taken to be one that the server cannot send.
	maxBroken = 6
)

var (
	errBehind     = errors.New("the watch does not catch up")
	errWentBack   = errors.New("the API server's storage has gone back in time")
	errShortWatch = errors.New("the watch ends as soon as it begins")
)

// follower keeps one kind current. client-go's reflector would not do: it cannot tell when a resumed
// watch has caught up, and it lists again after most errors, from the first page.
type follower struct {
	*cluster
	kind    *kind
	backoff backoff
	streak  streak

	// apiVersion is the one of the kind's versions that the cluster serves.
	apiVersion string
	// position is the resourceVersion that the store has reached. It is empty when a list is due.
	position string
	partial  *partialList
	// broken counts the watches that have opened and then failed at this position.
	broken int
}

func (f *follower) run(ctx context.Context) {
	var last context.Context
	for ctx.Err() == nil {
		session := f.link.await(ctx)
		if session != last {
			last = session
			f.backoff.reset()
			f.streak = streak{}
		}
		err := f.attempt(ctx, session)
		notBefore := time.Now().Add(retryAfter(err))
		if err != nil && session.Err() == nil {
			f.recover(ctx, session, err)
		}
		// An outage cuts a backoff short, but not a wait that the server has asked for.
		sleep(ctx, time.Until(notBefore))
	}
}

// attempt lists if it must, and then watches once.
func (f *follower) attempt(ctx, session context.Context) error {
	fresh := false
	switch {
	case f.position == "":
		list, err := f.list(ctx, session)
		if err != nil || list.session.Err() != nil {
			return err // A list from before an outage has to catch up like any other position.
		}
		// A slow list is old when it ends. Another would be no newer, so a watch that stays behind has to do.
		if time.Since(list.began) > minPatience {
			if err := f.catchUp(session); err != nil && !errors.Is(err, errBehind) {
				return err
			}
		}
		fresh = true
	case !f.store.mayResume(f.kind):
		if err := f.catchUp(session); err != nil {
			return err
		}
		fresh = true
	}
	defer f.store.watchEnded(f.kind)
	return f.watch(session, wait.Jitter(minWatch, 1), func() bool { return f.store.watching(session, f.kind, fresh) }, nil)
}

// catchUp returns once the store has all that was written before the call. A watch alone gives no
// sign of that: it is as silent when it has nothing to tell as when the server's cache lags.
func (f *follower) catchUp(session context.Context) error {
	target, err := f.api.newestVersion(session, f.kind.Resource, f.apiVersion)
	if err != nil {
		return err
	}
	order, err := resourceversion.CompareResourceVersion(f.position, target)
	if err != nil {
		return errBehind
	}
	if order > 0 {
		return errWentBack
	}
	reached := func() bool {
		order, err := resourceversion.CompareResourceVersion(f.position, target)
		return err == nil && order >= 0
	}
	for moved := time.Now(); !reached(); {
		if time.Since(moved) > catchUpPatience {
			return errBehind
		}
		from := f.position
		if err := f.watch(session, catchUpWatch, nil, reached); err != nil {
			return err
		}
		if f.position != from {
			moved = time.Now()
		}
	}
	return nil
}

// watch applies events from the position on, until the stream ends. It stops early if accept, which
// is called when the stream opens, says false, or if done says true after an event. Both may be nil.
func (f *follower) watch(session context.Context, timeout time.Duration, accept, done func() bool) error {
	options := metav1.ListOptions{Watch: true, ResourceVersion: f.position, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(timeout.Seconds()))}
	request := f.api.all(f.kind.Resource, f.apiVersion, options)
	return stream(session, request, timeout+maxPatience, func(body io.Reader) error {
		if accept != nil && !accept() {
			return nil
		}
		opened := time.Now()
		decoder := json.NewDecoder(body)
		for done == nil || !done() {
			event, i, err := readEvent(decoder, f.kind.Kind)
			if err != nil {
				return f.ended(err, time.Since(opened))
			}
			f.apply(event, i)
		}
		return nil
	})
}

// ended is nil for a watch that may resume at once.
func (f *follower) ended(err error, lasted time.Duration) error {
	switch {
	case apierrors.IsTooManyRequests(err):
		return err
	case statusCode(err) != 0:
	case lasted < shortestWatch:
		err = errShortWatch
	default:
		f.streak = streak{}
		f.broken = 0
		return nil
	}
	f.broken++
	if f.broken == maxBroken {
		f.broken = 0
		f.position = ""
	}
	return err
}

func (f *follower) apply(event kwatch.EventType, i *item) {
	if event != kwatch.Bookmark {
		f.link.heard.Store(time.Now().UnixNano())
		f.store.event(f.kind, i, event == kwatch.Deleted)
	}
	if i.version != "" {
		f.position = i.version
		f.broken = 0
	}
}
