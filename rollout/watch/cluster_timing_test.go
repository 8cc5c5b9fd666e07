package watch

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// These scenes run on a simulated clock, so their times and counts are the same on any machine.
func TestTheTimingOfTrouble(t *testing.T) {
	t.Parallel()
	for name, play := range map[string]func(*testing.T, *simulation){
		"slow-probe":            slowProbe,
		"slow-everything":       slowEverything,
		"throttled-probe":       throttledProbe,
		"throttled-then-frozen": throttledThenFrozen,
		"stalls-keep-backoff":   stallsKeepBackoff,
		"stalls-keep-denial":    stallsKeepDenial,
		"slow-catch-up":         slowCatchUp,
		"late-catch-up":         lateCatchUp,
		"short-watch":           shortWatch,
		"error-events":          errorEvents,
		"required-kind-fails":   requiredKindIsLost(lab.Refuse(http.StatusInternalServerError, 0), 15*time.Second),
		"required-kind-hangs":   requiredKindIsLost(hang, 45*time.Second),
		"kind-comes-back":       kindComesBack,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &simulation{}
				s.play(pass)
				play(t, s)
			})
		})
	}
}

// simulation is a source, and an API server in memory that has one VirtualService.
type simulation struct {
	*recorder
	// aborted adds a Rollout, for the watches that open from then on.
	aborted atomic.Bool

	lock    sync.Mutex
	fault   lab.Fault
	seen    []lab.Call
	watches []context.CancelFunc
}

func (s *simulation) start(t *testing.T) {
	s.recorder = start(t, Cluster(&rest.Config{Host: "http://127.0.0.1", Transport: s}, "", zap.NewNop()))
}

func (s *simulation) sync(t *testing.T) {
	s.start(t)
	s.awaitSynced(true)
	time.Sleep(2 * shortestWatch)
	s.batches()
}

func (s *simulation) play(fault lab.Fault) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.fault = fault
}

func (s *simulation) dropWatches() {
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, drop := range s.watches {
		drop()
	}
}

func (s *simulation) cutOff() {
	s.play(lab.Refuse(http.StatusServiceUnavailable, 0))
	s.dropWatches()
	s.awaitProblem("APIServerUnreachable")
}

func (s *simulation) calls(verb lab.Verb, resource string) []lab.Call {
	s.lock.Lock()
	defer s.lock.Unlock()
	return slices.DeleteFunc(slices.Clone(s.seen), func(c lab.Call) bool { return !c.Is(verb, resource) })
}

func (s *simulation) expectCalls(verb lab.Verb, resource string, want int) {
	s.t.Helper()
	if got := len(s.calls(verb, resource)); got != want {
		s.t.Errorf("%d calls to %s %s, want %d", got, verb, resource, want)
	}
}

func (s *simulation) expectUndisturbed() {
	s.t.Helper()
	time.Sleep(time.Minute)
	if history := s.historySoFar(); len(history) > 0 {
		s.t.Errorf("got %q, want no change", history)
	}
	s.expectCalls(lab.List, "rollouts", 1)
}

// pipedAnswer streams a handler's answer. The first write or flush calls begin.
type pipedAnswer struct {
	*httptest.ResponseRecorder
	body  *io.PipeWriter
	begin func()
}

func (a pipedAnswer) Flush() { a.begin() }

func (a pipedAnswer) Write(p []byte) (int, error) {
	a.begin()
	return a.body.Write(p)
}

func (s *simulation) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	call := lab.Call{Verb: lab.List, Resource: path.Base(r.URL.Path), At: time.Now()}
	s.lock.Lock()
	if r.URL.Query().Has("watch") {
		call.Verb = lab.Watch
		s.watches = append(s.watches, cancel)
	} else if r.URL.Query().Get("fieldSelector") == "metadata.name=rollout-xds.probe" {
		call.Verb = lab.Probe
	}
	s.seen = append(s.seen, call)
	fault := s.fault
	s.lock.Unlock()

	reader, writer := io.Pipe()
	begun := make(chan struct{})
	answer := pipedAnswer{httptest.NewRecorder(), writer, sync.OnceFunc(func() { close(begun) })}
	go func() {
		defer cancel()
		fault(call, answer, r.WithContext(ctx), s.server(call))
		answer.begin()
		_ = writer.Close()
	}()
	<-begun
	if err := r.Context().Err(); err != nil {
		_ = reader.Close()
		return nil, err
	}
	return &http.Response{StatusCode: answer.Code, Header: answer.Header(), Body: reader}, nil
}

