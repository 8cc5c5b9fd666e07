// Package telemetry turns the proxies' load reports into request counts by revision, and serves
// them as Prometheus metrics and as JSON for Argo's analysis.
//
// Only the proxies' reports write anything here. All else is read from the control loop when someone asks,
// so a step pays nothing for being observed.
//
// Start at Meter.Load, which fills a history (history.go) for each revision. metrics.go, traffic.go and
// analysis.go each serve one route. pace.go decides which proxies must report often.
//
// The guard's side stands apart: trials.go gives reported tries to package guard, and verdicts.go serves its verdicts.
package telemetry

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Source is what this replica serves. It must be safe for concurrent use.
type Source interface {
	Ready() bool
	Rollouts() []*traffic.State
	// Updating gives a new set of the gateways with an update under way.
	Updating() map[string]bool
	Rollout(input.ID) *traffic.State
	Problems() []input.Problem
	Proxies() []xds.ProxyState
	Changed() <-chan struct{}
}

// Count is a number of requests, and how many of them failed.
type Count struct {
	Requests uint64 `json:"requests"`
	Errors   uint64 `json:"errors"`
	// Hangs is not a part of Requests, which have a result. See [xds.Load].
	Hangs uint64 `json:"hangs"`
}

func (c *Count) add(other Count) {
	c.Requests += other.Requests
	c.Errors += other.Errors
	c.Hangs += other.Hangs
}

// Meter holds the request counts of this replica's proxies. It is safe for concurrent use.
type Meter struct {
	// CertificateExpiry gives that of the replica's own certificate. It is nil without TLS. Set it before Mount.
	CertificateExpiry func() time.Time

	source  Source
	start   time.Time
	settled prometheus.Histogram
	// read tells Pace that the recent counts were asked for.
	read chan struct{}

	mu      sync.Mutex
	tallies map[revisionID]*tally
	sweptAt int64 // the second of the last sweep
}

// revisionID has the UID so that a Rollout that is deleted and made again starts from nothing.
type revisionID struct {
	rollout    input.ID
	uid, group string
}

// labels are those of a revision's labels that can change while it lives.
type labels struct {
	number, version string
	role            traffic.Role
}

func labelsOf(r traffic.Revision) labels {
	return labels{number: r.Number, version: r.Version, role: r.Role}
}

// tally is all that is counted for one revision. A request stays under the labels that it was
// reported with, so no counter jumps or goes back when a role changes.
type tally struct {
	totals map[labels]total
	recent history
}

type total struct {
	Count
	last int64 // the second of the latest request
}

// sweepEvery bounds how long a replica that nobody scrapes keeps the counts of a revision that is gone.
const sweepEvery = 60 // seconds

// NewMeter returns a Meter that takes its labels from source.
func NewMeter(source Source) *Meter {
	return &Meter{
		source:  source,
		start:   time.Now(),
		settled: newSettled(),
		read:    make(chan struct{}, 1),
		tallies: map[revisionID]*tally{},
	}
}

// now counts seconds on the monotonic clock, so that setting the time moves no window.
func (m *Meter) now() int64 { return int64(time.Since(m.start) / time.Second) }

// Settled records the time from an event to its last ACK.
func (m *Meter) Settled(d time.Duration) { m.settled.Observe(d.Seconds()) }

// Load counts one proxy's load report. Clusters that are not a live revision's are ignored.
func (m *Meter) Load(report []xds.Load) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	for _, load := range report {
		parts, ok := traffic.Cluster(load.Cluster).Parts()
		if !ok || parts.Owner.Kind != input.KindRollout {
			continue
		}
		state := m.source.Rollout(parts.Owner.ID)
		revision, ok := findRevision(state, parts.Group)
		if !ok {
			continue
		}
		id := revisionID{rollout: state.ID, uid: state.UID, group: parts.Group}
		t := m.tallies[id]
		if t == nil {
			t = &tally{totals: map[labels]total{}}
			m.tallies[id] = t
		}
		lastSecond := int64((time.Since(m.start) - load.Age) / time.Second)
		seconds := int64(load.Period.Round(time.Second) / time.Second)
		reported := Count{Requests: load.Success + load.Errors, Errors: load.Errors, Hangs: load.Hangs}
		t.recent.spread(lastSecond, seconds, reported)

		current := labelsOf(revision)
		count := t.totals[current].Count
		count.add(reported)
		t.totals[current] = total{Count: count, last: now}
	}
	if now-m.sweptAt >= sweepEvery {
		m.sweep(now)
	}
}

// sweep forgets the revisions that are gone. The caller holds mu.
func (m *Meter) sweep(now int64) {
	m.sweptAt = now
	for id, t := range m.tallies {
		revision, ok := m.live(id)
		if !ok {
			delete(m.tallies, id)
			continue
		}
		// Each rollback gives a long-lived revision a new number, and the old one never returns.
		for l, total := range t.totals {
			if l.number != revision.Number && now-total.last > slots {
				delete(t.totals, l)
			}
		}
	}
}

// live finds a revision, if its Rollout still has it.
func (m *Meter) live(id revisionID) (traffic.Revision, bool) {
	state := m.source.Rollout(id.rollout)
	revision, ok := findRevision(state, id.group)
	return revision, ok && state.UID == id.uid
}

func findRevision(state *traffic.State, group string) (traffic.Revision, bool) {
	if state == nil {
		return traffic.Revision{}, false
	}
	i := slices.IndexFunc(state.Revisions, func(r traffic.Revision) bool { return r.Group == group })
	if i < 0 {
		return traffic.Revision{}, false
	}
	return state.Revisions[i], true
}
