package rollout

import (
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// newState fills in all that does not depend on the lanes.
func (d *deriver) newState() *traffic.State {
	r := d.rollout
	s := &traffic.State{
		ID:              r.ID,
		UID:             r.UID,
		ResourceVersion: r.ResourceVersion,
		Strategy:        "canary",
		Phase:           r.Status.Phase,
		Message:         r.Status.Message,
		Step:            r.stepIndex(),
		Promoted:        r.isPromoted(),
		Aborted:         r.Status.Abort,
		StepsSkipped:    len(r.Steps()) > 0 && (d.isFirstDeploy() || r.Status.PromoteFull || r.rollsBackInWindow(d.view)),
		MinProxies:      d.binding.profile.Config.MinProxies,
		Next:            r.next(d.revisions),
		Managed:         d.managedRoutes(),
		Notes:           d.specNotes(),
		// JSON shows these as empty lists, not as null.
		Revisions: []traffic.Revision{},
		Served:    []traffic.Placement{},
	}
	if r.isBlueGreen() {
		s.Strategy = "blueGreen"
	}
	for _, step := range r.Steps() {
		s.Steps = append(s.Steps, step.String())
	}
	for _, rev := range d.revisions {
		s.Revisions = append(s.Revisions, rev.Revision)
	}
	s.Asked = d.askedSplit(d.readyPods)
	s.Split = d.splitInEffect(s.Asked, d.readyPods)
	for i := range s.Managed {
		s.Managed[i].Live = d.readyPods(r.Status.CurrentPodHash) > 0
	}
	s.Guard = d.guard(s)
	s.Rescue = d.binding.profile.Config.Rescue
	return s
}

func (d *deriver) readyPods(group string) int {
	if rev := d.revision(group); rev != nil {
		return rev.Ready
	}
	return 0
}

// specNotes says why the steps may not do what the user expects.
func (d *deriver) specNotes() []string {
	r := d.rollout
	var notes []string
	if message, invalid := r.invalidSpec(); invalid {
		notes = append(notes, "Argo refuses the spec (InvalidSpec) and does nothing until it is fixed: "+message)
	}
	if len(r.Steps()) == 0 {
		return notes
	}
	if d.isFirstDeploy() {
		notes = append(notes, "this is the first deploy: the steps are skipped until the first update")
	}
	if r.splitsByPods() {
		notes = append(notes,
			"there is no trafficRouting: traffic is split by ready pods, and steps do not wait for the proxies")
	} else if r.pluginName() == "" {
		notes = append(notes, "the plugin "+input.PluginName+" is not named: steps do not wait for the proxies")
	}
	return notes
}

func (d *deriver) isFirstDeploy() bool {
	r := d.rollout
	if len(d.revisions) > 1 {
		return false
	}
	if r.Status.StableRS == "" {
		return true
	}
	return r.isPromoted() && r.Annotations[input.RevisionAnnotation] == "1"
}
