package watch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// recorder is a Sink that keeps all that it is told.
type recorder struct {
	t *testing.T

	mu       sync.Mutex
	objects  map[string]input.Object
	history  []string // a line for each Batch and each change of sync
	problems []input.Problem
	synced   bool

	unreachable bool
	outages     int
}

func start(t *testing.T, source Source) *recorder {
	r := &recorder{t: t, objects: map[string]input.Object{}}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- source(ctx, r) }()
	t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *recorder) Apply(b Batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var changes []string
	for _, o := range b.Put {
		r.objects[o.Metadata().String()] = o
		changes = append(changes, "+"+o.Metadata().Name)
	}
	for _, ref := range b.Delete {
		delete(r.objects, ref.String())
		changes = append(changes, "-"+ref.Name)
	}
	slices.Sort(changes)
	r.history = append(r.history, strings.Join(changes, " "))
}

func (r *recorder) Synced(synced bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.synced = synced
	r.history = append(r.history, fmt.Sprint("synced ", synced))
}

func (r *recorder) Problems(problems []input.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.problems = problems
	unreachable := slices.ContainsFunc(problems, func(p input.Problem) bool { return p.Code == APIServerUnreachable })
	if unreachable && !r.unreachable {
		r.outages++
	}
	r.unreachable = unreachable
}

// await runs done under the lock.
func (r *recorder) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(5 * time.Millisecond) {
		r.mu.Lock()
		ok, state := done(), fmt.Sprintf("history %q, problems %v", r.history, r.problems)
		r.mu.Unlock()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s: %s", what, state)
		}
	}
}

// expect waits for the next lines of history, which must be exactly these.
func (r *recorder) expect(want ...string) {
	r.t.Helper()
	var got []string
	r.await(fmt.Sprint(want), func() bool {
		if len(r.history) < len(want) {
			return false
		}
		got, r.history = r.history[:len(want)], r.history[len(want):]
		return true
	})
	if !slices.Equal(got, want) {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

func (r *recorder) awaitProblem(text string) {
	r.t.Helper()
	r.await(text, func() bool { return strings.Contains(fmt.Sprint(r.problems), text) })
}

func (r *recorder) awaitNoProblem() {
	r.t.Helper()
	r.await("no Problem", func() bool { return len(r.problems) == 0 })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
