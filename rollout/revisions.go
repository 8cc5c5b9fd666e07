package rollout

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// revision is a Revision with its pods.
type revision struct {
	Revision
	created time.Time
	// current is true of the revision that the spec describes.
	current bool
	// doomed says that Argo has set the time at which its pods go.
	doomed bool
	// containers are the template's: none is injected.
	containers []Container
	pods       []*Pod
	// ready pods take requests. terminating ones still could.
	ready, terminating []*Pod
}

func (r *revision) isArm() bool { return r.Group != r.Hash }

func armGroup(hash, arm string) string {
	return hash + "+" + cmp.Or(arm, "experiment")
}

// revisionsOf finds the revisions that have pods or that the status names, newest first.
func revisionsOf(v view, r *Rollout, template Template) []*revision {
	pods, sets := membersOf(v, r, r.selector(template))
	for _, group := range namedGroups(r) {
		if _, ok := pods[group]; !ok {
			pods[group] = nil
		}
	}
	var out []*revision
	for group, members := range pods {
		out = append(out, newRevision(r, group, members, sets[group], template))
	}
	slices.SortFunc(out, func(a, b *revision) int {
		return cmp.Or(len(b.Number)-len(a.Number), cmp.Compare(b.Number, a.Number), b.created.Compare(a.created), cmp.Compare(a.Group, b.Group))
	})
	return out
}

// membersOf gives a Rollout's pods and ReplicaSets by group.
func membersOf(v view, r *Rollout, selector Selector) (map[string][]*Pod, map[string]*Workload) {
	pods, sets := map[string][]*Pod{}, map[string]*Workload{}
	seen := map[*Pod]bool{}
	add := func(pod *Pod, arm string) {
		group := pod.Labels[HashLabel]
		if arm != "" {
			group = armGroup(group, arm)
		}
		if !seen[pod] {
			seen[pod], pods[group] = true, append(pods[group], pod)
		}
	}
	addOwned := func(set, arm string) {
		for _, pod := range ofType[*Pod](v.under(ownedBy(Ref{KindReplicaSet, ID{r.Namespace, set}}))) {
			add(pod, arm)
		}
	}

	owned, loose := v.under(ownedBy(r.Ref)), v.labelled(selector.MatchLabels)
	ours := map[string]bool{r.Name: true}
	for _, set := range ofType[*Workload](owned) {
		hash := cmp.Or(set.hash(), strings.TrimPrefix(set.Name, r.Name+"-"))
		sets[hash], ours[set.Name] = set, true
		if set.Name != r.Name+"-"+hash {
			addOwned(set.Name, "")
		}
	}
	for _, pod := range ofType[*Pod](owned) {
		if !ours[pod.Owner.Name] {
			if set, ok := v.get(KindReplicaSet, pod.Owner.Name).(*Workload); ok && set.Owner.Name != "" {
				continue
			}
		}
		add(pod, "")
	}

	weighted := map[string]string{}
	if w := r.Status.Canary.Weights; w != nil {
		for _, arm := range w.Additional {
			weighted[cmp.Or(arm.ServiceName, "experiment")] = arm.PodTemplateHash
		}
	}
	for _, set := range ofType[*Workload](loose) {
		arm := r.armOf(set)
		if selector.matches(set.Template.Labels) && (weighted[arm] != "" || strings.HasPrefix(set.Owner.Name, r.Name+"-")) {
			sets[armGroup(set.hash(), arm)] = set
			addOwned(set.Name, arm)
		}
	}
	armOfHash := map[string]string{}
	for _, arm := range slices.Sorted(maps.Keys(weighted)) {
		addOwned(arm, arm)
		if hash := weighted[arm]; hash != r.Status.StableRS && hash != r.Status.CurrentPodHash {
			armOfHash[hash] = arm
		}
	}
	for _, pod := range ofType[*Pod](loose) {
		if selector.matches(pod.Labels) {
			add(pod, armOfHash[pod.Labels[HashLabel]])
		}
	}
	return pods, sets
}

// armOf names an experiment's ReplicaSet as the weights do: by its Service, which has the
// ReplicaSet's own name unless the step gives another.
func (r *Rollout) armOf(set *Workload) string {
	steps, i := r.Steps(), int(r.Status.CurrentStepIndex)
	if i >= 0 && i < len(steps) && steps[i].Experiment != nil {
		for _, t := range steps[i].Experiment.Templates {
			if set.Name == set.Owner.Name+"-"+t.Name && isDNSName(t.Service.Name) {
				return t.Service.Name
			}
		}
	}
	return set.Name
}

func newRevision(r *Rollout, group string, pods []*Pod, set *Workload, template Template) *revision {
	hash, _, _ := strings.Cut(group, "+")
	rev := &revision{Revision: Revision{Group: group, Hash: hash, Role: r.roleOf(group), Pods: len(pods)}, current: group == r.canaryHash()}
	for _, pod := range pods {
		switch {
		case !pod.Ready || pod.IP == "":
		case pod.Terminating:
			rev.terminating = append(rev.terminating, pod)
		default:
			rev.ready = append(rev.ready, pod)
		}
	}
	rev.pods = pods
	rev.Ready = len(rev.ready)

	var labels map[string]string
	if len(pods) > 0 {
		labels, rev.created, rev.containers = pods[0].Labels, pods[0].Created, withoutInjected(pods[0].Containers, template)
	} else if hash == r.Status.CurrentPodHash {
		labels, rev.containers = template.Labels, template.Containers
	}
	if set != nil {
		rev.Number, rev.created = set.Annotations[RevisionAnnotation], set.Created
		rev.doomed = set.Annotations[scaleDownDeadline] != ""
		if len(set.Template.Containers) > 0 {
			rev.containers = set.Template.Containers
		}
		if len(pods) == 0 {
			labels = set.Template.Labels
		}
	}
	if len(rev.containers) > 0 {
		rev.ImageTag = imageTag(rev.containers[0].Image)
	}
	rev.Version = rev.ImageTag
	for _, label := range []string{"version", "app.kubernetes.io/version"} {
		if labels[label] != "" && !r.ephemeral(label) {
			rev.Version = labels[label]
		}
	}
	return rev
}

// withoutInjected keeps those of a pod's containers that the template names, if there are any.
func withoutInjected(containers []Container, template Template) []Container {
	var own []Container
	for _, want := range template.Containers {
		if i := slices.IndexFunc(containers, func(c Container) bool { return c.Name == want.Name }); i >= 0 {
			own = append(own, containers[i])
		}
	}
	if own == nil {
		return containers
	}
	return own
}

// imageTag is the tag, else the start of the digest.
func imageTag(image string) string {
	name, digest, _ := strings.Cut(image, "@")
	if _, tag, ok := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":"); ok || image == "" {
		return tag
	}
	_, digest, _ = strings.Cut(digest, ":")
	return cmp.Or(digest[:min(12, len(digest))], "latest")
}
