package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// revision is a Revision with its pods.
type revision struct {
	traffic.Revision
	created time.Time
	// scalingDown says that Argo has set the time at which its pods go.
	scalingDown bool
	// containers are the template's: none is injected.
	containers []input.Container
	// account is the ServiceAccount of its ReplicaSet's template. It is empty while that is not seen.
	account string
	pods    []*input.Pod
	// ready pods take requests. terminating ones are still ready, and take requests only as a last resort.
	ready, terminating []*input.Pod
}

func (rev *revision) isArm() bool { return rev.Group != rev.Hash }

// findRevisions gives those that have pods or that the status names, newest first.
func (d *deriver) findRevisions() []*revision {
	m := d.findMembers()
	for _, group := range d.rollout.namedGroups() {
		if _, hasPods := m.pods[group]; !hasPods {
			m.pods[group] = nil
		}
	}
	var revisions []*revision
	for group, pods := range m.pods {
		revisions = append(revisions, d.newRevision(group, pods, m.sets[group]))
	}
	slices.SortFunc(revisions, newestFirst)
	return revisions
}

func newestFirst(a, b *revision) int {
	return cmp.Or(
		cmp.Compare(len(b.Number), len(a.Number)), // The numbers are text, and "10" is after "9".
		cmp.Compare(b.Number, a.Number),
		b.created.Compare(a.created),
		cmp.Compare(a.Group, b.Group),
	)
}

// revision is nil for a group that has none.
func (d *deriver) revision(group string) *revision {
	for _, rev := range d.revisions {
		if rev.Group == group {
			return rev
		}
	}
	return nil
}

// newRevision takes the group's ReplicaSet, which may be nil.
func (d *deriver) newRevision(group string, pods []*input.Pod, set *input.Workload) *revision {
	hash, _, _ := strings.Cut(group, "+")
	rev := &revision{
		Revision: traffic.Revision{Group: group, Hash: hash, Role: d.rollout.roleOf(group), Pods: len(pods)},
		pods:     pods,
	}
	for _, pod := range pods {
		switch {
		case !pod.Ready || pod.IP == "":
		case pod.Terminating:
			rev.terminating = append(rev.terminating, pod)
		default:
			rev.ready = append(rev.ready, pod)
		}
	}
	rev.Ready = len(rev.ready)

	if set != nil {
		rev.Number = set.Annotations[input.RevisionAnnotation]
		rev.created = set.Created
		rev.account = accountOrDefault(set.Template.ServiceAccount)
		rev.scalingDown = set.Annotations[input.ScaleDownAnnotation] != ""
	} else if len(pods) > 0 {
		rev.created = pods[0].Created
	}
	rev.containers = d.containersOf(rev, set)
	if len(rev.containers) > 0 {
		rev.ImageTag = imageTag(rev.containers[0].Image)
	}
	rev.Version = cmp.Or(d.versionLabel(d.labelsOf(rev, set)), rev.ImageTag)
	return rev
}

func (d *deriver) containersOf(rev *revision, set *input.Workload) []input.Container {
	switch {
	case set != nil && len(set.Template.Containers) > 0:
		return set.Template.Containers
	case len(rev.pods) > 0:
		return withoutInjected(rev.pods[0].Containers, d.template)
	case rev.Hash == d.rollout.Status.CurrentPodHash:
		return d.template.Containers
	}
	return nil
}

func (d *deriver) labelsOf(rev *revision, set *input.Workload) map[string]string {
	switch {
	case len(rev.pods) > 0:
		return rev.pods[0].Labels
	case set != nil:
		return set.Template.Labels
	case rev.Hash == d.rollout.Status.CurrentPodHash:
		return d.template.Labels
	}
	return nil
}

func (d *deriver) versionLabel(podLabels map[string]string) string {
	for _, label := range []string{"app.kubernetes.io/version", "version"} {
		if podLabels[label] != "" && !d.rollout.isRoleLabel(label) {
			return podLabels[label]
		}
	}
	return ""
}

// withoutInjected keeps those of a pod's containers that the template names, if there are any.
func withoutInjected(containers []input.Container, template input.Template) []input.Container {
	var own []input.Container
	for _, want := range template.Containers {
		if i := slices.IndexFunc(containers, func(c input.Container) bool { return c.Name == want.Name }); i >= 0 {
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
	if image == "" {
		return ""
	}
	name, digest, _ := strings.Cut(image, "@")
	// A colon before the last slash is that of a registry's port.
	lastPart := name[strings.LastIndex(name, "/")+1:]
	if _, tag, ok := strings.Cut(lastPart, ":"); ok {
		return tag
	}
	_, digits, _ := strings.Cut(digest, ":")
	return cmp.Or(digits[:min(12, len(digits))], "latest")
}
