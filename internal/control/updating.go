package control

import "github.com/rollout-xds/rollout-xds/rollout/traffic"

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

// countUpdate adds n to the count of each of a Rollout's gateways, if it is in an update.
// Counting as States come and go spares each turn a look at all of them.
func (v *view) countUpdate(state *traffic.State, n int) {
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

// updating is true from when a Rollout names a second revision until only one has pods. A first deploy counts too.
func updating(state *traffic.State) bool {
	live := 0
	for _, r := range state.Revisions {
		expectsPods := r.Role != "" && !state.Aborted
		if r.Pods > 0 || expectsPods {
			live++
		}
	}
	return live > 1 || state.Phase == "Progressing"
}
