package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// checkPorts reports a port that the lane needs and the pods lack. If only a neighbour's rule asks for it,
// that holds no step.
func (b *laneBuilder) checkPorts(trusted bool) {
	port, missing := b.missingPort()
	if !missing {
		return
	}
	field := "spec.template"
	cause := "the pods have no port"
	fix := "declare a containerPort, or set port in the config"
	if port != "" {
		var names []string
		for _, p := range catalog.PortsOf(b.template.Containers) {
			names = append(names, p.Name)
		}
		cause += fmt.Sprintf(" named %q", port)
		fix = spelling.DidYouMean(port, names, "give a container port that name, or use its number")
		if c := &b.binding.profile.Config; port == c.Port {
			field = c.Field("port")
		}
	}
	if trusted {
		b.problems.Fail(input.CodeMissingPort, field, cause, fix)
	} else {
		b.problems.Warn(input.CodeMissingPort, field, cause+", to which a rule of another namespace leads", fix)
	}
}

const codeTLSUnusable input.Code = "BackendTLSUnusable"

// checkTLS holds the steps while the lane's TLS cannot be had, unless an error that gives the cause already does.
func (b *laneBuilder) checkTLS(trusted bool) {
	lacksTLS := b.spec.stable.lacksTLS || b.spec.canary.lacksTLS
	if lacksTLS && trusted && !report.HasError(b.binding.problems) {
		b.problems.Fail(codeTLSUnusable, "", "a rule asks for TLS to these pods that cannot be had, and so answers 500",
			"fix the Problem of the BackendTLSPolicy, or of the Gateway's client certificate")
	}
}

// missingPort goes by the pods once any is ready, because the template lacks injected sidecars.
func (b *laneBuilder) missingPort() (port string, missing bool) {
	if slices.ContainsFunc(b.revisions, func(rev *revision) bool { return rev.Ready > 0 }) {
		// Only the canary counts. Stable may lack a port that the update adds, and holding the steps would keep it so.
		canary := b.rollout.canaryHash()
		c := b.byGroup[canary]
		return b.backendOf(canary).filter.port, c != nil && c.selected > 0 && len(c.ready) == 0
	}
	port = b.spec.canary.filter.port
	_, declared := catalog.FindPort(catalog.PortsOf(b.template.Containers), port)
	return port, !declared && !valid.IsNumber(port) && len(b.template.Containers) > 0
}

// addNotes says where the lane differs from the Rollout's split.
func (b *laneBuilder) addNotes() {
	if n := len(b.foreign.ready); n > 0 {
		service := cmp.Or(b.spec.stable.foreign.service, b.spec.canary.foreign.service)
		b.laneNotes = append(b.laneNotes, fmt.Sprintf(
			"Service %s has ready endpoints that are not this Rollout's pods (%d); they keep their share, by count",
			service, n))
	}
	lastResort := b.foreign.lastResort
	for _, rev := range b.revisions {
		c := b.byGroup[rev.Group]
		lastResort = lastResort || c.lastResort
		if rev.Role != "" && rev.Ready > 0 && c.selected == 0 && b.spec.side != catalog.PinnedSide {
			wanted := b.backendOf(rev.Group).filter.labels
			note := fmt.Sprintf("a backend selects %s, so it sends nothing to revision %s", wanted, rev.Group)
			b.laneNotes = append(b.laneNotes, note)
		}
	}
	if lastResort {
		b.laneNotes = append(b.laneNotes, "no pod is ready, so those that are terminating and still serve get the requests")
	}
}
