package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	codeVerdictUnread input.Code = "VerdictUnread"
	// unreadAfter is many times the plugin's pause between two questions.
	unreadAfter = 10 * time.Second
)

// warnIfUnread adds a Problem to a Rollout whose guard relies on a plugin that is not asking this replica.
func (s *Server) warnIfUnread(r *Rollout) {
	needsPlugin := r.Guard != nil && r.Guard.Trial != nil && r.Guard.Trial.Plugin != ""
	if !needsPlugin || !s.options.HasPlugin || time.Since(*s.pluginAsked.Load()) < unreadAfter {
		return
	}
	r.Problems = append(slices.Clip(r.Problems), input.Problem{
		Code:     codeVerdictUnread,
		Severity: input.Warning,
		Object:   input.Ref{Kind: input.KindRollout, ID: r.ID},
		Cause: fmt.Sprintf("no plugin has asked for the guard's verdict in %s, so a bad canary may not be aborted",
			unreadAfter),
		Fix: "see that the Argo controller runs, that its plugin is of this release, and that it reaches every replica",
	})
}
