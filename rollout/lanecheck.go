package rollout

import (
	"cmp"
	"fmt"
	"slices"
)

// checkPorts trusts pods over the template, which lacks injected sidecars. A port that only a
// neighbour's rule asks for holds no step.
func (b *laneBuilder) checkPorts(trusted bool, rep *report) {
	target := b.spec.canary.pods.port.target
	ports := portsOf(b.template.Containers)
	_, declared := findPort(ports, target)
	missing := !declared && !isNumber(target) && len(b.template.Containers) > 0
	if slices.ContainsFunc(b.revisions, func(rev *revision) bool { return rev.Ready > 0 }) {
		// Stable may lack a port that the update adds; holding the steps would keep it that way.
		current := b.rollout.canaryHash()
		target = b.reachOf(current).pods.port.target
		p := b.pools[current]
		missing = p != nil && p.selected > 0 && len(p.ready) == 0
	}
	if !missing {
		return
	}
	field, lack, fix := "spec.template", "no port", "declare a containerPort, or set port in the config"
	if target != "" {
		var names []string
		for _, p := range ports {
			names = append(names, p.Name)
		}
		lack = fmt.Sprintf("no port named %q", target)
		fix = didYouMean(target, names, "give a container port that name, or use its number")
		if target == b.config.port {
			field = b.config.field("port")
		}
	}
	if trusted {
		rep.fail(CodeMissingPort, field, "the pods have "+lack, fix)
	} else {
		rep.warn(CodeMissingPort, field, "the pods have "+lack+", to which a rule of another namespace leads", fix)
	}
}

// addNotes says where the lane differs from the Rollout's split.
func (b *laneBuilder) addNotes() {
	service := cmp.Or(b.spec.stable.foreign.service, b.spec.canary.foreign.service)
	if n := len(b.foreign.ready); n > 0 {
		b.notes = append(b.notes, fmt.Sprintf("Service %s has ready endpoints that are not this Rollout's pods (%d); they keep their share, by count", service, n))
	}
	lastResort := b.foreign.lastResort
	for _, rev := range b.revisions {
		p := b.pools[rev.Group]
		lastResort = lastResort || p.lastResort
		if rev.Role != "" && rev.Ready > 0 && p.selected == 0 && b.spec.side != pinnedSide {
			labels := b.reachOf(rev.Group).pods.labels
			b.notes = append(b.notes, fmt.Sprintf("a backend selects %s, so it sends nothing to revision %s", labels, rev.Group))
		}
	}
	if lastResort {
		b.notes = append(b.notes, "no pod is ready, so those that are terminating and still serve get the requests")
	}
}
