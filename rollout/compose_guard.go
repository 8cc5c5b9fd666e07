package rollout

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// maxGuardedMatch bounds a match's words, which each of its tries is reported with.
const maxGuardedMatch = 100

// trialTraffic is what compose needs of a trial. It is zero where there is none, or the canary has no ready pod.
type trialTraffic struct {
	id     string
	kind   traffic.TrialKind
	sample float64
}

// guarded makes the tries of the rule's base route count for each trial to which they are evidence. It may be nil.
func (c composer) guarded(split []traffic.Destination) *traffic.Guarded {
	var guarded *traffic.Guarded
	for _, backend := range c.rule.backends {
		trial := c.traffics[backend.rollout].trial
		if trial.id == "" {
			continue
		}
		isSplit := backend.followsSteps() && sendsTo(split, c.laneOf(backend).canary)
		if isSplit || trial.kind == traffic.Apart || trial.kind == traffic.Alone {
			guarded = c.withTrial(guarded, backend)
		}
	}
	return guarded
}

// countsForTrial reports whether a backend's Rollout has a trial that takes this rule's requests. A neighbour's rule
// could lead requests to a path that only stable has, and so abort the update.
func (c composer) countsForTrial(backend ruleBackend) bool {
	return c.traffics[backend.rollout].trial.id != "" && c.rule.isTrustedBy(backend.rollout)
}

// withTrial adds that of a backend's Rollout, if the rule counts for it, to a copy of guarded.
func (c composer) withTrial(guarded *traffic.Guarded, backend ruleBackend) *traffic.Guarded {
	if !c.countsForTrial(backend) {
		return guarded
	}
	trial := c.traffics[backend.rollout].trial
	out := traffic.Guarded{Match: matchName(c.rule.match)}
	if guarded != nil {
		out = *guarded
	}
	if !slices.Contains(out.Trials, trial.id) {
		out.Trials = append(slices.Clip(out.Trials), trial.id)
	}
	out.Sample = max(out.Sample, trial.sample)
	return &out
}

// matchName is the path where that says all.
func matchName(m traffic.Match) string {
	name := cmp.Or(m.Path.Value, "/")
	if len(m.Headers) > 0 || len(m.Query) > 0 {
		name = m.Describe()
	}
	return limit.Clip(name, maxGuardedMatch)
}

// rescue is nil unless the split has a canary, and stable can answer for it.
func (c composer) rescue(split []traffic.Destination) *traffic.Rescue {
	for _, backend := range c.rule.backends {
		asked := c.traffics[backend.rollout].rescue
		if asked == nil || !backend.followsSteps() || !c.rule.takesAnyOf(asked.Methods) {
			continue
		}
		l := c.laneOf(backend)
		obstacle := c.rule.rescueObstacle(backend, asked)
		allowed := obstacle.cause == "" || obstacle.partial
		// A share with no cluster must answer 500.
		hasBrokenShare := slices.ContainsFunc(split, func(d traffic.Destination) bool { return d.Cluster == "" })
		if allowed && l.stable != "" && l.stable != l.canary && sendsTo(split, l.canary) && !hasBrokenShare {
			rescue := *asked
			rescue.To = l.stable
			return &rescue
		}
	}
	return nil
}

func sendsTo(split []traffic.Destination, cluster traffic.Cluster) bool {
	return cluster != "" && slices.ContainsFunc(split, func(d traffic.Destination) bool { return d.Cluster == cluster })
}
