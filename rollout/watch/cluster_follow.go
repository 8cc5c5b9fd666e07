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
	// minWatch is the least time that a watch asks for. Jitter adds up to as much again, as in client-go.
	minWatch = 5 * time.Minute
	// catchUpWatch is the shortest watch that gets a bookmark: the API server sends one 2 s before the time is up.
	catchUpWatch = 3 * time.Second
	// maxIdleWatches is how many catch-up watches in a row may end without moving the position.
	// It is a count, as a deadline would fail a server that is only slow.
	maxIdleWatches = 3
	// shortestWatch is how long a watch must last. One that ends sooner has failed, and the next waits for a backoff.
	shortestWatch = time.Second
	// maxBrokenWatches is how many may break at one position. After that the next event is taken to be one
	// that the server cannot send, and a new list gets past it.
	maxBrokenWatches = 6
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
	kind    *watchedKind
	backoff backoff
	streak  streak

	// apiVersion is the one of the kind's versions that the cluster serves.
	apiVersion string
	// position is the resourceVersion that the store has reached. It is empty when a list is due.
	position string
	partial  *partialList
	// brokenWatches counts the watches that have opened and then failed at this position.
	brokenWatches int
	// onTrial is set from such a failure until a watch ends well. Meanwhile a watch is accepted only
	// after it has lasted for shortestWatch.
	onTrial bool
}

func (f *follower) run(ctx context.Context) {
	var last context.Context
	for ctx.Err() == nil {
		session := f.health.await(ctx)
		if session != last {
			f.enterSession(last)
			last = session
		}
		err := f.attempt(ctx, session)
		notBefore := time.Now().Add(retryAfter(err))
		// An error that comes with an outage says nothing about the kind, unless a slow server did send it.
		answeredLate := endedInSilence(session) && statusCode(err) != 0
		if err != nil && (session.Err() == nil || answeredLate) {
			f.handleFailure(ctx, session, err)
		}
		// An outage cuts a backoff short, but not a wait that the server has asked for.
		sleep(ctx, time.Until(notBefore))
	}
}

// enterSession forgets the failures that the outage after the last session may have caused.
// A silent outage causes none, so the failures from before it still count.
func (f *follower) enterSession(last context.Context) {
	if last != nil && endedInSilence(last) {
		f.streak.first = time.Now() // The server may have restarted, and gets its startupGrace anew.
		return
	}
	f.backoff.reset()
	f.streak = streak{}
	f.onTrial = false
}

// attempt brings the kind up to date if it has to, and then watches once.
func (f *follower) attempt(ctx, session context.Context) error {
	fresh := true
	switch {
	case f.position == "":
		list, err := f.list(ctx, session)
		if err != nil {
			return err
		}
		if list.session.Err() != nil {
			return nil // The list began before an outage, so the next attempt must catch up from it.
		}
		// A slow list is old when it ends. Another would be no newer, so go on even if the catch-up stays behind.
		if time.Since(list.began) > minAnswerTimeout {
			if err := f.catchUp(session); err != nil && !errors.Is(err, errBehind) {
				return err
			}
		}
	case f.store.mayResume(f.kind):
		fresh = false
	default:
		if err := f.catchUp(session); err != nil {
			return err
		}
	}
	return f.follow(session, fresh)
}

// follow runs one long watch, and tells the store when it is accepted and when it ends.
// fresh says that a list or a catch-up has just ended.
func (f *follower) follow(session context.Context, fresh bool) error {
	defer f.store.watchEnded(f.kind)
	var trial sync.WaitGroup
	defer trial.Wait()
	ctx, cancel := context.WithCancel(session)
	defer cancel()
	accept := func() bool {
		if !f.onTrial {
			return f.store.acceptWatch(ctx, f.kind, fresh)
		}
		trial.Go(func() {
			if sleep(ctx, shortestWatch) && !f.store.acceptWatch(ctx, f.kind, fresh) {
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
		return errBehind // Versions that are not numbers have no order, so only a new list will do.
	}
	if order > 0 {
		return errWentBack
	}
	reached := func() bool {
		order, err := resourceversion.CompareResourceVersion(f.position, target)
		return err == nil && order >= 0
	}
	for idle := 0; !reached(); {
		if idle == maxIdleWatches {
			return errBehind
		}
		if idle > 0 {
			// A consistent read makes the server bring its cache up to date.
			if _, err := f.api.newestVersion(session, f.kind.Resource, f.apiVersion); err != nil {
				return err
			}
		}
		from := f.position
		if err := f.watch(session, catchUpWatch, nil, reached); err != nil {
			return err
		}
		idle++
		if f.position != from {
			idle = 0
		}
	}
	return nil
}

// watch applies events from the position on, until the stream ends. It stops early if accept, which
// is called when the stream opens, says false, or if done says true after an event. Both may be nil.
func (f *follower) watch(session context.Context, timeout time.Duration, accept, done func() bool) error {
	options := metav1.ListOptions{
		Watch:               true,
		ResourceVersion:     f.position,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(timeout.Seconds())),
	}
	request := f.api.listOrWatch(f.kind.Resource, f.apiVersion, options)
	asked := time.Now()
	return stream(session, request, timeout+maxAnswerTimeout, func(body io.Reader) error {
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
				return f.judgeEnd(err, short)
			}
			f.apply(event, i)
		}
		return nil
	})
}

// judgeEnd is given the error that ended a watch's stream. It returns nil for an ordinary end,
// after which the watch may resume at once.
func (f *follower) judgeEnd(err error, short bool) error {
	switch {
	case apierrors.IsTooManyRequests(err):
		// The position is not at fault, so this does not count towards a new list.
		f.onTrial = true
		return err
	case statusCode(err) != 0: // The server sent an ERROR event.
	case short:
		err = errShortWatch
	default:
		f.streak = streak{}
		f.brokenWatches = 0
		f.onTrial = false
		return nil
	}
	if !isOutdated(err) {
		f.onTrial = true
	}
	f.brokenWatches++
	if f.brokenWatches == maxBrokenWatches {
		f.brokenWatches = 0
		f.position = ""
	}
	return err
}

func (f *follower) apply(event kwatch.EventType, i *item) {
	if event != kwatch.Bookmark {
		f.health.lastEvent.Store(time.Now().UnixNano())
		f.store.applyEvent(f.kind, i, event == kwatch.Deleted)
	}
	if i.resourceVersion != "" {
		f.position = i.resourceVersion
		f.brokenWatches = 0
	}
}
