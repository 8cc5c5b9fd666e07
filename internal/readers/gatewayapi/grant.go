package gatewayapi

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// referencedID is the object that a reference names. With no namespace, it is in that of the object which has it.
func referencedID(from input.Ref, namespace *gw.Namespace, name gw.ObjectName) input.ID {
	return input.ID{Namespace: string(ptr.Deref(namespace, gw.Namespace(from.Namespace))), Name: string(name)}
}

// readGrant is the stage that indexes a ReferenceGrant. It ignores one with any fault, as the field that was
// not understood may have narrowed the grant.
func (r *reader) readGrant(doc *input.Document) {
	spec, faults := decodeSpec[gw.ReferenceGrantSpec](doc)
	if len(faults) == 0 {
		r.grantsByNamespace.Add(doc.Namespace, spec)
	} else if r.servesAny() || r.Mesh.Exists() {
		r.warn(ReferenceGrantIgnored, doc.Ref, faults[0])
	}
}

// checkGrant checks a reference from a Gateway API object to one of the core group.
func (r *reader) checkGrant(from input.Ref, field string, to input.Ref) *fault {
	if from.Namespace == to.Namespace {
		return nil
	}
	for _, grant := range r.grantsByNamespace.Get(to.Namespace) {
		if permits(grant, from, to) {
			return nil
		}
	}
	cause := fmt.Sprintf("no ReferenceGrant lets a %s in namespace %s use %s", from.Kind, from.Namespace, to)
	return withReason(reasonNotPermitted, newFault(field, cause, "add one in namespace "+to.Namespace))
}

func permits(grant gw.ReferenceGrantSpec, from, to input.Ref) bool {
	source := gw.ReferenceGrantFrom{Group: gw.GroupName, Kind: gw.Kind(from.Kind), Namespace: gw.Namespace(from.Namespace)}
	name := gw.ObjectName(to.Name)
	isTarget := func(t gw.ReferenceGrantTo) bool {
		// An entry with no name stands for all objects of its kind.
		return t.Group == "" && t.Kind == gw.Kind(to.Kind) && ptr.Deref(t.Name, name) == name
	}
	return slices.Contains(grant.From, source) && slices.ContainsFunc(grant.To, isTarget)
}
