package control

import "github.com/rollout-xds/rollout-xds/rollout"

// Updating gives the gateways on which some Rollout is in an update.
func (l *Loop) Updating() map[string]bool {
	l.viewMu.RLock()
	defer l.viewMu.RUnlock()
	gateways := map[string]bool{}
	for gateway := range l.view.updates {
		gateways[gateway] = true
	}
	return gateways
}

// countUpdate keeps the count as States come and go, so that no turn looks at all of them.
func (v *view) countUpdate(state *rollout.State, n int) {
	if state == nil || !updating(state) {
		return
	}
	for _, at := range state.Served {
		v.updates[at.Gateway] += n
		if v.updates[at.Gateway] == 0 {
			delete(v.updates, at.Gateway)
		}
	}
}

// updating holds from when a second revision is named until the last pod of the other is gone.
// A first deploy has one revision, but its cluster is new, and Envoy counts it only from its next period.
func updating(state *rollout.State) bool {
	live := 0
	for _, r := range state.Revisions {
		if r.Pods > 0 || r.Role != "" && !state.Aborted {
			live++
		}
	}
	return live > 1 || state.Phase == "Progressing"
}
