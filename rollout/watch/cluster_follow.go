package watch

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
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
	// maxFruitless is how many of those may end in a row without moving. A time would punish a slow server.
	maxFruitless = 3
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
	// suspect is set from such a failure until a watch ends well. Meanwhile, that one opens proves nothing.
	suspect bool
}

func (f *follower) run(ctx context.Context) {
	var last context.Context
	for ctx.Err() == nil {
		session := f.link.await(ctx)
		if session != last {
			f.rejoin(last)
			last = session
		}
		err := f.attempt(ctx, session)
		notBefore := time.Now().Add(retryAfter(err))
		answeredLate := wentSilent(session) && statusCode(err) != 0
		if err != nil && (session.Err() == nil || answeredLate) {
			f.recover(ctx, session, err)
		}
		// An outage cuts a backoff short, but not a wait that the server has asked for.
		sleep(ctx, time.Until(notBefore))
	}
}

// rejoin forgets the failures that an outage may have caused. Silence causes none.
func (f *follower) rejoin(last context.Context) {
	if last != nil && wentSilent(last) {
		f.streak.first = time.Now() // The server may have restarted, and gets its longPatience anew.
		return
	}
	f.backoff.reset()
	f.streak = streak{}
	f.suspect = false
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
	return f.follow(session, fresh)
}

// follow watches once. The watch counts when it opens or, after one that broke, when it has lasted.
func (f *follower) follow(session context.Context, fresh bool) error {
	defer f.store.watchEnded(f.kind)
	var trial sync.WaitGroup
	defer trial.Wait()
	ctx, cancel := context.WithCancel(session)
	defer cancel()
	accept := func() bool {
		if !f.suspect {
			return f.store.watching(ctx, f.kind, fresh)
		}
		trial.Go(func() {
			if sleep(ctx, shortestWatch) && !f.store.watching(ctx, f.kind, fresh) {
				cancel()
			}
		})
		return true
	}
	return f.watch(ctx, wait.Jitter(minWatch, 1), accept, nil)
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
	for fruitless := 0; !reached(); {
		if fruitless == maxFruitless {
			return errBehind
		}
		if fruitless > 0 {
			// A consistent read makes the server bring its cache up to date.
			if _, err := f.api.newestVersion(session, f.kind.Resource, f.apiVersion); err != nil {
				return err
			}
		}
		from := f.position
		if err := f.watch(session, catchUpWatch, nil, reached); err != nil {
			return err
		}
		fruitless++
		if f.position != from {
			fruitless = 0
		}
	}
	return nil
}

// watch applies events from the position on, until the stream ends. It stops early if accept, which
// is called when the stream opens, says false, or if done says true after an event. Both may be nil.
func (f *follower) watch(session context.Context, timeout time.Duration, accept, done func() bool) error {
	options := metav1.ListOptions{Watch: true, ResourceVersion: f.position, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(timeout.Seconds()))}
	request := f.api.all(f.kind.Resource, f.apiVersion, options)
	asked := time.Now()
	return stream(session, request, timeout+maxPatience, func(body io.Reader) error {
		opened := time.Now()
		if accept != nil && !accept() {
			return nil
		}
		decoder := json.NewDecoder(body)
		for done == nil || !done() {
			event, i, err := readEvent(decoder, f.kind.Kind)
			if err != nil {
				// A slow server may open a watch only when its time is nearly up.
				short := time.Since(opened) < shortestWatch && time.Since(asked) < timeout
				return f.ended(err, short)
			}
			f.apply(event, i)
		}
		return nil
	})
}

// ended is nil for a watch that may resume at once.
func (f *follower) ended(err error, short bool) error {
	switch {
	case apierrors.IsTooManyRequests(err):
		f.suspect = true
		return err
	case statusCode(err) != 0:
	case short:
		err = errShortWatch
	default:
		f.streak = streak{}
		f.broken = 0
		f.suspect = false
		return nil
	}
	f.suspect = f.suspect || !isOutdated(err)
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
