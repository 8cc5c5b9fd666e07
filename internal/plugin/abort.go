package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-xds/rollout-xds/internal/gate"
)

// checkAbort says so if some proxy may not have an abort. Nothing holds one.
func (p *Plugin) checkAbort(r *argoRollout) {
	reasons := gate.Judge(p.replicas.confirm(p.question(r)).Facts).Reasons
	reasons = slices.DeleteFunc(reasons, func(reason gate.Reason) bool { return !reason.Type.Undelivered() })
	for _, reason := range reasons {
		p.warn(r, "AbortUnconfirmed", fmt.Sprintf("The abort of revision %s has not reached every proxy: %s. Those without it keep sending "+
			"to the canary, whose pods Argo removes after abortScaleDownDelaySeconds; %s", r.Status.CurrentPodHash, reason.Cause, reason.WayOut))
	}
}

func (p *Plugin) setStalled(m *memory, r *argoRollout) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.stalled = r
}

// watchStalled does for a stalled Rollout what Argo would do if its passes got that far: it aborts
// when an analysis has failed. Letting one pass through instead could promote a Rollout, or shrink
// stable, as Argo's cache may not hold the failure yet.
func (p *Plugin) watchStalled(ctx context.Context) {
	stalled := map[*memory]*argoRollout{}
	p.mu.Lock()
	for _, m := range p.memories {
		// Argo retries every 10 s while it lasts.
		if m.stalled != nil && p.now().Sub(m.touched) < time.Minute+p.wait {
			stalled[m] = m.stalled
		}
	}
	p.mu.Unlock()

	for m, r := range stalled {
		failure, err := p.kube.failedAnalysis(ctx, r)
		if failure != "" {
			if err = p.kube.abort(ctx, r); err == nil {
				p.setStalled(m, nil)
				p.warn(r, "AnalysisFailed", fmt.Sprintf("Aborted revision %s while it was held: %s", r.Status.CurrentPodHash, failure))
			}
		}
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			p.log.Warn("cannot follow the analysis of a held Rollout", zap.Stringer("rollout", r.id()), zap.Error(err))
		}
	}
}
