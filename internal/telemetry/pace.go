package telemetry

import (
	"context"
	"maps"
	"time"
)

const (
	// lookEvery bounds how often Pace looks, however fast the changes come.
	lookEvery = 100 * time.Millisecond
	// watchedFor is how long a read keeps all counts fresh. It outlasts the longest pause between the page's requests.
	watchedFor = 10 * time.Second
)

// Pace tells setPace which gateways' proxies must report their load often, at first and at each change, until ctx
// ends. Those are the gateways with an update under way, and all of them while someone reads the recent counts.
func (m *Meter) Pace(ctx context.Context, setPace func(fresh func(gateway string) bool)) {
	var lastUpdating map[string]bool
	var lastWatched bool
	var watchEnds <-chan time.Time // nil while nobody reads the counts
	for {
		changed := m.source.Changed()
		updating := m.source.Updating()
		watched := watchEnds != nil
		if lastUpdating == nil || !maps.Equal(updating, lastUpdating) || watched != lastWatched {
			lastUpdating = updating
			lastWatched = watched
			setPace(func(gateway string) bool { return watched || updating[gateway] })
		}
		time.Sleep(lookEvery)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-m.read:
			watchEnds = time.After(watchedFor)
		case <-watchEnds:
			watchEnds = nil
		}
	}
}

// noteRead tells Pace that someone has read the recent counts. It never blocks.
func (m *Meter) noteRead() {
	select {
	case m.read <- struct{}{}:
	default:
	}
}
