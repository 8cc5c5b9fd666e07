package plugin

import (
	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/gate"
)

// progress follows an update from stage to stage, to notice one that ends although the plugin did not release it.
type progress struct {
	// version is the latest resourceVersion seen. Argo's cache and the plugin's own reads may be out of order.
	version string
	// update identifies the update by its pod hash and its steps' hash. It is empty unless one follows its steps.
	update string
	stage  gate.Stage
	// released says that the plugin has let that stage end.
	released bool
}

// advance moves on to a version of the Rollout. It returns the stages since the last one that should have
// waited for the plugin, and did not.
func (pr *progress) advance(r *argoRollout) (unconfirmed []gate.Stage) {
	if admin.CompareVersions(r.ObjectMeta.ResourceVersion, pr.version) < 0 {
		return nil
	}
	before := *pr
	*pr = progress{version: r.ObjectMeta.ResourceVersion, stage: r.stage()}
	if r.neverHeld() {
		return nil
	}
	update := r.Status.CurrentPodHash + " " + r.Status.CurrentStepHash
	if !r.promoted() {
		pr.update = update
	}
	if before.update != update {
		return nil
	}
	if pr.stage == before.stage {
		pr.released = before.released
		return nil
	}
	// Within a rollback window Argo skips the steps on purpose.
	skippedAllSteps := before.stage.Step == 0 && pr.stage.Step >= pr.stage.Steps
	if r.Spec.RollbackWindow != nil && skippedAllSteps {
		return nil
	}
	from := before.stage
	if before.released {
		from.Step++
	}
	return r.trafficStagesSince(from)
}

// trafficStagesSince lists the stages that move traffic, starting at from, and ending before the present one.
func (r *argoRollout) trafficStagesSince(from gate.Stage) (stages []gate.Stage) {
	steps := r.Spec.Strategy.Canary.Steps
	end := r.stage().Step
	if r.promoted() {
		end = len(steps) + 1
	}
	for stage := from; stage.Step < end; stage.Step++ {
		isPromotion := stage.Step >= len(steps)
		if isPromotion || steps[stage.Step].movesTraffic() {
			stages = append(stages, stage)
		}
	}
	return stages
}

// markReleased records that the Rollout's present stage may end.
func (p *Plugin) markReleased(m *memory, r *argoRollout) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.progress.stage == r.stage() {
		m.progress.released = true
	}
}
