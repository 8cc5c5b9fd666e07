package main

import (
	"fmt"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/guard"
)

// guard prints the verdict, and what a Rollout's guard and rescue are set to do.
func (p statusPrinter) guard(r admin.Rollout) {
	switch {
	case r.Verdict != nil:
		p.verdict(r.Verdict)
	case r.Guard != nil:
		p.row(unstyled, "Guard", "on, for the next update")
	}
	if r.Rescue == nil {
		return
	}
	text := "for " + strings.Join(r.Rescue.Methods, ", ")
	if r.Rescue.After > 0 {
		text += fmt.Sprintf(", and for a hang after %s", r.Rescue.After)
	}
	if r.Verdict != nil {
		text += fmt.Sprintf("; %d rescued at this split", r.Verdict.Rescued)
	}
	p.row(unstyled, "Rescue", "%s", text)
}

func (p statusPrinter) verdict(v *guard.Verdict) {
	style := unstyled
	switch v.Result {
	case guard.Pass:
		style = green
	case guard.Fail:
		style = red
	}
	p.row(style, "Guard", "%s: %s", v.Result, v.Evidence)
	if v.ReportsOnly != "" {
		p.row(unstyled, "", "it only reports: %s", v.ReportsOnly)
	}
	label := "Latency"
	for _, side := range []struct {
		name    string
		latency *guard.Latency
	}{{"canary", v.Canary.Latency}, {"stable", v.Stable.Latency}} {
		if l := side.latency; l != nil {
			p.row(unstyled, label, "%s  p50 %s, p95 %s, p99 %s",
				side.name, guard.Milliseconds(l.P50), guard.Milliseconds(l.P95), guard.Milliseconds(l.P99))
			label = ""
		}
	}
}
