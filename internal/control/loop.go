package control

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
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
	// Turned, if set, is called in each turn that has no bind run under way, once the server has that turn's resources.
	Turned func()
}

// Loop keeps the server in step with the objects, and tells what is served. It is safe for concurrent use.
type Loop struct {
	options Options
	inbox   inbox
	// toTime hands a push to timePushes.
	toTime chan push

	// workMu is held for a whole turn.
	workMu    sync.Mutex
	planner   *rollout.Planner
	publisher publisher
	// bindRun is nil unless one is under way.
	bindRun *bindRun
	// unboundSince is when the first change arrived that the next bind run will take.
	unboundSince time.Time
	// last is what carries over from the last turn's input.
	last turnInput

	viewMu sync.RWMutex
	view   view
}

// New returns a Loop that serves nothing until its source has synced.
func New(options Options) *Loop {
	return &Loop{
		options: options,
		inbox:   inbox{wake: make(chan struct{}, 1)},
		toTime:  make(chan push),
		planner: rollout.NewPlanner(options.Planner),
		publisher: publisher{
			server:   options.Server,
			extra:    map[string][]xds.Key{},
			failures: failures{},
			policies: newKnownPolicies(),
		},
		view: view{
			states:  map[input.ID]*traffic.State{},
			updates: map[string]int{},
			changed: make(chan struct{}),
		},
	}
}

// Sink is where the source delivers.
func (l *Loop) Sink() watch.Sink { return &l.inbox }

// Configure takes the settings file and its Problems. When file is nil, the last good one stays.
func (l *Loop) Configure(file *settings.File, problems []input.Problem) {
	l.inbox.post(func(next *turnInput) {
		next.settingsProblems = problems
		next.problemsChanged = true
		if file != nil {
			next.settings = file
		}
	})
}

// Run takes a turn whenever something arrives or a bind run ends, until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	if l.options.Settled != nil {
		go l.timePushes(ctx)
	}
	// letGo fires once the source has been blind for letGoAfter.
	var letGo <-chan time.Time
	wasBlind := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-letGo:
			l.letGo()
		case <-l.bindRunDone():
			l.turn(l.last)
		case <-l.inbox.wake:
			in, ok := l.inbox.take()
			if !ok {
				continue
			}
			l.turn(in)
			if !in.blind {
				letGo = nil
			} else if !wasBlind {
				letGo = time.After(letGoAfter)
			}
			wasBlind = in.blind
		}
	}
}

// letGoAfter is long enough for a watch that merely restarts.
const letGoAfter = 3 * time.Second

// letGo closes the proxies' connections: on this replica they would miss aborts and the ends of pods.
func (l *Loop) letGo() {
	l.options.Log.Warn(
		"still cut off from the source; closing the proxies' connections, so that they find another replica")
	l.options.Server.LetGo()
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	l.view.servingSince = time.Time{}
}

// Plan returns what a gateway is served now.
func (l *Loop) Plan(gateway string) traffic.Plan {
	l.workMu.Lock()
	defer l.workMu.Unlock()
	return l.planner.Plan(gateway)
}

// Gateways lists those that exist now.
func (l *Loop) Gateways() []traffic.Gateway {
	l.workMu.Lock()
	defer l.workMu.Unlock()
	return l.planner.Gateways()
}
