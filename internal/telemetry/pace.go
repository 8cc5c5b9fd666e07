package telemetry

import (
	"context"
	"maps"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
)

const (
	// lookEvery keeps a storm of turns from paying for a look each.
	lookEvery = 100 * time.Millisecond
	// watchedFor outlasts the longest pause between the page's questions.
	watchedFor = 10 * time.Second
)

// Pace tells pace whose counts must be fresh, at first and at each change, until ctx ends. Those are
// the gateways with an update under way, and all of them while someone reads the recent counts.
func (m *Meter) Pace(ctx context.Context, pace func(fresh func(gateway string) bool)) {
	var known map[string]bool
	var unwatched <-chan time.Time
	for {
		changed := m.source.Changed()
		gateways := m.freshGateways(unwatched != nil)
		if known == nil || !maps.Equal(gateways, known) {
			known = gateways
			pace(func(gateway string) bool { return gateways[gateway] })
		}
		time.Sleep(lookEvery)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-m.read:
			unwatched = time.After(watchedFor)
		case <-unwatched:
			unwatched = nil
		}
	}
}

func (m *Meter) freshGateways(watched bool) map[string]bool {
	gateways := map[string]bool{}
	m.source.RolloutsWhere(func(state *rollout.State) bool {
		if watched || updating(state) {
			for _, at := range state.Served {
				gateways[at.Gateway] = true
			}
		}
		return false
	})
	return gateways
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

// noteRead never blocks.
func (m *Meter) noteRead() {
	select {
	case m.read <- struct{}{}:
	default:
	}
}
