package gatewayapi

import (
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// notPermitted is the reason that both listeners and routes give.
const notPermitted = string(gw.RouteReasonRefNotPermitted)

// target is the object that a reference in another names.
func target(from rollout.Ref, namespace *gw.Namespace, name gw.ObjectName) rollout.ID {
	return rollout.ID{Namespace: string(or(namespace, gw.Namespace(from.Namespace))), Name: string(name)}
}

func (r *reader) readGrant(doc *rollout.Document) {
	grant := decodeSpec[gw.ReferenceGrantSpec](doc)
	if len(grant.faults) == 0 {
		r.grants.Add(doc.Namespace, grant.value)
	} else if r.servesAny() {
		// The field that was not understood may have narrowed the grant.
		r.report(ReferenceGrantIgnored, rollout.Warning, doc.Ref, grant.faults[0])
	}
}

// permit checks a reference from a Gateway API object to one of the core group.
func (r *reader) permit(from rollout.Ref, field string, to rollout.Ref) *fault {
	source := gw.ReferenceGrantFrom{Group: gw.GroupName, Kind: gw.Kind(from.Kind), Namespace: gw.Namespace(from.Namespace)}
	name := gw.ObjectName(to.Name)
	grants := func(grant gw.ReferenceGrantSpec) bool {
		return slices.Contains(grant.From, source) && slices.ContainsFunc(grant.To, func(t gw.ReferenceGrantTo) bool {
			return t.Group == "" && t.Kind == gw.Kind(to.Kind) && or(t.Name, name) == name
		})
	}
	if from.Namespace == to.Namespace || slices.ContainsFunc(r.grants.Get(to.Namespace), grants) {
		return nil
	}
	return because(notPermitted, faultf(field, "add one in namespace "+to.Namespace,
		"no ReferenceGrant lets a %s in namespace %s use %s", from.Kind, from.Namespace, to))
}

// reportRef reports a bad reference under code, unless all that it lacks is a grant.
func (r *reader) reportRef(code rollout.Code, object rollout.Ref, f *fault) {
	if f.reason == notPermitted {
		code = RefNotPermitted
	}
	r.report(code, rollout.Error, object, f)
}
