package gatewayapi

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// namespaceNameLabel is on every namespace, with its name.
const namespaceNameLabel = "kubernetes.io/metadata.name"

// readAllowedRoutes fills in l.kinds and l.namespaces. The fault that it returns refuses the listener.
func (r *reader) readAllowedRoutes(o *owner, l *listener) *fault {
	allowed := ptr.Deref(l.AllowedRoutes, gw.AllowedRoutes{})
	r.readAllowedKinds(o, l, allowed.Kinds)

	namespaces := ptr.Deref(allowed.Namespaces, gw.RouteNamespaces{})
	from := ptr.Deref(namespaces.From, gw.NamespacesFromSame)
	var f *fault
	l.namespaces, f = o.readNamespaces(l.field+".allowedRoutes.namespaces", from, namespaces.Selector)
	return f
}

// readNamespaces reads a choice of namespaces. With a fault, it selects none.
func (o *owner) readNamespaces(
	field string, from gw.FromNamespaces, written *metav1.LabelSelector,
) (labels.Selector, *fault) {
	switch from {
	case gw.NamespacesFromAll:
		return labels.Everything(), nil
	case gw.NamespacesFromSame:
		return labels.SelectorFromValidatedSet(labels.Set{namespaceNameLabel: o.Namespace}), nil
	case gw.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(written)
		if err != nil {
			return labels.Nothing(), newFault(field+".selector", err.Error(), "correct the selector")
		}
		o.needs = append(o.needs, input.Ref{Kind: input.KindNamespace})
		return selector, nil
	}
	return labels.Nothing(), newFault(field+".from", fmt.Sprintf("%q is not supported", from), "use Same, All or Selector")
}

func (r *reader) readAllowedKinds(o *owner, l *listener, kinds []gw.RouteGroupKind) {
	ofProtocol := kindsByProtocol[l.Protocol]
	if len(kinds) == 0 {
		l.kinds = ofProtocol
	}
	for i, written := range kinds {
		kind := input.Kind(written.Kind)
		if ptr.Deref(written.Group, gw.GroupName) == gw.GroupName && slices.Contains(ofProtocol, kind) {
			l.kinds = append(l.kinds, kind)
			continue
		}
		cause := fmt.Sprintf("a listener for %s takes no route of kind %q", l.Protocol, written.Kind)
		fix := fmt.Sprintf("use %s, or another protocol", ofProtocol[0])
		f := newFault(jsonfield.Index(l.field+".allowedRoutes.kinds", i), cause, fix)
		r.warn(GatewayFieldIgnored, o.Ref, f)
		l.unresolved = withReason(gw.ListenerReasonInvalidRouteKinds, f)
	}
}

// admits reports whether the listener takes routes of this one's kind and namespace.
func (r *reader) admits(l *listener, route input.Ref) bool {
	return r.selectsNamespace(l.namespaces, route.Namespace) && slices.Contains(l.kinds, route.Kind)
}

func (r *reader) selectsNamespace(selector labels.Selector, name string) bool {
	nameOnly := labels.Set{namespaceNameLabel: name}
	requirements, _ := selector.Requirements()
	// Most listeners go by name. Then the Namespace is not looked at, so that a change of its labels reruns no job.
	if !slices.ContainsFunc(requirements, testsOtherLabel) {
		return selector.Matches(nameOnly)
	}
	namespace := r.Document(input.Ref{Kind: input.KindNamespace, ID: input.ID{Name: name}})
	if namespace == nil {
		// A Namespace that cannot be seen is not known to lack a label.
		return !slices.ContainsFunc(requirements, passesWithoutLabel) && selector.Matches(nameOnly)
	}
	return selector.Matches(labels.Merge(namespace.Labels, nameOnly))
}

func testsOtherLabel(requirement labels.Requirement) bool {
	return requirement.Key() != namespaceNameLabel
}

func passesWithoutLabel(requirement labels.Requirement) bool {
	negative := requirement.Operator() == selection.NotIn || requirement.Operator() == selection.DoesNotExist
	return negative && testsOtherLabel(requirement)
}
