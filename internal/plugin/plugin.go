// Package plugin is the traffic router that the Argo Rollouts controller runs as its child.
//
// It routes nothing. The control plane derives traffic from the Rollout's status, and the plugin
// only keeps Argo from going on until every proxy has that traffic. It has two ways to do so:
//
//   - NotVerified from VerifyWeight holds a setWeight step, or the promotion, for as long as needed.
//   - An error from another method ends Argo's whole pass. That holds a header or mirror step, or
//     a scale-down, and stalls everything else too, so it lasts for MaxHold only.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/event"
)

// forgetAfter is longer than Argo's resync, so it drops only Rollouts that are gone.
const forgetAfter = time.Hour

// Options are all required.
type Options struct {
	Admin *admin.Client
	Kube  *rest.Config
	Log   *zap.Logger
	// Wait is how long one call waits for the proxies.
	Wait time.Duration
	// Grace is how long the proxies of a replica that is gone hold steps.
	Grace time.Duration
	// MaxHold is how long errors may hold one stage of a Rollout.
	MaxHold time.Duration
}

// Plugin serves all Rollouts. Argo's calls for one Rollout never overlap.
type Plugin struct {
	replicas      *replicas
	kube          kube
	events        *event.Recorder
	log           *zap.Logger
	wait, maxHold time.Duration
	now           func() time.Time

	mu       sync.Mutex
	progress map[string]*progress // by UID
}

// progress is what is remembered of one stage of one Rollout. Losing it only starts the clock again.
type progress struct {
	stage string
	// heldSince is the first error. Nothing resets it within a stage.
	heldSince time.Time
	// released says that no error may hold this stage again: it was confirmed, or time ran out.
	released bool
	// waited says that a full wait was in vain, so later ones would only tie up Argo's workers.
	waited bool

	// These come from earlier calls of the current pass.
	canaryHash, stableHash string
	// noCanaryAt is the resourceVersion at which Argo found no available canary pod.
	noCanaryAt string

	// These are guarded by Plugin.mu. stalled is set while Argo's passes end before analysis.
	stalled *argoRollout
	touched time.Time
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
		replicas: newReplicas(o.Admin, o.Wait, o.Grace),
		kube:     kube, events: events, log: o.Log,
		wait: o.Wait, maxHold: o.MaxHold, now: time.Now,
		progress: map[string]*progress{},
	}, nil
}

func (p *Plugin) progressOf(r *argoRollout) *progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	g, stage := p.progress[r.ObjectMeta.UID], r.stage()
	if g == nil || g.stage != stage {
		g = &progress{stage: stage}
		p.progress[r.ObjectMeta.UID] = g
	}
	g.touched = p.now()
	return g
}

func (p *Plugin) setStalled(g *progress, r *argoRollout) {
	p.mu.Lock()
	defer p.mu.Unlock()
	g.stalled = r
}

// removeManagedRoutes has nothing to remove. But Argo calls it only when it wants no pod of a
// canary used, and it is the one call that every pass of an abort makes.
func (p *Plugin) removeManagedRoutes(r *argoRollout) {
	g := p.progressOf(r)
	g.noCanaryAt = r.ObjectMeta.ResourceVersion
	if r.Status.Abort && !r.promoted() && !g.released {
		g.released = true
		go p.checkAbort(r)
	}
}

func (p *Plugin) checkAbort(r *argoRollout) {
	if why := p.replicas.unreachable(p.question(r)); why != "" {
		p.warn(r, "AbortUnconfirmed", fmt.Sprintf("The abort of revision %s has reached no replica of rollout-xds (%s). "+
			"Proxies keep sending to the canary until one is back, and Argo removes its pods after abortScaleDownDelaySeconds", r.Status.CurrentPodHash, why))
	}
}

func (p *Plugin) updateHash(r *argoRollout, canaryHash, stableHash string) error {
	g := p.progressOf(r)
	g.canaryHash, g.stableHash = canaryHash, stableHash
	// On the way back to stable with dynamicStableScale, a hold would keep stable from growing.
	if returning := r.promoted() && canaryHash != stableHash; returning || !r.mayShrink() {
		return nil
	}
	return p.hold(r)
}

