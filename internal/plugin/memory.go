package plugin

import (
	"maps"
	"time"
)

// forgetAfter is longer than Argo's resync, so it drops only Rollouts that are gone.
const forgetAfter = time.Hour

// memory is what is remembered of one Rollout. Losing it only starts the time limits again.
type memory struct {
	// Only Argo's calls use these, and they never overlap.
	pass pass
	hold holdState

	// The rest is guarded by Plugin.mu.
	progress progress
	// stalled is the Rollout as of Argo's last pass, if that ended in an error. Otherwise it is nil.
	stalled  *argoRollout
	lastSeen time.Time
	// takenUntil is in the future while the plugin is taking the present step itself (shortage.go).
	takenUntil time.Time
}

// observe takes note of a version of a Rollout, and reports the stages that have ended unconfirmed.
func (p *Plugin) observe(r *argoRollout) *memory {
	p.mu.Lock()
	m := p.memories[r.ObjectMeta.UID]
	if m == nil {
		m = &memory{}
		p.memories[r.ObjectMeta.UID] = m
	}
	m.lastSeen = p.now()
	stageBefore := m.progress.stage
	unconfirmed := m.progress.advance(r)
	if m.progress.stage != stageBefore {
		m.takenUntil = time.Time{}
	}
	p.mu.Unlock()

	for _, stage := range unconfirmed {
		p.warn(r, holdExpired, stage.String()+" went on unconfirmed: Argo did not wait for the plugin, "+
			"as happens while stable is short of pods, or on a promote by hand")
	}
	return m
}

// setStalled marks a Rollout as stalled, or with nil as no longer so.
func (p *Plugin) setStalled(m *memory, r *argoRollout) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.stalled = r
}

// stalledRollouts leaves out those that Argo has stopped calling about. It retries every 10 s while one is stalled.
func (p *Plugin) stalledRollouts() map[*memory]*argoRollout {
	p.mu.Lock()
	defer p.mu.Unlock()
	stalled := map[*memory]*argoRollout{}
	for _, m := range p.memories {
		if m.stalled != nil && p.now().Sub(m.lastSeen) < time.Minute+p.wait {
			stalled[m] = m.stalled
		}
	}
	return stalled
}

func (p *Plugin) forgetIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.memories, func(_ string, m *memory) bool { return p.now().Sub(m.lastSeen) > forgetAfter })
}
