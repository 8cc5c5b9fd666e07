package guard

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	// periodSeconds is how often Tally.Recent starts anew, by the clock, so that replicas agree.
	periodSeconds = 120
	// maxListedPods are those with the most failures.
	maxListedPods = 50
)

// Tally is what one or more replicas have counted of a trial. It has counts only, and nothing of any request.
type Tally struct {
	Guard traffic.Guard `json:"guard"`
	// Ended says that the update was aborted.
	Ended bool `json:"ended,omitempty"`
	// Seconds is the time since the first try.
	Seconds float64 `json:"seconds"`
	// Settled says that hangs have had the time to show. Until then, quick answers alone could pass a canary.
	Settled bool `json:"settled"`

	Canary  SideTally    `json:"canary"`
	Stable  SideTally    `json:"stable"`
	Rescued uint64       `json:"rescued"`
	Routes  []RouteTally `json:"routes"`
	Pods    []PodCounts  `json:"pods"`

	// Pooled is the evidence that belongs to no route.
	Pooled Evidence `json:"pooled,omitzero"`
	// Recent repeats the evidence of the present Period. Without it, hours of health would hide a fault for long.
	Recent Evidence `json:"recent,omitzero"`
	Period int64    `json:"period"`
}

// Evidence is by signal.
type Evidence [numSignals]Sums

// SideTally is what is counted of one revision.
type SideTally struct {
	Counts
	Copies  Counts    `json:"copies"`
	Latency Histogram `json:"latency"`
}

// RouteTally is what is counted of one route.
type RouteTally struct {
	RouteCounts
	Evidence Evidence `json:"evidence,omitzero"`
}

func newTally(g traffic.Guard) Tally {
	return Tally{Guard: g, Canary: SideTally{Latency: Histogram{}}, Stable: SideTally{Latency: Histogram{}}}
}

func (t *Tally) side(canary bool) *SideTally {
	if canary {
		return &t.Canary
	}
	return &t.Stable
}

func (t *Tally) tries() uint64 { return t.Canary.Tries + t.Canary.Copies.Tries + t.Stable.Tries }

// add leaves routes and pods with the most failures first.
func (t *Tally) add(other *Tally) {
	t.Seconds = max(t.Seconds, other.Seconds)
	t.Settled = t.Settled || other.Settled
	t.Canary.add(&other.Canary)
	t.Stable.add(&other.Stable)
	t.Rescued += other.Rescued
	t.Pooled.add(&other.Pooled)
	if other.Period > t.Period {
		t.Period = other.Period
		t.Recent = Evidence{}
	}
	if other.Period == t.Period {
		t.Recent.add(&other.Recent)
	}
	t.addRoutes(other.Routes)
	t.addPods(other.Pods)
}

func (t *Tally) addRoutes(routes []RouteTally) {
	for _, route := range routes {
		i := slices.IndexFunc(t.Routes, func(own RouteTally) bool { return own.Route == route.Route })
		if i < 0 {
			t.Routes = append(t.Routes, route)
			continue
		}
		t.Routes[i].Canary.add(route.Canary)
		t.Routes[i].Stable.add(route.Stable)
		t.Routes[i].Evidence.add(&route.Evidence)
	}
	slices.SortFunc(t.Routes, func(a, b RouteTally) int {
		return cmp.Or(
			cmp.Compare(b.Canary.failures(), a.Canary.failures()),
			cmp.Compare(b.Stable.failures(), a.Stable.failures()),
			cmp.Compare(a.Match, b.Match),
			cmp.Compare(a.Name, b.Name),
		)
	})
}

func (t *Tally) addPods(pods []PodCounts) {
	known := t.Pods
	for _, pod := range pods {
		if i := slices.IndexFunc(known, func(own PodCounts) bool { return own.Pod == pod.Pod }); i >= 0 {
			t.Pods[i].add(pod.Counts)
		} else {
			t.Pods = append(t.Pods, pod)
		}
	}
	slices.SortFunc(t.Pods, func(a, b PodCounts) int {
		return cmp.Or(cmp.Compare(b.failures(), a.failures()), cmp.Compare(a.Pod, b.Pod))
	})
	t.Pods = t.Pods[:min(len(t.Pods), maxListedPods)]
}

func (e *Evidence) add(other *Evidence) {
	for s := range e {
		e[s].add(other[s])
	}
}

func (s *SideTally) add(other *SideTally) {
	s.Counts.add(other.Counts)
	s.Copies.add(other.Copies)
	s.Latency.add(other.Latency)
}

func (s *Sample) add(other Sample) {
	s.Tries += other.Tries
	s.Bad += other.Bad
}

func (c *Counts) add(other Counts) {
	c.Tries += other.Tries
	c.Errors += other.Errors
	c.ClientErrors += other.ClientErrors
	c.Hangs += other.Hangs
}

func (c *Counts) count(how outcome) {
	c.Tries++
	switch how {
	case serverError:
		c.Errors++
	case clientError:
		c.ClientErrors++
	case hung:
		c.Hangs++
	}
}

func (c *Counts) failures() uint64 { return c.Errors + c.Hangs }
