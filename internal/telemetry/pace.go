package telemetry

import (
	"context"
	"maps"
	"time"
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
	var knownWatched bool
	var unwatched <-chan time.Time
	for {
		changed := m.source.Changed()
		gateways, watched := m.source.Updating(), unwatched != nil
		if known == nil || !maps.Equal(gateways, known) || watched != knownWatched {
			known = gateways
			knownWatched = watched
			pace(func(gateway string) bool { return watched || gateways[gateway] })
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

// noteRead never blocks.
func (m *Meter) noteRead() {
	select {
	case m.read <- struct{}{}:
	default:
	}
}