func (s *simulation) server(call lab.Call) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		version := "10"
		if s.aborted.Load() {
			version = "11"
		}
		switch {
		case call.Resource == "apis":
			fmt.Fprint(w, `{"groups": [{"name": "networking.istio.io"}]}`)
		case call.Resource == "v1":
			fmt.Fprint(w, `{"resources": [{"name": "virtualservices"}]}`)
		case call.Is(lab.List, "virtualservices"):
			fmt.Fprint(
				w,
				`{"metadata": {"resourceVersion": "10"}, "items": [{"metadata": {"name": "shop", "namespace": "a", "resourceVersion": "5"}, "spec": {}}]}`,
			)
		case call.Is(lab.Watch, "rollouts") && version == "11":
			fmt.Fprint(
				w,
				`{"type": "ADDED", "object": {"metadata": {"name": "aborted", "namespace": "a", "resourceVersion": "11"}, "spec": {}}}`,
			)
			<-r.Context().Done()
		case call.Verb == lab.Watch:
			fmt.Fprintf(w, `{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": %q}}}`, version)
			<-r.Context().Done()
		default:
			fmt.Fprintf(w, `{"metadata": {"resourceVersion": %q}}`, version)
		}
	}
}

func answer(body string) lab.Fault {
	return func(_ lab.Call, w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, body) }
}

func expectWithin(t *testing.T, most time.Duration, await func()) {
	t.Helper()
	began := time.Now()
	await()
	if took := time.Since(began); took > most {
		t.Errorf("took %s, want %s at most", took, most)
	}
}

func slowProbe(t *testing.T, s *simulation) {
	s.sync(t)
	s.play(lab.When(lab.Probe, "services", first(1, hang)))
	s.expectUndisturbed()
	s.expectCalls(lab.Watch, "pods", 1)
}

// Each probe takes longer than a healthy server is given.
func slowEverything(t *testing.T, s *simulation) {
	s.play(lab.When(lab.Probe, "services", lab.Delay(4500*time.Millisecond)))
	s.sync(t)
	s.expectUndisturbed()
}

func throttledProbe(t *testing.T, s *simulation) {
	s.sync(t)
	s.play(lab.When(lab.Probe, "services", lab.Refuse(http.StatusTooManyRequests, 4)))
	synctest.Wait()
	before := len(s.calls(lab.Probe, "services"))
	s.expectUndisturbed()
	expectGaps(t, s.calls(lab.Probe, "services")[before:], 4*time.Second, 4*time.Second)
}

func throttledThenFrozen(t *testing.T, s *simulation) {
	s.sync(t)
	var throttled atomic.Bool
	s.play(func(call lab.Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
		if throttled.Swap(true) {
			hang(call, w, r, next)
		} else {
			lab.Refuse(http.StatusTooManyRequests, 32)(call, w, r, next)
		}
	})
	expectWithin(t, 10*time.Second, func() { s.awaitSynced(false) })
}

// stall makes the server so slow with its probes, again and again, that it is taken to be gone.
func (s *simulation) stall(faults map[string]lab.Fault) {
	for range 4 {
		faults := maps.Clone(faults)
		faults["probe services"] = first(2, hang)
		s.play(each(faults))
		s.awaitProblem("APIServerUnreachable")
		s.await("an answer", func() bool { return !s.unreachable })
		time.Sleep(100 * time.Millisecond)
	}
}

func stallsKeepBackoff(t *testing.T, s *simulation) {
	faults := map[string]lab.Fault{"list pods": lab.Refuse(http.StatusInternalServerError, 0)}
	s.play(each(faults))
	s.start(t)
	s.awaitProblem("pods cannot be read")
	s.stall(faults)
	time.Sleep(time.Minute)
	expectGaps(t, s.calls(lab.List, "pods"), minBackoff, 2*minBackoff, 4*minBackoff, 8*minBackoff, 16*minBackoff)
}

