package gate

import (
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// revisionIn is zero if no revision has the role.
func revisionIn(state *traffic.State, role traffic.Role) traffic.Revision {
	for _, r := range state.Revisions {
		if r.Role == role {
			return r
		}
	}
	return traffic.Revision{}
}

// unreadyReasons names each revision and managed route that should get requests and has no ready pod, so that
// its share goes elsewhere. It leaves out stable, as a fix must get past a broken one, and pods that Argo does
// not mean to start.
func unreadyReasons(state *traffic.State) (reasons []Reason) {
	canaryExpected := state.Next == nil || state.Next.CanaryPods > 0
	for _, r := range state.Revisions {
		expected := false
		switch r.Role {
		case traffic.Canary:
			expected = canaryExpected
		case traffic.Experiment:
			expected = r.Pods > 0
		}
		hasShare := slices.ContainsFunc(state.Asked, func(s traffic.Share) bool { return s.Group == r.Group })
		if expected && hasShare && r.Ready == 0 {
			reasons = append(reasons, noReadyPod("revision "+r.Group))
		}
	}
	for _, route := range state.Managed {
		if canaryExpected && !route.Live {
			reasons = append(reasons, noReadyPod("route "+route.Name))
		}
	}
	return reasons
}

// AwaitsPods reports whether the state lacks a ready pod, and has no error that would hold the step anyway.
func AwaitsPods(state *traffic.State) bool {
	return unreadyReasons(state) != nil && !report.HasError(state.Problems)
}

// CanaryIsShort reports whether Argo is waiting for the canary's pods.
func CanaryIsShort(state *traffic.State) bool {
	return state.Next != nil && revisionIn(state, traffic.Canary).Ready < state.Next.CanaryPods
}

// StableIsShort reports whether stable has too few pods for Argo to ask for the weight of the steps so far.
func StableIsShort(state *traffic.State) bool {
	return state.Next != nil && revisionIn(state, traffic.Stable).Ready < state.Next.StablePods
}

// StableHolds reports whether Argo will not end the step until stable has more pods.
func StableHolds(state *traffic.State) bool {
	if !StableIsShort(state) {
		return false
	}
	return state.Next.Move == traffic.EndWeightStep || state.Next.Move == traffic.EndScaledStep
}

// Shortages are the reasons for which Argo itself waits: the canary or stable is short of pods.
func Shortages(state *traffic.State, deadline, now time.Time) []Reason {
	return finish(shortages(state, deadline, now), false, deadline)
}

func shortages(state *traffic.State, deadline, now time.Time) (reasons []Reason) {
	if !Waits(state) {
		return nil
	}
	move := state.Next.Move
	needsCanary := move != traffic.EndRouteStep && move != traffic.ScaleDown
	if needsCanary && CanaryIsShort(state) {
		reasons = append(reasons, canaryShort(revisionIn(state, traffic.Canary).Group, state.Next.CanaryPods))
	}
	// Past the deadline the plugin ends the step itself.
	beforeDeadline := deadline.IsZero() || now.Before(deadline)
	if StableHolds(state) && beforeDeadline {
		reasons = append(reasons, stableShort(revisionIn(state, traffic.Stable).Group, state.Next.StablePods))
	}
	return reasons
}
