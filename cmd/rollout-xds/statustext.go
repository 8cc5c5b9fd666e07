package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// style is an ANSI graphic rendition.
type style string

const (
	unstyled style = ""
	bold     style = "1"
	red      style = "31"
	green    style = "32"
	yellow   style = "33"
)

// harmless spells out the characters with which a user's text could steer a terminal.
func harmless(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

type statusPrinter struct {
	out    io.Writer
	colour bool
}

// line is the only way to the output, so all text passes harmless.
func (p statusPrinter) line(s style, format string, args ...any) {
	text := harmless(fmt.Sprintf(format, args...))
	if p.colour && s != unstyled {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	fmt.Fprintln(p.out, text)
}

func (p statusPrinter) row(s style, label, format string, args ...any) {
	p.line(s, "  %-8s %s", label, fmt.Sprintf(format, args...))
}

func (p statusPrinter) report(report admin.Report) {
	shown := map[rollout.Problem]bool{}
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
	if others := slices.DeleteFunc(slices.Clone(report.Problems), func(problem rollout.Problem) bool { return shown[problem] }); len(others) > 0 {
		p.line(bold, "Problems")
		for _, problem := range others {
			p.line(problemStyle(problem), "  %s", problem)
		}
		p.line(unstyled, "")
	}
	p.proxies(report)
}

func problemStyle(p rollout.Problem) style {
	if p.Severity == rollout.Error {
		return red
	}
	return yellow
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
	for _, at := range r.Served {
		p.row(unstyled, "Hosts", "%s on gateway %s", hostsText(at.Hosts), at.Gateway)
	}
	p.split(r)
	for _, route := range r.Managed {
		action := "to the canary"
		if route.Kind == rollout.MirrorRoute {
			action = fmt.Sprintf("%g%% copied to the canary", route.Percent)
		}
		if !route.Live {
			action += ", once it has a ready pod"
		}
		p.row(unstyled, "Route", "%s: %s: %s", route.Name, matchesText(route.Matches), action)
	}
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
		if !slices.ContainsFunc(r.Problems, func(p rollout.Problem) bool { return strings.HasPrefix(p.String(), cause) }) {
			p.row(yellow, "Proxies", "%s", cause)
		}
	}
}

func (p statusPrinter) split(r admin.Rollout) {
	percent := func(shares []rollout.Share, group string) float64 {
		var own, sum float64
		for _, share := range shares {
			if sum += float64(share.Weight); share.Group == group {
				own += float64(share.Weight)
			}
		}
		return 100 * own / max(sum, 1)
	}
	label := "Split"
	for _, revision := range r.Revisions {
		now, asked := percent(r.Split, revision.Group), percent(r.Asked, revision.Group)
		text := fmt.Sprintf("%5.4g%%  %-10s %s  %d/%d pods ready", now, cmp.Or(revision.Role, "old"), revision.Group, revision.Ready, revision.Pods)
		if revision.Version != "" {
			text += "  version " + revision.Version
		}
		if now != asked {
			text += fmt.Sprintf("  (%.4g%% asked for)", asked)
		}
		p.row(unstyled, label, "%s", text)
		label = ""
	}
	if !slices.ContainsFunc(r.Revisions, func(revision rollout.Revision) bool { return revision.Ready > 0 }) {
		p.row(yellow, label, "no revision has a ready pod")
	}
}

func matchesText(matches []rollout.Match) string {
	var alternatives []string
	for _, match := range matches {
		alternatives = append(alternatives, match.Describe())
	}
	return strings.Join(alternatives, " or ")
}

func missesProxies(r admin.Rollout) bool {
	return len(r.Behind) > 0 || slices.ContainsFunc(r.Problems, gate.IsWarning)
}

func (p statusPrinter) proxies(report admin.Report) {
	upToDate := 0
	for _, proxy := range report.Proxies {
		if proxy.UpToDate() {
			upToDate++
		}
	}
	doubtful := slices.DeleteFunc(slices.Clone(report.Replicas), func(r admin.Replica) bool { return r.Ready })
	switch {
	case len(report.Proxies) == 0:
		p.line(yellow, "Proxies: none connected")
	case upToDate < len(report.Proxies) || len(doubtful) > 0 || slices.ContainsFunc(report.Rollouts, missesProxies):
		p.line(yellow, "Proxies: %d of %d up to date", upToDate, len(report.Proxies))
	default:
		p.line(green, "Proxies: %d, all up to date", upToDate)
	}
	for _, proxy := range report.Proxies {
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
	for _, replica := range doubtful {
		if replica.Error != "" {
			p.line(yellow, "Replica %s did not answer, so its proxies are not listed: %s", replica.Address, replica.Error)
		} else {
			p.line(yellow, "Replica %s is not in sync with its source of objects, so what it serves may be stale", replica.Address)
		}
	}
}

// hostsText keeps to a line or two. The JSON has them all.
func hostsText(hosts []string) string {
	const most = 8
	if len(hosts) <= most {
		return strings.Join(hosts, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(hosts[:most], ", "), len(hosts)-most)
}