// The denials come late, and so does discovery, so each falls into a stall.
func stallsKeepDenial(t *testing.T, s *simulation) {
	faults := map[string]lab.Fault{
		"list apis": first(1, hang),
		"list secrets": func(call lab.Call, w http.ResponseWriter, r *http.Request, _ http.Handler) {
			deny := func(w http.ResponseWriter, r *http.Request) { lab.Refuse(http.StatusForbidden, 0)(call, w, r, nil) }
			lab.Delay(6*time.Second)(call, w, r, http.HandlerFunc(deny))
		},
	}
	s.play(each(faults))
	s.sync(t)
	s.stall(faults)
	time.Sleep(time.Minute)
	s.awaitProblem("secrets may not be read")
	s.expectCalls(lab.List, "secrets", 2)
}

// catchUpPast plays a fault for the first two watches after an outage, and returns the watches from then on.
func (s *simulation) catchUpPast(t *testing.T, fault lab.Fault) []lab.Call {
	s.sync(t)
	s.cutOff()
	before := len(s.calls(lab.Watch, "rollouts"))
	s.aborted.Store(true)
	s.play(lab.When(lab.Watch, "rollouts", first(2, fault)))
	s.awaitObject("Rollout a/aborted", true)
	return s.calls(lab.Watch, "rollouts")[before:]
}

// Two watches outlast their time, and bring no bookmark.
func slowCatchUp(t *testing.T, s *simulation) {
	s.catchUpPast(t, func(_ lab.Call, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_ = http.NewResponseController(w).Flush()
		time.Sleep(catchUpWatch + time.Second)
	})
	s.expectCalls(lab.List, "rollouts", 1)
	s.expectCalls(lab.Probe, "rollouts", 3)
}

// Two watches open only when their time is up, which is no failure.
func lateCatchUp(t *testing.T, s *simulation) {
	watches := s.catchUpPast(
		t,
		func(lab.Call, http.ResponseWriter, *http.Request, http.Handler) { time.Sleep(catchUpWatch) },
	)
	if took := watches[2].At.Sub(watches[0].At); took != 2*catchUpWatch {
		t.Errorf("the third watch came after %s, want no pause", took)
	}
}

func shortWatch(t *testing.T, s *simulation) {
	s.sync(t)
	s.play(lab.When(lab.Watch, "rollouts", first(1, answer(""))))
	s.dropWatches()
	s.expectUndisturbed()
}

func errorEvents(t *testing.T, s *simulation) {
	s.sync(t)
	s.play(lab.When(lab.Watch, "rollouts", answer(`{"type": "ERROR", "object": {"code": 500, "message": "broken"}}`)))
	s.dropWatches()
	expectWithin(t, 5*time.Second, func() { s.awaitSynced(false) })
	time.Sleep(5 * time.Minute)
	if history := s.historySoFar(); slices.Contains(history, "synced true") {
		t.Errorf("in sync with no watch: %q", history)
	}
	s.play(pass)
	s.awaitSynced(true)
}

// After an outage, ReplicaSets and an optional kind do not come back.
func requiredKindIsLost(fault lab.Fault, most time.Duration) func(*testing.T, *simulation) {
	return func(t *testing.T, s *simulation) {
		s.sync(t)
		s.cutOff()
		s.aborted.Store(true)
		s.play(each(map[string]lab.Fault{"probe replicasets": fault, "probe virtualservices": fault}))
		expectWithin(t, most, func() { s.awaitObject("Rollout a/aborted", true) })
		s.awaitProblem("replicasets.apps cannot be read")
		if history := s.historySoFar(); slices.Contains(history, "synced true") {
			t.Errorf("in sync without ReplicaSets: %q", history)
		}
		s.play(pass)
		s.awaitSynced(true)
	}
}

func kindComesBack(t *testing.T, s *simulation) {
	s.sync(t)
	deny := lab.Refuse(http.StatusForbidden, 0)
	s.play(
		each(map[string]lab.Fault{"watch virtualservices": deny, "probe virtualservices": deny, "list apis": answer("{}")}),
	)
	s.dropWatches()
	s.awaitObject("VirtualService a/shop", false)
	s.play(pass)
	s.awaitObject("VirtualService a/shop", true)
}