// hold returns an error while the proxies lack the saved state, for about maxHold.
func (p *Plugin) hold(r *argoRollout) error {
	g := p.progressOf(r)
	if g.released || r.hurried() {
		return nil
	}
	why := p.confirm(r, g)
	if g.heldSince.IsZero() {
		g.heldSince = p.now()
	}
	switch {
	case why == "":
	case p.now().Sub(g.heldSince) >= p.maxHold:
		p.warn(r, "HoldExpired", fmt.Sprintf("%s goes on unconfirmed after --max-hold (%s): %s", r.where(), p.maxHold, why))
	default:
		g.noCanaryAt = ""
		p.setStalled(g, r)
		return errors.New(p.held(r, why))
	}
	g.released = true
	return nil
}

func (p *Plugin) verifyWeight(r *argoRollout, desired int32, additional []destination) verdict {
	g := p.progressOf(r)
	// At full weight, NotVerified is an error to Argo: it ends the pass.
	full := desired == r.maxWeight()
	answer := p.verify(r, g, r.weightsFor(g.canaryHash, g.stableHash, desired, additional))
	if full && (r.hurried() || r.promoted()) {
		answer = notAsked
	}
	g.noCanaryAt = ""
	if full && answer == notVerified {
		p.setStalled(g, r)
	} else {
		p.setStalled(g, nil)
	}
	return answer
}

func (p *Plugin) verify(r *argoRollout, g *progress, want weights) verdict {
	if want.Stable.PodTemplateHash == "" {
		// This process has not seen the pass's UpdateHash, or there is no stable revision yet.
		return notVerified
	}
	// Argo asks before it saves the weights, and at full weight it saves only verified ones. So the
	// plugin saves them, which also wakes Argo. The stored `verified: false` matters: while stable
	// is short of pods, Argo skips the plugin and trusts that flag.
	if saved := r.Status.Canary.Weights; saved == nil || saved.Canary != want.Canary || saved.Stable != want.Stable ||
		!slices.Equal(saved.Additional, want.Additional) {
		if err := p.kube.saveWeights(context.Background(), r, want); err != nil && !apierrors.IsConflict(err) {
			p.warn(r, "WeightsNotSaved", "Cannot write status.canary.weights: "+err.Error())
		}
		return notVerified
	}
	if !r.gated() {
		return notAsked
	}
	if why := p.confirm(r, g); why != "" {
		p.held(r, why)
		return notVerified
	}
	return verified
}

func (p *Plugin) question(r *argoRollout) admin.Question {
	return admin.Question{ID: r.id(), UID: r.ObjectMeta.UID, ResourceVersion: r.ObjectMeta.ResourceVersion, Timeout: p.wait}
}

// confirm says why the proxies cannot be taken to have the Rollout's saved state, or nothing.
func (p *Plugin) confirm(r *argoRollout, g *progress) string {
	q := p.question(r)
	q.Pods = g.noCanaryAt != r.ObjectMeta.ResourceVersion
	if g.waited {
		q.Timeout /= 10
	}
	reasons := p.replicas.confirm(q)
	g.waited = len(reasons) > 0
	return strings.Join(reasons, "; ")
}

func (p *Plugin) held(r *argoRollout, why string) string {
	message := r.where() + " is held: " + why
	p.warn(r, "StepHeld", message)
	return message
}

func (p *Plugin) warn(r *argoRollout, reason, message string) {
	p.log.Warn(message, zap.Stringer("rollout", r.id()), zap.String("reason", reason))
	p.events.Warn(event.Warning{Rollout: r.id(), UID: r.ObjectMeta.UID, Reason: reason, Message: message})
}

// watchStalled does for a stalled Rollout what Argo would do if its passes got that far: it aborts
// when an analysis has failed. Letting one pass through instead could promote a Rollout, or shrink
// stable, as Argo's cache may not hold the failure yet.
func (p *Plugin) watchStalled(ctx context.Context) {
	stalled := map[*progress]*argoRollout{}
	p.mu.Lock()
	for uid, g := range p.progress {
		switch idle := p.now().Sub(g.touched); {
		case idle > forgetAfter:
			delete(p.progress, uid)
		case g.stalled != nil && idle < time.Minute+p.wait: // Argo retries every 10 s while it lasts
			stalled[g] = g.stalled
		}
	}
	p.mu.Unlock()

	for g, r := range stalled {
		failure, err := p.kube.failedAnalysis(ctx, r)
		if failure != "" {
			if err = p.kube.abort(ctx, r); err == nil {
				p.setStalled(g, nil)
				p.warn(r, "AnalysisFailed", fmt.Sprintf("Aborted revision %s while it was held: %s", r.Status.CurrentPodHash, failure))
			}
		}
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			p.log.Warn("cannot follow the analysis of a held Rollout", zap.Stringer("rollout", r.id()), zap.Error(err))
		}
	}
}
