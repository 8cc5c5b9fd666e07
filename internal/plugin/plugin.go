// Package plugin is the traffic router that the Argo Rollouts controller runs as its child.
//
// It routes nothing. The control plane derives traffic from the Rollout's status, internal/gate says
// whether every proxy has that traffic, and the plugin keeps Argo from going on until then (pass.go):
//
//   - NotVerified from VerifyWeight holds a setWeight step, or the promotion, for as long as needed.
//   - An error from another method ends Argo's whole pass. That holds what Argo does without reading
//     that answer, and stalls everything else too, so it lasts for MaxHold only.
//
// Argo does not call while stable is short of pods, so then the plugin acts by itself (shortage.go).
package plugin

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/event"
	"github.com/rollout-xds/rollout-xds/internal/gate"
)

// forgetAfter is longer than Argo's resync, so it drops only Rollouts that are gone.
const forgetAfter = time.Hour

// Options are all required.
type Options struct {
	// Name is the one under which Argo has started this process.
	Name  string
	Admin *admin.Client
	Kube  *rest.Config
	Log   *zap.Logger
	// Wait is how long one call waits for the proxies.
	Wait time.Duration
	// Grace is how long the proxies of a replica that is gone hold steps.
	Grace time.Duration
	// MaxHold is how long errors may hold one stage of a Rollout, and a short stable one update.
	MaxHold time.Duration
}

// Plugin serves all Rollouts. Argo's calls for one Rollout never overlap.
type Plugin struct {
	name          string
	replicas      *replicas
	kube          kube
	events        *event.Recorder
	log           *zap.Logger
	wait, maxHold time.Duration
	now           func() time.Time
	// instance is that of Argo's controller. It is nil until its first call about a Rollout.
	instance atomic.Pointer[string]
	// shortages belong to the goroutine of watchShortages.
	shortages map[string]*shortage // by UID

	mu       sync.Mutex
	memories map[string]*memory // by UID
}

// memory is what is remembered of one Rollout. Losing it only starts the clocks again.
type memory struct {
	// Only Argo's calls use these.
	pass  pass
	stage stage

	// These are guarded by Plugin.mu. stalled is set while Argo's passes end before analysis.
	trail   trail
	stalled *argoRollout
	touched time.Time
	// takenUntil is in the future while watchShortages is taking the trail's step.
	takenUntil time.Time
}

// New dials nothing.
func New(o Options) (*Plugin, error) {
	kube, err := newKube(o.Kube)
	if err != nil {
		return nil, err
	}
	events, err := event.NewRecorder(o.Kube, o.Log)
	if err != nil {
		return nil, err
	}
	return &Plugin{
		name:     o.Name,
		replicas: &replicas{client: o.Admin, wait: o.Wait, roll: gate.NewRoll(o.Grace)},
		kube:     kube, events: events, log: o.Log,
		wait: o.Wait, maxHold: o.MaxHold, now: time.Now,
		memories: map[string]*memory{},
	}, nil
}

// see takes note of a version of a Rollout, and reports the steps that ended behind the plugin's back.
func (p *Plugin) see(r *argoRollout) *memory {
	p.mu.Lock()
	m := p.memories[r.ObjectMeta.UID]
	if m == nil {
		m = &memory{}
		p.memories[r.ObjectMeta.UID] = m
	}
	m.touched = p.now()
	was := m.trail.at
	slipped := m.trail.follow(r)
	if m.trail.at != was {
		m.takenUntil = time.Time{}
	}
	p.mu.Unlock()
	for _, at := range slipped {
		p.warn(r, holdExpired, at.String()+" went on unconfirmed: Argo did not wait for the plugin, "+
			"as happens while stable is short of pods, or on a promote by hand")
	}
	return m
}

func (p *Plugin) forgetIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.memories, func(_ string, m *memory) bool { return p.now().Sub(m.touched) > forgetAfter })
}

// The reasons of Events that several files write.
const (
	stepHeld    = "StepHeld"
	holdExpired = "HoldExpired"
)

func (p *Plugin) warn(r *argoRollout, reason, message string) {
	p.log.Warn(message, zap.Stringer("rollout", r.id()), zap.String("reason", reason))
	p.events.Warn(event.Warning{Rollout: r.id(), UID: r.ObjectMeta.UID, Reason: reason, Message: message})
}
