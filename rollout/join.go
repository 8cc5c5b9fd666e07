package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"unique"
)

// routerWeight is what Argo's own routers make the weights that they write add up to.
const routerWeight = 100

// partsOf shares a rule out. A Rollout's stable and canary backends become one part, which follows
// the steps. In a rule that does not follow them, each keeps its written weight, and any other
// Service of the Rollout means stable.
func (o *Objects) partsOf(route *BaseRoute, backends []resolved, tied []*subject, rep *report) []part {
	var joints []part
	var whole []*subject
	for _, s := range tied {
		if !o.follows(s, route) {
			continue
		}
		if pair, ok := s.pairIn(backends); ok {
			var joint part
			joint, backends = o.join(s, route, pair, backends, rep)
			joints = append(joints, joint)
		} else {
			whole = append(whole, s)
		}
	}
	var parts []part
	for _, r := range backends {
		if slices.Contains(whole, r.owner) {
			parts = append(parts, r.onSide(r.side))
		} else {
			parts = append(parts, r.onSide(cmp.Or(r.side, stableSide)))
		}
	}
	return append(parts, joints...)
}

// pair is a rule's stable and canary backend, or its pong and ping.
type pair struct{ stable, canary resolved }

func (s *subject) pairIn(backends []resolved) (pair, bool) {
	find := func(side side) int {
		return slices.IndexFunc(backends, func(r resolved) bool { return r.owner == s && r.side == side })
	}
	stable, canary := find(stableSide), find(canarySide)
	if stable < 0 || canary < 0 {
		stable, canary = find(pongSide), find(pingSide)
	}
	if stable < 0 || canary < 0 || s.blueGreen {
		return pair{}, false
	}
	p := pair{backends[stable], backends[canary]}
	return p, p.stable.usable() || p.canary.usable()
}

// reachBeside is what one backend of a pair leads to. Pods need no Service, so a missing one is
// stood in for by the other. Any other fault makes that revision's share answer 500.
func (r resolved) reachBeside(other resolved) reach {
	if r.usable() {
		return r.reach
	}
	return reach{pods: other.reach.pods, refused: r.fault != NoSuchService}
}

// join makes the part that follows the steps, and returns the backends that stay beside it.
func (o *Objects) join(s *subject, route *BaseRoute, pair pair, backends []resolved, rep *report) (part, []resolved) {
	spec := laneSpec{
		stable:   pair.stable.reachBeside(pair.canary),
		canary:   pair.canary.reachBeside(pair.stable),
		pingPong: pair.canary.side == pingSide,
	}
	joint := part{rollout: s.ref.ID, headers: pair.stable.edits(), canaryHeaders: pair.canary.edits()}
	if spec.pingPong {
		joint.canaryHeaders = joint.headers
	}
	ref := o.reference(s, route.Source, route.Name)
	byRouter := ref != nil && ref.covers(route.Name)
	keepsOnly := byRouter && ref.keepsOnly != nil

	var others []resolved
	for _, r := range backends {
		switch {
		case keepsOnly && slices.Contains(*ref.keepsOnly, r.Subset):
			spec.reserved += r.Weight
			others = append(others, r)
		case r.owner == s && r.side != pinnedSide:
			joint.weight += r.Weight
		case !keepsOnly:
			others = append(others, r)
		case r.Weight > 0:
			rep.warn(codeBackendRemoved, route.Field,
				fmt.Sprintf("Argo's router removes the backend %s from this rule, as it is no revision of %s, so it gets no request", r.Service, s.ref),
				"make it a subset that additionalSubsetNames lists, or give it a rule of its own")
		}
	}
	for _, r := range others {
		if r.Service == pair.stable.Service && len(r.Labels) > 0 {
			spec.taken = spec.taken.or(newLabelSet(r.Labels))
		}
	}
	if byRouter {
		joint.weight = routerWeight
		joint.divertsAll = true
	} else if len(others) == 0 {
		joint.weight = 1
	}
	joint.lane = unique.Make(spec)
	return joint, others
}
