package rollout

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// members holds a Rollout's pods and ReplicaSets by group. A group is a hash, or HASH+ARM for an experiment's arm.
type members struct {
	pods map[string][]*input.Pod
	sets map[string]*input.Workload

	view     view
	rollout  argoRollout
	selector input.Selector
	seen     map[*input.Pod]bool
}

func armGroup(hash, arm string) string { return hash + "+" + armName(arm) }

// armName stands in for the name of an arm that has no Service.
func armName(service string) string { return cmp.Or(service, "experiment") }

func (d *deriver) findMembers() *members {
	m := &members{
		pods:     map[string][]*input.Pod{},
		sets:     map[string]*input.Workload{},
		view:     d.view,
		rollout:  d.rollout,
		selector: d.rollout.selector(d.template),
		seen:     map[*input.Pod]bool{},
	}
	m.addOwned()
	// The store keeps two things by label: experiments' ReplicaSets, and pods with no owner, as in files.
	labelled := d.view.labelled(m.selector.MatchLabels)
	weighted := d.rollout.weightedArms()
	m.addArms(labelled, weighted)
	m.addUnowned(labelled, weighted)
	return m
}

// add takes the name of the pod's arm, or "". A pod stays in the first group that it is added to.
func (m *members) add(pod *input.Pod, arm string) {
	if m.seen[pod] {
		return
	}
	m.seen[pod] = true
	group := pod.Labels[input.HashLabel]
	if arm != "" {
		group = armGroup(group, arm)
	}
	m.pods[group] = append(m.pods[group], pod)
}

// selects is false for an empty selector, which Argo refuses.
func (m *members) selects(podLabels map[string]string) bool {
	isEmpty := len(m.selector.MatchLabels) == 0 && len(m.selector.MatchExpressions) == 0
	return !isEmpty && catalog.Selects(m.selector, podLabels)
}

func (m *members) addPodsOf(replicaSet, arm string) {
	owner := input.Ref{Kind: input.KindReplicaSet, ID: input.ID{Namespace: m.rollout.Namespace, Name: replicaSet}}
	for _, pod := range ofType[*input.Pod](m.view.ownedBy(owner)) {
		m.add(pod, arm)
	}
}

// addOwned adds the Rollout's own ReplicaSets, and their pods.
func (m *members) addOwned() {
	r := m.rollout
	owned := m.view.ownedBy(r.Ref)
	ours := map[string]bool{r.Name: true}
	for _, set := range ofType[*input.Workload](owned) {
		hash := cmp.Or(hashOf(set), strings.TrimPrefix(set.Name, r.Name+"-"))
		m.sets[hash] = set
		ours[set.Name] = true
		// Only the pods of a ReplicaSet with the usual name are among the owned.
		if set.Name != r.Name+"-"+hash {
			m.addPodsOf(set.Name, "")
		}
	}
	for _, pod := range ofType[*input.Pod](owned) {
		if ours[pod.Owner.Name] || !m.hasOtherOwner(pod.Owner.Name) {
			m.add(pod, "")
		}
	}
}

// hasOtherOwner finds a ReplicaSet that only has a name like ours. One that is not seen yet counts as ours.
func (m *members) hasOtherOwner(replicaSet string) bool {
	set, seen := m.view.get(input.KindReplicaSet, replicaSet).(*input.Workload)
	return seen && set.Owner.Name != ""
}

// weightedArms gives the hash of each arm that has a weight in the status.
func (r argoRollout) weightedArms() map[string]string {
	hashes := map[string]string{}
	if w := r.Status.Canary.Weights; w != nil {
		for _, arm := range w.Additional {
			hashes[armName(arm.ServiceName)] = arm.PodTemplateHash
		}
	}
	return hashes
}

func (m *members) addArms(labelled []input.Object, weighted map[string]string) {
	for _, set := range ofType[*input.Workload](labelled) {
		arm := m.rollout.armOf(set)
		isOurs := weighted[arm] != "" || strings.HasPrefix(set.Owner.Name, m.rollout.Name+"-")
		if isOurs && m.selects(set.Template.Labels) {
			m.sets[armGroup(hashOf(set), arm)] = set
			m.addPodsOf(set.Name, arm)
		}
	}
	// An arm's ReplicaSet mostly has the arm's name, which finds its pods before the ReplicaSet is seen.
	for _, arm := range slices.Sorted(maps.Keys(weighted)) {
		m.addPodsOf(arm, arm)
	}
}

// addUnowned puts a pod with no owner in an arm only if its hash is neither stable's nor the canary's.
func (m *members) addUnowned(labelled []input.Object, weighted map[string]string) {
	status := &m.rollout.Status
	armOfHash := map[string]string{}
	for _, arm := range slices.Sorted(maps.Keys(weighted)) {
		if hash := weighted[arm]; hash != status.StableRS && hash != status.CurrentPodHash {
			armOfHash[hash] = arm
		}
	}
	for _, pod := range ofType[*input.Pod](labelled) {
		if m.selects(pod.Labels) {
			m.add(pod, armOfHash[pod.Labels[input.HashLabel]])
		}
	}
}

// armOf names an experiment's ReplicaSet as the weights do: by its Service, which has the
// ReplicaSet's own name unless the step gives another.
func (r argoRollout) armOf(set *input.Workload) string {
	steps := r.Steps()
	i := int(r.Status.CurrentStepIndex)
	if i < 0 || i >= len(steps) || steps[i].Experiment == nil {
		return set.Name
	}
	for _, t := range steps[i].Experiment.Templates {
		if set.Name == set.Owner.Name+"-"+t.Name && valid.IsDNSName(t.Service.Name) {
			return t.Service.Name
		}
	}
	return set.Name
}
