package gatewayapi

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gw "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/features"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// status is our part of one object's status.
type status struct {
	doc  *rollout.Document
	want wanted
}

type wanted interface {
	// over lays it over the stored status. It returns nil if that changes nothing.
	over(stored []byte, generation int64) (json.RawMessage, error)
}

type (
	gatewayClassStatus gw.GatewayClassStatus
	gatewayStatus      gw.GatewayStatus
	routeStatus        []gw.RouteParentStatus
)

// supportedFeatures is published on our classes, where the conformance suite reads which tests to run.
var supportedFeatures = []features.FeatureName{
	features.SupportGateway, features.SupportGatewayAddressEmpty, features.SupportGatewayHTTPListenerIsolation,
	features.SupportGatewayPort8080, features.SupportReferenceGrant,
	features.SupportGRPCRoute, features.SupportGRPCRouteNamedRouteRule,
	features.SupportHTTPRoute, features.SupportHTTPRouteNamedRouteRule,
	features.SupportHTTPRouteParentRefPort, features.SupportHTTPRouteDestinationPortMatching,
	features.SupportHTTPRouteMethodMatching, features.SupportHTTPRouteQueryParamMatching,
	features.SupportHTTPRouteBackendRequestHeaderModification, features.SupportHTTPRouteResponseHeaderModification,
	features.SupportHTTPRoutePortRedirect, features.SupportHTTPRouteSchemeRedirect, features.SupportHTTPRoutePathRedirect,
	features.SupportHTTPRoute303RedirectStatusCode, features.SupportHTTPRoute307RedirectStatusCode, features.SupportHTTPRoute308RedirectStatusCode,
	features.SupportHTTPRouteHostRewrite, features.SupportHTTPRoutePathRewrite, features.SupportHTTPRouteCORS,
	features.SupportHTTPRouteRequestMirror, features.SupportHTTPRouteRequestMultipleMirrors, features.SupportHTTPRouteRequestPercentageMirror,
	features.SupportHTTPRouteRequestTimeout, features.SupportHTTPRouteBackendTimeout,
	features.SupportHTTPRouteRetry, features.SupportHTTPRouteRetryBackendTimeout, features.SupportHTTPRouteRetryConnectionError,
	features.SupportHTTPRouteBackendProtocolH2C, features.SupportHTTPRouteBackendProtocolWebSocket,
}

// The types of condition, which Gateways, listeners and routes spell alike.
const (
	accepted     = "Accepted"
	programmed   = "Programmed"
	resolvedRefs = "ResolvedRefs"
	// These are there only while they are true.
	conflicted       = "Conflicted"
	overlapping      = "OverlappingTLSConfig"
	partiallyInvalid = "PartiallyInvalid"
)

// condition is true unless there is a fault.
func condition(kind string, f *fault) metav1.Condition {
	if f == nil {
		return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind}
	}
	message := strings.TrimSuffix(strings.TrimPrefix(f.field+": "+f.cause+"; "+f.fix, ": "), "; ")
	return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: f.reason, Message: message}
}

// raise adds a condition that is true because of a fault, if there is one.
func raise(conditions []metav1.Condition, kind string, f *fault) []metav1.Condition {
	if f == nil {
		return conditions
	}
	c := condition(kind, f)
	c.Status = metav1.ConditionTrue
	return append(conditions, c)
}

func classStatus(refused *fault) gatewayClassStatus {
	s := gatewayClassStatus{Conditions: []metav1.Condition{condition(accepted, refused)}}
	for _, name := range slices.Sorted(slices.Values(supportedFeatures)) {
		s.SupportedFeatures = append(s.SupportedFeatures, gw.SupportedFeature{Name: gw.FeatureName(name)})
	}
	return s
}

func (r *reader) gatewayStatus(g *gateway) (s gatewayStatus) {
	const maxAddresses = 16 // the CRD's limit
	addresses := r.addresses(g)
	for _, address := range addresses[:min(len(addresses), maxAddresses)] {
		kind := gw.IPAddressType
		if _, err := netip.ParseAddr(address); err != nil {
			kind = gw.HostnameAddressType
		}
		s.Addresses = append(s.Addresses, gw.GatewayStatusAddress{Type: &kind, Value: address})
	}
	var invalid, withheld *fault
	// A Gateway that is valid may still be withheld, and is then not programmed.
	if g.refused == nil && r.Withheld(g.ID.String()) {
		withheld = because(gw.GatewayReasonPending, &fault{cause: "its proxies are sent no routes", fix: "`rollout-xds status` has the Problem"})
	}
	for _, l := range g.listeners {
		s.Listeners = append(s.Listeners, r.listenerStatus(g, l, withheld))
		if !l.served() && invalid == nil {
			invalid = because(gw.GatewayReasonListenersNotValid, cmp.Or(l.refused, l.unresolved))
		}
	}
	if g.refused == nil && invalid != nil && slices.ContainsFunc(g.listeners, func(l *listener) bool { return l.refused == nil }) {
		s.Conditions = raise(nil, accepted, invalid)
	} else {
		s.Conditions = []metav1.Condition{condition(accepted, cmp.Or(g.refused, invalid))}
	}

	var down *fault
	switch unassigned := r.unassigned(g); {
	case g.refused != nil || invalid != nil && !slices.ContainsFunc(g.listeners, (*listener).served):
		down = because(gw.GatewayReasonInvalid, cmp.Or(g.refused, invalid))
	case withheld != nil:
		down = withheld
	case unassigned != nil:
		down = because(gw.GatewayReasonAddressNotAssigned, unassigned)
	case len(addresses) == 0:
		down = because(gw.GatewayReasonAddressNotAssigned, faultf("", "put that label on the Service in front of the proxies",
			"no Service with an address in namespace %s is labelled %s=%s", g.Namespace, gw.GatewayNameLabelKey, g.Name))
	}
	s.Conditions = append(s.Conditions, condition(programmed, down))
	return s
}

