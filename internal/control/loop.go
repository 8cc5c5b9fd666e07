// Package control joins the stages: objects from a source go through the Planner and the snapshot
// to the ADS server. One goroutine does that work, on whatever has arrived since its last turn.
// Only the binding of routes runs beside it.
package control

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Options configure a Loop.
type Options struct {
	Planner rollout.Options
	Server  *xds.Server
	Log     *zap.Logger
	// Settled, if set, gets the time from an event to its last ACK. One event is followed at a time.
	Settled func(time.Duration)
	// Turned, if set, is called between bindings, once the server has the resources of the last.
	Turned func()
}

// Loop keeps the server in step with the objects, and tells what is served. It is safe for concurrent use.
type Loop struct {
	options Options
	inbox   inbox
	follow  chan push

	workMu    sync.Mutex
	planner   *rollout.Planner
	publisher publisher
	// binding is nil unless one is under way. waitingSince is when the first change came that the next will take.
	binding      *binding
	waitingSince time.Time
	last         mail

	viewMu sync.RWMutex
	view   view
}

// New returns a Loop that serves nothing until its source has synced.
func New(options Options) *Loop {
	return &Loop{
		options:   options,
		inbox:     inbox{wake: make(chan struct{}, 1)},
		follow:    make(chan push),
		planner:   rollout.NewPlanner(options.Planner),
		publisher: publisher{server: options.Server, extra: map[string][]xds.Key{}, failures: failures{}},
		view:      view{states: map[rollout.ID]*rollout.State{}, updates: map[string]int{}, changed: make(chan struct{})},
	}
}

// Sink is where the source delivers.
func (l *Loop) Sink() watch.Sink { return &l.inbox }

// Configure takes the settings file and its Problems. When file is nil, the last good one stays.
func (l *Loop) Configure(file *settings.File, problems []rollout.Problem) {
	l.inbox.post(func(m *mail) {
		if m.settingsProblems, m.problemsChanged = problems, true; file != nil {
			m.settings = file
		}
	})
}

// Run works until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	if l.options.Settled != nil {
		go l.timePushes(ctx)
	}
	var letGo <-chan time.Time
	blind := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-letGo:
			l.letGo()
		case <-l.bound():
			l.turn(l.last)
		case <-l.inbox.wake:
			m, ok := l.inbox.take()
			if !ok {
				continue
			}
			l.turn(m)
			if !m.blind {
				letGo = nil
			} else if !blind {
				letGo = time.After(letGoAfter)
			}
			blind = m.blind
		}
	}
}

// letGoAfter rides out a watch that starts anew.
const letGoAfter = 3 * time.Second

// letGo sends the proxies away: here they would miss aborts and the ends of pods.
func (l *Loop) letGo() {
	l.options.Log.Warn("still cut off from the source; closing the proxies' connections, so that they find another replica")
	l.options.Server.LetGo()
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	l.view.servingSince = time.Time{}
}

func (l *Loop) turn(m mail) {
	l.workMu.Lock()
	defer l.workMu.Unlock()
	reconfigured := m.settings != l.publisher.settings
	whole := m.together || reconfigured || m.synced != l.last.synced
	l.last = m.kept()
	if reconfigured {
		l.publisher.settings = m.settings
		l.planner.SetHostOwners(m.settings.HostOwners())
	}
	for ref, object := range m.objects {
		if object == nil {
			l.planner.Delete(ref)
		} else {
			l.planner.Put(object)
		}
	}
	update, since := l.flush(whole, m.since)
	defer l.startBinding()
	recheck := m.problemsChanged || update.ProblemsChanged
	for _, change := range update.Changes {
		recheck = recheck || change.Removed || len(change.Put.Listeners) > 0
		if resources := l.publisher.publish(change); !since.IsZero() && l.Ready() {
			l.offer(push{since, change.Gateway, resources})
		}
	}
	if reconfigured {
		for _, g := range l.planner.Gateways() {
			l.publisher.publish(rollout.Change{Gateway: g.Name, Put: l.planner.Plan(g.Name), Withheld: g.Withheld})
		}
	}
	l.inbox.gateways.Store(new(l.planner.Gateways()))
	l.options.Server.SetReady(m.synced)
	if l.options.Turned != nil && l.binding == nil {
		l.options.Turned()
	}

	l.logTraffic(update)

	// The view comes last: whoever sees a State can count on the server having its resources.
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	if failed := l.publisher.failures; recheck || !maps.Equal(failed, l.view.failures) {
		l.view.failures = maps.Clone(failed)
		unused := m.settings.Unused(l.planner.Gateways())
		l.view.setProblems(slices.Concat(failed.problems(), m.settingsProblems, unused, m.sourceProblems, l.planner.Problems()), l.options.Log)
	}
	l.view.update(update, m.synced, l.options.Log)
}

// Plan returns what a gateway is served now.
func (l *Loop) Plan(gateway string) rollout.Plan {
	l.workMu.Lock()
	defer l.workMu.Unlock()
	return l.planner.Plan(gateway)
}

// Gateways lists those that exist now.
func (l *Loop) Gateways() []rollout.Gateway {
	l.workMu.Lock()
	defer l.workMu.Unlock()
	return l.planner.Gateways()
}
