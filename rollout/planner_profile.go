package rollout

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/rollout-xds/rollout-xds/internal/argo"
	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// profileSource takes from a Rollout the fields that bind may know. It is nil for a nil Rollout.
func profileSource(v view, object *input.Rollout) *catalog.ProfileSource {
	if object == nil {
		return nil
	}
	r := argoRollout{object}
	template := r.template(v)
	source := &catalog.ProfileSource{
		Ref:            r.Ref,
		Created:        r.Created,
		MatchLabels:    r.selector(template).MatchLabels,
		PodLabels:      template.Labels,
		PodAnnotations: template.Annotations,
		Ports:          catalog.PortsOf(template.Containers),
		RoleLabels:     r.roleLabelNames(),
		BlueGreen:      r.isBlueGreen(),
		Services:       r.namedServices(),
		Routing:        r.Routing(),
		Arms:           r.arms(),
		PolicyFields:   config.PolicyFields(&r.Meta),
	}
	if text, ok := r.Annotations[input.ConfigAnnotation]; ok {
		source.Annotation = &text
	}
	return source
}

func (r argoRollout) roleLabelNames() []string {
	stable, canary := argo.RoleLabels(r.Rollout)
	names := slices.Collect(maps.Keys(stable))
	return sortedSet(slices.AppendSeq(names, maps.Keys(canary)))
}

// namedServices takes a Service that is named twice for the stable one.
func (r argoRollout) namedServices() map[string]catalog.Side {
	sides := map[string]catalog.Side{}
	for _, named := range slices.Backward(catalog.NamedServices(r.Rollout)) {
		sides[named.ID.Name] = named.Side
	}
	return sides
}

func (r argoRollout) arms() []catalog.Arm {
	var arms []catalog.Arm
	for _, step := range r.Steps() {
		if step.Experiment == nil {
			continue
		}
		for _, t := range step.Experiment.Templates {
			arms = append(arms, catalog.Arm{Template: t.Name, Service: t.Service.Name})
		}
	}
	return arms
}

// template is the Rollout's pod template. With a workloadRef it is the Deployment's where that is
// known, else the current ReplicaSet's, else just the labels that the selector asks for.
func (r argoRollout) template(v view) input.Template {
	ref := r.Spec.WorkloadRef
	if ref == nil {
		return r.Spec.Template
	}
	if w, ok := v.get(ref.Kind, ref.Name).(*input.Workload); ok {
		return w.Template
	}
	template := r.currentSetTemplate(v)
	podLabels := map[string]string{}
	for label, value := range template.Labels {
		if label != input.HashLabel && !r.isRoleLabel(label) {
			podLabels[label] = value
		}
	}
	maps.Copy(podLabels, r.selector(input.Template{}).MatchLabels)
	template.Labels = podLabels
	return template
}

// currentSetTemplate falls back on the newest ReplicaSet's.
func (r argoRollout) currentSetTemplate(v view) input.Template {
	sets := ofType[*input.Workload](v.ownedBy(r.Ref))
	if len(sets) == 0 {
		return input.Template{}
	}
	if current := setWithHash(sets, r.Status.CurrentPodHash); current != nil {
		return current.Template
	}
	return slices.MaxFunc(sets, func(a, b *input.Workload) int { return a.Created.Compare(b.Created) }).Template
}

// selectorOperators gives the spec's name for each operator of a selector in text form, but for equality.
var selectorOperators = map[selection.Operator]string{
	selection.In:           "In",
	selection.NotIn:        "NotIn",
	selection.NotEquals:    "NotIn",
	selection.Exists:       "Exists",
	selection.DoesNotExist: "DoesNotExist",
}

// selector picks the pods of every revision. With a workloadRef, the spec may have none, and the status has it as text.
func (r argoRollout) selector(template input.Template) input.Selector {
	if r.Spec.Selector != nil {
		return *r.Spec.Selector
	}
	requirements, err := labels.ParseToRequirements(r.Status.Selector)
	if err != nil || len(requirements) == 0 {
		return input.Selector{MatchLabels: template.Labels}
	}
	s := input.Selector{MatchLabels: map[string]string{}}
	for _, q := range requirements {
		if operator, ok := selectorOperators[q.Operator()]; ok {
			expression := input.Requirement{Key: q.Key(), Operator: operator, Values: q.ValuesUnsorted()}
			s.MatchExpressions = append(s.MatchExpressions, expression)
		} else if q.Key() != input.HashLabel {
			s.MatchLabels[q.Key()] = q.ValuesUnsorted()[0]
		}
	}
	return s
}
