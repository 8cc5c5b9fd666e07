package plugin

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/gate"
)

// attempts is what one attempt to confirm a stage leaves to the next.
type attempts struct {
	// reasons held it, and lapsed are earlier ones that only ran out.
	reasons, lapsed []gate.Reason
	// told says that the replicas have a Notice.
	told bool
}

func (p *Plugin) question(r *argoRollout) admin.Question {
	return admin.Question{ID: r.id(), UID: r.ObjectMeta.UID, ResourceVersion: r.ObjectMeta.ResourceVersion, Timeout: p.wait}
}

// confirm waits for the proxies to have the Rollout's saved state.
func (p *Plugin) confirm(r *argoRollout, last *attempts, noCanary bool) finding {
	q := p.question(r)
	q.Pods = !noCanary
	// A full wait was in vain, and more would only tie up Argo's workers.
	if len(last.reasons) > 0 {
		q.Timeout /= 10
	}
	return p.replicas.confirm(q)
}

// judge returns the gate's reasons to hold, and says all else that there is to say.
func (p *Plugin) judge(r *argoRollout, last *attempts, found finding) []gate.Reason {
	verdict := gate.Judge(found.Facts)
	for _, warning := range verdict.Warnings {
		p.warn(r, string(warning.Code), warning.String())
	}
	reasons := slices.DeleteFunc(verdict.Reasons, func(reason gate.Reason) bool { return reason.Type.ArgoWaits() })
	lapsed := found.Fleet.Lapsed(slices.Concat(last.lapsed, last.reasons))
	if unheard := slices.Concat(lapsed, found.overdue); len(reasons) == 0 && len(unheard) > 0 {
		p.warn(r, holdExpired, fmt.Sprintf("%s goes on unconfirmed after --grace: %s", r.where(), gate.Causes(unheard)))
	}

	notice := found.Notice
	if len(reasons) == 0 {
		notice = gate.Notice{}
	}
	news := len(notice.Doubts) > 0 || !notice.Deadline.IsZero()
	if news || last.told {
		notice.What = r.where().String()
		p.replicas.tell(r.id(), notice)
	}
	*last = attempts{reasons: reasons, lapsed: lapsed, told: news}
	return reasons
}

// held writes an Event for each reason, as one for all could be cut short.
func (p *Plugin) held(r *argoRollout, reasons []gate.Reason) {
	for _, reason := range reasons {
		p.warn(r, stepHeld, r.where().String()+" is held: "+reason.Text)
	}
}
