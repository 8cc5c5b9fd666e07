package istio

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	security "istio.io/api/security/v1beta1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// policy is the part of an AuthorizationPolicy or RequestAuthentication that says where it applies.
type policy struct {
	namespace string
	// unreadable marks the nameless policy that a source puts in place of those that it may not read.
	unreadable bool
	Selector   struct{ MatchLabels map[string]string }
	TargetRef  *target
	// TargetRefs name Gateway API objects, and replace the selector.
	TargetRefs []target
}

type target struct{ Kind, Name string }

// refusesNothing reports whether Istio lets every request pass a policy. Decoding is strict, so that
// a misspelt field, or one from a newer Istio, fails closed.
func refusesNothing(kind rollout.Kind, spec json.RawMessage) bool {
	if kind == rollout.KindRequestAuthentication {
		var authentication security.RequestAuthentication
		return protojson.Unmarshal(spec, &authentication) == nil && len(authentication.GetJwtRules()) == 0
	}
	var authorization security.AuthorizationPolicy
	if protojson.Unmarshal(spec, &authorization) != nil {
		return false
	}
	switch authorization.GetAction() {
	case security.AuthorizationPolicy_AUDIT:
		// "AUDIT policies do not affect whether requests are allowed or denied to the workload."
		return true
	case security.AuthorizationPolicy_ALLOW:
		// "An empty rule is always matched."
		return slices.ContainsFunc(authorization.GetRules(), func(rule *security.Rule) bool { return proto.Size(rule) == 0 })
	case security.AuthorizationPolicy_DENY:
		// "If not set, the match will never occur."
		return len(authorization.GetRules()) == 0
	default:
		return false
	}
}

// withhold reports the policies that may refuse a gateway's requests, and keeps its config back unless the operator has accepted them.
func withhold(gateway *rollout.Gateway, objects *rollout.Objects, accepted bool, applies func(policy) bool) (out []rollout.Problem) {
	for _, kind := range []rollout.Kind{rollout.KindAuthorizationPolicy, rollout.KindRequestAuthentication} {
		docs := objects.Documents[kind]
		for _, id := range slices.SortedFunc(maps.Keys(docs), rollout.ID.Compare) {
			p := policy{namespace: id.Namespace}
			if json.Unmarshal(docs[id].Spec, &p) != nil {
				p = policy{namespace: id.Namespace} // Unreadable, so it may apply to the whole namespace.
			}
			if p.TargetRef != nil {
				p.TargetRefs = append(p.TargetRefs, *p.TargetRef)
			}
			p.unreadable = id == rollout.ID{}
			if !applies(p) || !p.unreadable && refusesNothing(kind, docs[id].Spec) {
				continue
			}
			problem := rollout.Problem{
				Code: IstioPolicyNotEnforced, Severity: rollout.Warning, Object: docs[id].Ref, Field: "spec",
				Cause: "it applies to gateway " + gateway.Name + ", which does not enforce it",
			}
			if p.unreadable {
				problem.Field, problem.Cause = "", fmt.Sprintf("objects of kind %s may not be read, and one may apply to gateway %s, which would not enforce it", kind, gateway.Name)
			}
			if !accepted {
				gateway.Withheld = true
				problem.Severity = rollout.Error
				problem.Cause += ", so that gateway's proxies are sent no routes"
				problem.Fix = "enforce it elsewhere, then pass --istio-ignore-policies"
				if p.unreadable {
					problem.Fix = "grant list and watch on that kind, or pass --istio-ignore-policies"
				}
			}
			out = append(out, problem)
		}
	}
	return out
}

// targetOf errs towards true: w has only some of the labels of the pods that it stands for, so one
// that fits is enough, unless another contradicts it.
func (w Workload) targetOf(p policy) bool {
	if len(p.TargetRefs) > 0 || p.namespace != w.Namespace && p.namespace != rootNamespace {
		return p.unreadable
	}
	fits := len(p.Selector.MatchLabels) == 0
	for key, want := range p.Selector.MatchLabels {
		have, known := w.Labels[key]
		if known && have != want {
			return false
		}
		fits = fits || known || key == "app" && w.chartGivesApp(want)
	}
	return fits
}

// chartGivesApp reports whether w's pods are likely to have the label app with this value. Istio's charts
// pair istio=NAME with app=istio-NAME or app=NAME.
func (w Workload) chartGivesApp(value string) bool {
	name := w.Labels["istio"]
	return name != "" && strings.TrimPrefix(value, "istio-") == name
}

// Guard withholds those of a Gateway API reader's gateways that an Istio policy applies to, and warns
// of its backends that demand mutual TLS.
func Guard(read rollout.Reader, ignorePolicies bool) rollout.Reader {
	return func(objects *rollout.Objects) rollout.Reading {
		out := read(objects)
		out.Gateways, out.Problems = slices.Clone(out.Gateways), slices.Clip(out.Problems)
		for i, gateway := range out.Gateways {
			namespace, name, _ := strings.Cut(gateway.Name, "/")
			w := Workload{
				ID:     rollout.ID{Namespace: namespace, Name: name},
				Labels: map[string]string{"gateway.networking.k8s.io/gateway-name": name, "istio.io/gateway-name": name},
			}
			var spec struct{ GatewayClassName string }
			if doc := objects.Documents[rollout.KindGateway][w.ID]; doc != nil {
				_ = json.Unmarshal(doc.Spec, &spec) // Its reader has reported any fault.
			}
			istios := strings.HasPrefix(spec.GatewayClassName, "istio")
			applies := func(p policy) bool {
				return p.namespace == namespace && slices.Contains(p.TargetRefs, target{"Gateway", name}) ||
					p.namespace == rootNamespace && slices.Contains(p.TargetRefs, target{"GatewayClass", spec.GatewayClassName}) ||
					istios && w.targetOf(p)
			}
			out.Problems = append(out.Problems, withhold(&out.Gateways[i], objects, ignorePolicies, applies)...)
		}
		peers := newPeerCheck(objects)
		peers.checkRoutes(out.Routes)
		out.Problems = append(out.Problems, peers.problems...)
		return out
	}
}
