package plugin

import (
	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/gate"
)

// trail follows an update from step to step, to notice one that ends without the plugin's word.
type trail struct {
	// version is that of the latest Rollout seen. Argo's cache and the plugin's own reads may differ.
	version string
	// update is empty while there is none whose steps are held.
	update string
	at     gate.Stage
	// passed says that the plugin has let that stage through.
	passed bool
}

// follow returns the stages that should have waited for the plugin since the last look, and did not.
func (t *trail) follow(r *argoRollout) (slipped []gate.Stage) {
	if admin.CompareVersions(r.ObjectMeta.ResourceVersion, t.version) < 0 {
		return nil
	}
	was := *t
	*t = trail{version: r.ObjectMeta.ResourceVersion, at: r.where()}
	if r.hurried() {
		return nil
	}
	update := r.Status.CurrentPodHash + " " + r.Status.CurrentStepHash
	if !r.promoted() {
		t.update = update
	}
	if was.update != update {
		return nil
	}
	if t.at == was.at {
		t.passed = was.passed
		return nil
	}
	// Within a rollback window Argo skips the steps on purpose.
	if r.Spec.RollbackWindow != nil && was.at.Step == 0 && t.at.Step >= t.at.Steps {
		return nil
	}
	end := t.at.Step
	if r.promoted() {
		end = t.at.Steps + 1
	}
	at := was.at
	if was.passed {
		at.Step++
	}
	for steps := r.Spec.Strategy.Canary.Steps; at.Step < end; at.Step++ {
		if at.Step >= len(steps) || steps[at.Step].movesTraffic() {
			slipped = append(slipped, at)
		}
	}
	return slipped
}

// letThrough records that the Rollout's present stage may end.
func (p *Plugin) letThrough(m *memory, r *argoRollout) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.trail.at == r.where() {
		m.trail.passed = true
	}
}