func (r *reader) listenerStatus(g *gateway, l *listener, withheld *fault) gw.ListenerStatus {
	down := withheld
	if g.refused != nil || !l.served() {
		down = because(gw.ListenerReasonInvalid, cmp.Or(g.refused, l.refused, l.unresolved))
	}
	conditions := []metav1.Condition{condition(accepted, l.refused), condition(programmed, down), condition(resolvedRefs, l.unresolved)}
	s := gw.ListenerStatus{
		Name: l.Name, AttachedRoutes: int32(r.attachedTo.Len(l.key)), SupportedKinds: []gw.RouteGroupKind{},
		Conditions: raise(raise(conditions, conflicted, l.conflict), overlapping, l.overlap),
	}
	for _, kind := range l.kinds {
		s.SupportedKinds = append(s.SupportedKinds, gw.RouteGroupKind{Group: new(gw.Group(gw.GroupName)), Kind: gw.Kind(kind)})
	}
	return s
}

func parentStatus(route *resolved, ref gw.ParentReference, detached *fault) gw.RouteParentStatus {
	if route.refusedRules == len(route.rules) {
		detached = cmp.Or(detached, route.refused)
	}
	conditions := []metav1.Condition{condition(accepted, detached), condition(resolvedRefs, route.unresolved)}
	if detached == nil && route.refused != nil {
		dropped := *route.refused
		dropped.field = "Dropped Rule: " + dropped.field // The spec fixes these words.
		conditions = raise(conditions, partiallyInvalid, &dropped)
	}
	return gw.RouteParentStatus{ParentRef: ref, ControllerName: ControllerName, Conditions: conditions}
}

func (want gatewayClassStatus) over(stored []byte, generation int64) (json.RawMessage, error) {
	return edit(stored, func(s *gw.GatewayClassStatus) {
		s.Conditions, s.SupportedFeatures = mergeConditions(s.Conditions, want.Conditions, generation), want.SupportedFeatures
	})
}

func (want gatewayStatus) over(stored []byte, generation int64) (json.RawMessage, error) {
	return edit(stored, func(s *gw.GatewayStatus) {
		listeners := slices.Clone(want.Listeners)
		for i, l := range listeners {
			var old []metav1.Condition
			if j := slices.IndexFunc(s.Listeners, func(o gw.ListenerStatus) bool { return o.Name == l.Name }); j >= 0 {
				old = s.Listeners[j].Conditions
			}
			listeners[i].Conditions = mergeConditions(old, l.Conditions, generation)
		}
		s.Addresses, s.Listeners = want.Addresses, listeners
		s.Conditions = mergeConditions(s.Conditions, want.Conditions, generation)
	})
}

// over leaves other controllers' entries as they are, and all entries in their order, so that no two writers fight.
func (want routeStatus) over(stored []byte, generation int64) (json.RawMessage, error) {
	return edit(stored, func(s *gw.RouteStatus) {
		same := func(a gw.RouteParentStatus) func(gw.RouteParentStatus) bool {
			return func(b gw.RouteParentStatus) bool {
				return a.ControllerName == b.ControllerName && reflect.DeepEqual(a.ParentRef, b.ParentRef)
			}
		}
		s.Parents = slices.DeleteFunc(s.Parents, func(p gw.RouteParentStatus) bool {
			return p.ControllerName == ControllerName && !slices.ContainsFunc(want, same(p))
		})
		for _, p := range want {
			i := slices.IndexFunc(s.Parents, same(p))
			if i < 0 {
				i, s.Parents = len(s.Parents), append(s.Parents, gw.RouteParentStatus{ParentRef: p.ParentRef, ControllerName: ControllerName})
			}
			s.Parents[i].Conditions = mergeConditions(s.Parents[i].Conditions, p.Conditions, generation)
		}
	})
}

// edit returns a status as change leaves it, or nil if it is the same.
func edit[S any](stored []byte, change func(*S)) (json.RawMessage, error) {
	var before, after S
	if len(stored) > 0 {
		if err := cmp.Or(json.Unmarshal(stored, &before), json.Unmarshal(stored, &after)); err != nil {
			return nil, err
		}
	}
	if change(&after); equality.Semantic.DeepEqual(before, after) {
		return nil, nil
	}
	return json.Marshal(after)
}

// mergeConditions keeps the time of each last transition, and the conditions that others have added.
func mergeConditions(stored, want []metav1.Condition, generation int64) []metav1.Condition {
	for _, kind := range []string{conflicted, overlapping, partiallyInvalid} {
		if meta.FindStatusCondition(want, kind) == nil {
			meta.RemoveStatusCondition(&stored, kind)
		}
	}
	for _, c := range want {
		c.ObservedGeneration = generation
		meta.SetStatusCondition(&stored, c)
	}
	return stored
}
