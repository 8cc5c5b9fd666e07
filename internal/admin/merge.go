package admin

import (
	"maps"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// merge joins reports, and puts each Rollout to the gate. Merging a report twice changes nothing, so peers may overlap.
func merge(reports []Report) Report {
	all := Report{Replicas: []Replica{}, Rollouts: []Rollout{}, Problems: []input.Problem{}}
	seen := map[input.Problem]bool{}
	addProblems := func(problems []input.Problem) {
		for _, p := range problems {
			if !seen[p] {
				seen[p] = true
				all.Problems = append(all.Problems, p)
			}
		}
	}
	for i := range reports {
		report := &reports[i]
		for _, replica := range report.Replicas {
			if !slices.ContainsFunc(all.Replicas, replica.same) {
				all.Replicas = append(all.Replicas, replica)
			}
		}
		addProblems(withoutGateWarnings(report.Problems))
		all.Proxies = append(all.Proxies, report.Proxies...)
	}
	fleet := gate.NewFleet(all.Proxies)
	all.Proxies = fleet.Proxies

	views := viewsByRollout(reports, fleet)
	cache := reasonCache{fleet: fleet, known: map[reasonKey]gate.Reason{}}
	var lags [][]lag
	for _, id := range slices.SortedFunc(maps.Keys(views), input.ID.Compare) {
		merged, ownLags, warnings := mergeRollout(views[id], cache)
		all.Rollouts = append(all.Rollouts, merged)
		lags = append(lags, ownLags)
		addProblems(warnings)
	}
	all.fillBehind(lags)
	return all
}

// same compares by ID. A replica that did not answer has none, and is known by its address.
func (r Replica) same(other Replica) bool {
	if r.ID == "" && other.ID == "" {
		return r.Address == other.Address
	}
	return r.ID == other.ID
}

func withoutGateWarnings(problems []input.Problem) []input.Problem {
	return slices.DeleteFunc(slices.Clone(problems), gate.IsWarning)
}

// view is a Rollout as one report has it.
type view struct {
	*Rollout
	reader *lagReader
}

func viewsByRollout(reports []Report, fleet gate.Fleet) map[input.ID][]view {
	views := map[input.ID][]view{}
	for i := range reports {
		reader := newLagReader(&reports[i], fleet)
		for j := range reports[i].Rollouts {
			r := &reports[i].Rollouts[j]
			views[r.ID] = append(views[r.ID], view{Rollout: r, reader: reader})
		}
	}
	return views
}

// mergeRollout puts the latest version of a Rollout to the gate. It also returns its lags, and the gate's warnings.
func mergeRollout(views []view, cache reasonCache) (Rollout, []lag, []input.Problem) {
	latest := slices.MaxFunc(views, func(a, b view) int {
		return CompareVersions(a.ResourceVersion, b.ResourceVersion)
	})
	var stage string
	if latest.Next != nil {
		stage = gate.StageOf(&latest.State).String()
	}
	facts := gate.Facts{Fleet: cache.fleet, Notice: latestNotice(views, stage), Now: time.Now()}
	var lags []lag
	for _, v := range views {
		if v.ResourceVersion == latest.ResourceVersion {
			facts.Replicas = append(facts.Replicas, gate.Replica{Rollout: &v.State, Lagging: len(v.Behind) > 0})
			lags = append(lags, v.reader.lags(v.Rollout)...)
			continue
		}
		for _, at := range latest.Served {
			lags = append(lags, v.reader.staleLag(at.Gateway))
		}
	}
	lags = disjoint(lags)
	facts.BehindReasons = cache.reasons(lags)
	verdict := gate.Judge(facts)

	out := Rollout{State: latest.State, Proxies: verdict.Connected, Notice: facts.Notice}
	out.judge(views)
	out.Problems = append(withoutGateWarnings(out.Problems), verdict.Warnings...)
	for _, reason := range verdict.Reasons {
		isAboutPods := reason.Type == gate.NoReadyPod || reason.Type.ArgoWaits()
		if !isAboutPods {
			out.Held = append(out.Held, reason.Cause)
		}
	}
	// The Notice counts too: the plugin holds a scale-down whenever Argo might make one, which the state may not show.
	waits := gate.Waits(&out.State) || facts.Now.Before(out.Notice.Deadline)
	if waits && len(verdict.Reasons) > 0 {
		out.Hold = &Hold{What: stage, Reasons: verdict.Reasons}
	}
	return out, lags, verdict.Warnings
}

// latestNotice is zero if the plugin's latest Notice is about another stage.
func latestNotice(views []view, stage string) gate.Notice {
	var latest gate.Notice
	for _, v := range views {
		if v.Notice.At.After(latest.At) {
			latest = v.Notice
		}
	}
	if latest.What != stage {
		return gate.Notice{}
	}
	return latest
}
