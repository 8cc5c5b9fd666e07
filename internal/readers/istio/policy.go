package istio

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	security "istio.io/api/security/v1beta1"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// policy is the part of an AuthorizationPolicy or RequestAuthentication that says where it applies.
type policy struct {
	ref rollout.Ref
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

// addPolicyStages withholds the gateways, of any reader, that a policy applies to.
func addPolicyStages(s *rollout.Stages, options Options) {
	// byNamespace holds the policies that may refuse a request.
	byNamespace := flow.NewIndex[string, policy](s.Graph)
	for _, kind := range []rollout.Kind{rollout.KindAuthorizationPolicy, rollout.KindRequestAuthentication} {
		flow.Each(s.Graph, func(id rollout.ID) {
			doc := s.Document(rollout.Ref{Kind: kind, ID: id})
			if doc != nil && (id == rollout.ID{} || !refusesNothing(kind, doc.Spec)) {
				byNamespace.Add(id.Namespace, readPolicy(doc))
			}
		}, s.Changes(kind))
	}
	s.EachGateway(func(gateway rollout.Gateway) {
		namespace, applies := policyTarget(s.Objects, gateway, options.Workloads)
		if applies == nil {
			return
		}
		for _, p := range slices.Concat(byNamespace.Get(namespace), byNamespace.Get(rootNamespace), byNamespace.Get("")) {
			if !applies(p) {
				continue
			}
			s.Report(p.notEnforced(gateway.Name, options.IgnorePolicies))
			if !options.IgnorePolicies {
				s.Withhold(gateway.Name)
			}
		}
	})
}

func readPolicy(doc *rollout.Document) policy {
	var p policy
	if json.Unmarshal(doc.Spec, &p) != nil {
		p = policy{} // Unreadable, so it may apply to the whole namespace.
	}
	if p.TargetRef != nil {
		p.TargetRefs = append(p.TargetRefs, *p.TargetRef)
	}
	p.ref = doc.Ref
	p.unreadable = doc.ID == rollout.ID{}
	return p
}

// notEnforced is only a warning once the operator has accepted it.
func (p policy) notEnforced(gateway string, accepted bool) rollout.Problem {
	problem := rollout.Problem{
		Code: IstioPolicyNotEnforced, Severity: rollout.Warning, Object: p.ref, Field: "spec",
		Cause: "it applies to gateway " + gateway + ", which does not enforce it",
	}
	if p.unreadable {
		problem.Field = ""
		problem.Cause = fmt.Sprintf("objects of kind %s may not be read, and one may apply to gateway %s, which would not enforce it", p.ref.Kind, gateway)
	}
	if accepted {
		return problem
	}
	problem.Severity = rollout.Error
	problem.Cause += ", so that gateway's proxies are sent no routes"
	problem.Fix = "enforce it elsewhere, then pass --istio-ignore-policies"
	if p.unreadable {
		problem.Fix = "grant list and watch on that kind, or pass --istio-ignore-policies"
	}
	return problem
}

// targetOf errs towards true: w has only some of the labels of the pods that it stands for, so one
// that fits is enough, unless another contradicts it.
func (w Workload) targetOf(p policy) bool {
	if len(p.TargetRefs) > 0 || p.ref.Namespace != w.Namespace && p.ref.Namespace != rootNamespace {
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

// policyTarget gives a gateway's namespace, and the test of whether a policy applies to it. None does to a built-in gateway.
func policyTarget(objects *rollout.Objects, gateway rollout.Gateway, workloads []Workload) (string, func(policy) bool) {
	if gateway.Source.Kind == rollout.KindGateway {
		return gateway.Source.Namespace, gatewayAPITarget(objects, gateway.Source)
	}
	for _, w := range workloads {
		if w.String() == gateway.Name {
			return w.Namespace, w.targetOf
		}
	}
	return "", nil
}

func gatewayAPITarget(objects *rollout.Objects, gateway rollout.Ref) func(policy) bool {
	w := Workload{
		ID:     gateway.ID,
		Labels: map[string]string{"gateway.networking.k8s.io/gateway-name": gateway.Name, "istio.io/gateway-name": gateway.Name},
	}
	var spec struct{ GatewayClassName string }
	if doc := objects.Document(gateway); doc != nil {
		_ = json.Unmarshal(doc.Spec, &spec) // Its reader has reported any fault.
	}
	istios := strings.HasPrefix(spec.GatewayClassName, "istio")
	return func(p policy) bool {
		return p.ref.Namespace == gateway.Namespace && slices.Contains(p.TargetRefs, target{"Gateway", gateway.Name}) ||
			p.ref.Namespace == rootNamespace && slices.Contains(p.TargetRefs, target{"GatewayClass", spec.GatewayClassName}) ||
			istios && w.targetOf(p)
	}
}
