package rollout

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// template is the Rollout's pod template. With a workloadRef it is the Deployment's where that is
// known, else the latest ReplicaSet's, else just the labels that the selector asks for.
func (r *Rollout) template(v view) Template {
	ref := r.Spec.WorkloadRef
	if ref == nil {
		return r.Spec.Template
	}
	if w, ok := v.get(ref.Kind, ref.Name).(*Workload); ok {
		return w.Template
	}
	var t Template
	if sets := ofType[*Workload](v.under(ownedBy(r.Ref))); len(sets) > 0 {
		i := slices.IndexFunc(sets, func(w *Workload) bool { return w.hash() == r.Status.CurrentPodHash })
		if i >= 0 {
			t = sets[i].Template
		} else {
			t = slices.MaxFunc(sets, func(a, b *Workload) int { return a.Created.Compare(b.Created) }).Template
		}
	}
	own := map[string]string{}
	for label, value := range t.Labels {
		if label != HashLabel && !r.ephemeral(label) {
			own[label] = value
		}
	}
	maps.Copy(own, r.selector(Template{}).MatchLabels)
	t.Labels = own
	return t
}

// selector picks the pods of every revision.
func (r *Rollout) selector(t Template) Selector {
	if r.Spec.Selector != nil {
		return *r.Spec.Selector
	}
	requirements, err := labels.ParseToRequirements(r.Status.Selector)
	if err != nil || len(requirements) == 0 {
		return Selector{MatchLabels: t.Labels}
	}
	operators := map[string]string{"in": "In", "notin": "NotIn", "!=": "NotIn", "exists": "Exists", "!": "DoesNotExist"}
	s := Selector{MatchLabels: map[string]string{}}
	for _, q := range requirements {
		if op, ok := operators[string(q.Operator())]; ok {
			s.MatchExpressions = append(s.MatchExpressions, Requirement{q.Key(), op, q.ValuesUnsorted()})
		} else if q.Key() != HashLabel {
			s.MatchLabels[q.Key()] = q.ValuesUnsorted()[0]
		}
	}
	return s
}

// matches is false for an empty selector, which Argo refuses.
func (s Selector) matches(have map[string]string) bool {
	return len(s.MatchLabels)+len(s.MatchExpressions) > 0 && s.admits(have)
}

func (s Selector) admits(have map[string]string) bool {
	for _, q := range s.MatchExpressions {
		value, ok := have[q.Key]
		if q.Operator == "In" || q.Operator == "NotIn" {
			ok = ok && slices.Contains(q.Values, value)
		}
		if ok != (q.Operator == "In" || q.Operator == "Exists") {
			return false
		}
	}
	return fits(s.MatchLabels, have)
}

// fits reports whether have holds every wanted label but the hash.
func fits(want, have map[string]string) bool {
	for label, value := range want {
		if got, ok := have[label]; label != HashLabel && (!ok || got != value) {
			return false
		}
	}
	return true
}

func (w *Workload) hash() string {
	if hash := w.Labels[HashLabel]; hash != "" {
		return hash
	}
	return w.Template.Labels[HashLabel]
}
