package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// report prints the text form of `status`.
func (p statusPrinter) report(report admin.Report) {
	shown := map[input.Problem]bool{}
	for _, r := range report.Rollouts {
		p.rollout(r)
		p.line(unstyled, "")
		for _, problem := range r.Problems {
			shown[problem] = true
		}
	}
	if len(report.Rollouts) == 0 {
		p.line(unstyled, "No Rollout is served.")
		p.line(unstyled, "")
	}
	wasShown := func(problem input.Problem) bool { return shown[problem] }
	others := slices.DeleteFunc(slices.Clone(report.Problems), wasShown)
	if len(others) > 0 {
		p.line(bold, "Problems")
		for _, problem := range others {
			p.line(problemStyle(problem), "  %s", problem)
		}
		p.line(unstyled, "")
	}
	p.proxies(report)
}

func (p statusPrinter) rollout(r admin.Rollout) {
	head := r.String() + "  " + cmp.Or(r.Phase, "not seen by Argo yet")
	switch {
	case r.Aborted:
		head += ", aborted"
	case !r.Promoted && r.Step < len(r.Steps):
		head += fmt.Sprintf(", step %d/%d: %s", r.Step, len(r.Steps), r.Steps[r.Step])
	}
	p.line(bold, "%s", head)
	if r.Message != "" {
		p.row(unstyled, "Argo", "%s", r.Message)
	}
	p.hosts(r.Served)
	p.split(r)
	if explain.OnlyForwarded(r.Served) {
		// None of these can act on a connection, and its Problems say so.
		r.Managed = nil
		r.Guard = nil
		r.Verdict = nil
		r.Rescue = nil
	}
	for _, route := range r.Managed {
		p.row(unstyled, "Route", "%s", managedRouteText(route, "the canary", "once it has a ready pod"))
	}
	p.policies(r.Policies)
	p.backends(r.Backends)
	p.guard(r)
	for _, note := range r.Notes {
		p.row(unstyled, "Note", "%s", note)
	}
	for _, problem := range r.Problems {
		p.row(problemStyle(problem), "Problem", "%s", problem)
	}
	p.hold(r)
}

// hold gives the reasons as the Events do. Where no step waits, it still says what is wrong with the proxies.
func (p statusPrinter) hold(r admin.Rollout) {
	if r.Hold != nil {
		p.row(yellow, "Waiting", "%s", r.Hold.What)
		for _, reason := range r.Hold.Reasons {
			p.row(yellow, "Held", "%s", reason.Text)
		}
		return
	}
	for _, cause := range r.Held {
		shownAsProblem := slices.ContainsFunc(r.Problems, func(problem input.Problem) bool {
			return strings.HasPrefix(problem.String(), cause)
		})
		if !shownAsProblem {
			p.row(yellow, "Proxies", "%s", cause)
		}
	}
}

func (p statusPrinter) split(r admin.Rollout) {
	label := "Split"
	for _, revision := range r.Revisions {
		now := percentOf(r.Split, revision.Group)
		asked := percentOf(r.Asked, revision.Group)
		text := fmt.Sprintf("%5.4g%%  %-10s %s  %d/%d pods ready",
			now, cmp.Or(revision.Role, "old"), revision.Group, revision.Ready, revision.Pods)
		if revision.Version != "" {
			text += "  version " + revision.Version
		}
		if now != asked {
			text += fmt.Sprintf("  (%.4g%% asked for)", asked)
		}
		p.row(unstyled, label, "%s", text)
		label = ""
	}
	if !slices.ContainsFunc(r.Revisions, func(revision traffic.Revision) bool { return revision.Ready > 0 }) {
		p.row(yellow, label, "no revision has a ready pod")
	}
}

// percentOf is a group's part of a split.
func percentOf(split []traffic.Share, group string) float64 {
	var own float64
	for _, share := range split {
		if share.Group == group {
			own += float64(share.Weight)
		}
	}
	return 100 * own / max(totalWeight(split), 1)
}

// hasProxyTrouble is true if a proxy lacks the Rollout, or the gate warns about one of its gateways.
func hasProxyTrouble(r admin.Rollout) bool {
	return len(r.Behind) > 0 || slices.ContainsFunc(r.Problems, gate.IsWarning)
}

// proxies prints a summary, and then each proxy and replica with which something is wrong.
func (p statusPrinter) proxies(report admin.Report) {
	upToDate := 0
	for _, proxy := range report.Proxies {
		if proxy.UpToDate() {
			upToDate++
		}
	}
	unready := slices.DeleteFunc(slices.Clone(report.Replicas), func(r admin.Replica) bool { return r.Ready })
	switch {
	case len(report.Proxies) == 0:
		p.line(yellow, "Proxies: none connected")
	case upToDate < len(report.Proxies) || len(unready) > 0 || slices.ContainsFunc(report.Rollouts, hasProxyTrouble):
		p.line(yellow, "Proxies: %d of %d up to date", upToDate, len(report.Proxies))
	default:
		p.line(green, "Proxies: %d, all up to date", upToDate)
	}
	for _, proxy := range report.Proxies {
		p.proxyFaults(proxy)
	}
	for _, replica := range unready {
		p.unreadyReplica(replica)
	}
}

func (p statusPrinter) proxyFaults(proxy xds.ProxyState) {
	name := fmt.Sprintf("  %s (gateway %s)", proxy.ID, proxy.Gateway)
	switch {
	case !proxy.Connected:
		p.line(yellow, "%s has lost its connection", name)
	case proxy.Unserved != "":
		p.line(red, "%s gets no config: %s", name, proxy.Unserved)
	case len(proxy.Rejected) == 0 && proxy.Behind > 0:
		p.line(yellow, "%s is behind by %d: %s", name, proxy.Behind, strings.Join(proxy.Pending, ", "))
	}
	for _, rejection := range proxy.Rejected {
		p.line(red, "%s rejected %s: %s", name, rejection.Resource, rejection.Reason)
	}
}

func (p statusPrinter) unreadyReplica(r admin.Replica) {
	if r.Error != "" {
		p.line(yellow, "Replica %s did not answer, so its proxies are not listed: %s", r.Address, r.Error)
		return
	}
	p.line(yellow, "Replica %s is not in sync with its source of objects, so what it serves may be stale", r.Address)
}

func (p statusPrinter) backends(policies []string) {
	for _, policy := range policies {
		p.row(unstyled, "Backend", "%s", policy)
	}
}

func (p statusPrinter) policies(names []string) {
	if len(names) > 0 {
		p.row(unstyled, "Policies", "%s (each on one rule or more)", strings.Join(names, ", "))
	}
}
