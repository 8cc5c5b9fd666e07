package plugin

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/gate"
)

// attempt is what one attempt to confirm a stage leaves to the next.
type attempt struct {
	// reasons held the stage.
	reasons []gate.Reason
	// lapsed are earlier reasons that ended only because --grace ran out.
	lapsed []gate.Reason
	// sentNotice says that the replicas have a Notice, which the next attempt must renew or clear.
	sentNotice bool
}

// confirm waits for the proxies to have the Rollout's saved state, and returns the gate's reasons to hold it.
// It updates last.
func (p *Plugin) confirm(r *argoRollout, last *attempt, noCanary bool, deadline deadlineFunc) []gate.Reason {
	q := p.question(r)
	q.Pods = !noCanary
	// A full wait was in vain, and more would only tie up Argo's workers.
	if len(last.reasons) > 0 {
		q.Timeout /= 10
	}
	result := p.replicas.askUntilSettled(q, deadline)

	for _, warning := range result.verdict.Warnings {
		p.warn(r, string(warning.Code), warning.String())
	}
	reasons := slices.DeleteFunc(result.verdict.Reasons, func(reason gate.Reason) bool {
		return reason.Type.ArgoWaits()
	})
	lapsed := result.facts.Fleet.Lapsed(slices.Concat(last.lapsed, last.reasons))
	givenUp := slices.Concat(lapsed, result.overdue)
	if len(reasons) == 0 && len(givenUp) > 0 {
		p.warn(r, holdExpired, fmt.Sprintf("%s goes on unconfirmed after --grace: %s", r.stage(), gate.Causes(givenUp)))
	}

	var notice gate.Notice
	if len(reasons) > 0 {
		notice = result.facts.Notice
	}
	hasNotice := len(notice.Doubts) > 0 || !notice.Deadline.IsZero()
	if hasNotice || last.sentNotice {
		notice.What = r.stage().String()
		p.replicas.sendNotice(r.id(), notice)
	}
	*last = attempt{reasons: reasons, lapsed: lapsed, sentNotice: hasNotice}
	return reasons
}

// deadlineFunc says when --max-hold runs out. It is called after each round of answers, as
// the first hold of a stage counts from then.
type deadlineFunc func() time.Time

// noDeadline is for a hold that may last for ever.
func noDeadline() time.Time { return time.Time{} }

func (p *Plugin) question(r *argoRollout) admin.Question {
	return admin.Question{
		ID:              r.id(),
		UID:             r.ObjectMeta.UID,
		ResourceVersion: r.ObjectMeta.ResourceVersion,
		Timeout:         p.wait,
	}
}

// warnHeld writes an Event for each reason, as one for all could be cut short.
func (p *Plugin) warnHeld(r *argoRollout, reasons []gate.Reason) {
	for _, reason := range reasons {
		p.warn(r, stepHeld, r.stage().String()+" is held: "+reason.Text)
	}
}

// confirmAbort warns if some proxy may not have an abort, whoever made it. An abort is never held.
func (p *Plugin) confirmAbort(r *argoRollout) {
	const format = "The abort of revision %s has not reached every proxy: %s. Those without it keep sending " +
		"to the canary, whose pods Argo removes after abortScaleDownDelaySeconds; %s"
	result := p.replicas.askUntilSettled(p.question(r), noDeadline)
	for _, reason := range result.verdict.Reasons {
		if reason.Type.Undelivered() {
			p.warn(r, abortUnconfirmed, fmt.Sprintf(format, r.Status.CurrentPodHash, reason.Cause, reason.WayOut))
		}
	}
}
