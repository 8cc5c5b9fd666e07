package control

import (
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// turn takes what has arrived through the Planner and snapshot to the server, and then updates the view.
func (l *Loop) turn(in turnInput) {
	l.workMu.Lock()
	defer l.workMu.Unlock()
	reconfigured := in.settings != l.publisher.settings
	// These changes must take effect as one, so the turn waits for their bind run.
	together := in.together || reconfigured || in.synced != l.last.synced
	l.last = in.carriedOver()

	if reconfigured {
		l.publisher.settings = in.settings
		l.planner.SetHostOwners(in.settings.HostOwners())
		l.planner.SetTrustDomains(in.settings.TrustDomains())
		l.planner.SetPolicies(in.settings.Policies())
	}
	for ref, object := range in.objects {
		if object == nil {
			l.planner.Delete(ref)
		} else {
			l.planner.Put(object)
		}
	}
	update, since := l.flush(together, in.since)
	// What flush had to leave out, such as an edited route, comes out of a later turn.
	defer l.startBindRun()

	for _, change := range update.Changes {
		resources := l.publisher.publish(change)
		if !since.IsZero() && l.Ready() {
			l.offerForTiming(push{since: since, gateway: change.Gateway, resources: resources})
		}
	}
	if reconfigured {
		l.republishAll()
	}
	l.inbox.gateways.Store(new(l.planner.Gateways()))
	l.options.Server.SetReady(in.synced)
	if l.options.Turned != nil && l.bindRun == nil {
		l.options.Turned()
	}

	l.logTraffic(update)
	// The view comes last: whoever sees a State can count on the server having its resources.
	l.updateView(in, update)
}

// republishAll encodes every Plan again, as the settings are not part of a Plan.
func (l *Loop) republishAll() {
	for _, g := range l.planner.Gateways() {
		l.publisher.publish(traffic.Change{Gateway: g.Name, Put: l.planner.Plan(g.Name), Withheld: g.Withheld})
	}
}

func (l *Loop) updateView(in turnInput, update rollout.Update) {
	failed := l.publisher.failures
	problemsChanged := in.problemsChanged || update.ProblemsChanged ||
		slices.ContainsFunc(update.Changes, mayAddOrRemoveGateway)

	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	if problemsChanged || !maps.Equal(failed, l.view.failures) {
		l.view.failures = maps.Clone(failed)
		unused := in.settings.Unused(l.planner.Gateways())
		problems := slices.Concat(failed.problems(), in.settingsProblems, unused, in.sourceProblems, l.planner.Problems())
		l.view.setProblems(problems, l.options.Log)
	}
	l.view.update(update, in.synced, l.options.Log)
}

// mayAddOrRemoveGateway reports whether a change can alter which settings are unused. A new gateway puts listeners.
func mayAddOrRemoveGateway(change traffic.Change) bool {
	return change.Removed || len(change.Put.Listeners) > 0
}
