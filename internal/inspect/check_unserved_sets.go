package inspect

import (
	"fmt"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// listenerSetSpec has the field of a ListenerSet that names its Gateway.
type listenerSetSpec struct {
	ParentRef gatewayReference `json:"parentRef"`
}

func parentOfSet(set *manifest.Entry) input.Ref {
	return specOf[listenerSetSpec](set).ParentRef.withDefaults(input.KindGateway, set.Namespace)
}

// unservedListenerSets finds the sets whose Gateway is missing. A Gateway that is there has a warning of its own.
func (c *checker) unservedListenerSets() []unserved {
	var found []unserved
	for _, e := range c.ofKind(input.KindListenerSet) {
		parent := parentOfSet(e)
		var cause, fix string
		switch {
		case parent.Kind != input.KindGateway:
			cause = fmt.Sprintf("its parent is a %s", parent.Kind)
			fix = "give it a Gateway as its parent"
		case c.objects[parent] == nil:
			cause = fmt.Sprintf("%s is not among the manifests", parent)
			fix = c.fixForMissing(parent)
		default:
			continue
		}
		cause += ", so this ListenerSet and its routes are not checked"
		found = append(found, unserved{warning: warningAt(e, GatewayNotServed, "spec.parentRef", cause, fix)})
	}
	return found
}

// gatewayOf gives a ListenerSet's Gateway, and any other parent of a route as it is.
func (c *checker) gatewayOf(parent input.Ref) input.Ref {
	if set := c.written[parent]; set != nil && parent.Kind == input.KindListenerSet {
		return parentOfSet(set)
	}
	return parent
}
