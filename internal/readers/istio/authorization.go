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
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// authPolicy is the part of an AuthorizationPolicy or RequestAuthentication that says where it applies.
type authPolicy struct {
	ref input.Ref
	// placeholder stands for the policies of a kind that may not be read. See Resource.FailClosed.
	placeholder bool

	Selector  struct{ MatchLabels map[string]string }
	TargetRef *targetRef
	// TargetRefs name Gateway API objects, and replace the selector.
	TargetRefs []targetRef
}

type targetRef struct{ Kind, Name string }

// addAuthorizationStages withholds each gateway, of any reader, that a policy applies to. We enforce none,
// so its proxies would let in what Istio keeps out.
func addAuthorizationStages(s *readers.Stages, options Options) {
	// byNamespace holds the policies that may deny a request. Placeholders are under the empty namespace.
	byNamespace := flow.NewIndex[string, authPolicy](s.Graph)
	addPolicy := func(doc *input.Document) {
		if isPlaceholder(doc) || !allowsEverything(doc.Kind, doc.Spec) {
			byNamespace.Add(doc.Namespace, decodeAuthPolicy(doc))
		}
	}
	s.EachDocument(input.KindAuthorizationPolicy, addPolicy)
	s.EachDocument(input.KindRequestAuthentication, addPolicy)

	s.EachGateway(func(gateway traffic.Gateway) {
		namespace, applies := policyTest(s, gateway, options.Workloads)
		if applies == nil {
			return
		}
		candidates := slices.Concat(byNamespace.Get(namespace), byNamespace.Get(rootNamespace), byNamespace.Get(""))
		for _, p := range candidates {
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

func isPlaceholder(doc *input.Document) bool { return doc.ID == input.ID{} }

// allowsEverything reports whether Istio lets every request pass a policy. Decoding is strict, so that
// a misspelt field, or one from a newer Istio, fails closed. The quotations are from Istio's reference.
func allowsEverything(kind input.Kind, spec json.RawMessage) bool {
	if kind == input.KindRequestAuthentication {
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

func decodeAuthPolicy(doc *input.Document) authPolicy {
	var p authPolicy
	if json.Unmarshal(doc.Spec, &p) != nil {
		p = authPolicy{} // It may apply to the whole namespace.
	}
	if p.TargetRef != nil {
		p.TargetRefs = append(p.TargetRefs, *p.TargetRef)
	}
	p.ref = doc.Ref
	p.placeholder = isPlaceholder(doc)
	return p
}

// notEnforced is an error, or only a warning once the operator has passed --istio-ignore-policies.
func (p authPolicy) notEnforced(gateway string, ignored bool) input.Problem {
	field := "spec"
	cause := "it applies to gateway " + gateway + ", which does not enforce it"
	fix := "enforce it elsewhere, then pass --istio-ignore-policies"
	if p.placeholder {
		field = ""
		cause = fmt.Sprintf("objects of kind %s may not be read, and one may apply to gateway %s, which would not enforce it",
			p.ref.Kind, gateway)
		fix = "grant list and watch on that kind, or pass --istio-ignore-policies"
	}
	problems := newCollector(p.ref)
	if ignored {
		return problems.New(input.Warning, IstioPolicyNotEnforced, field, cause, "")
	}
	cause += ", so that gateway's proxies are sent no routes"
	return problems.New(input.Error, IstioPolicyNotEnforced, field, cause, fix)
}

// policyTest gives a gateway's namespace, and the test of whether a policy applies to it.
// The test is nil for a built-in gateway, to which none does.
func policyTest(s *readers.Stages, gateway traffic.Gateway, workloads []Workload) (string, func(authPolicy) bool) {
	if gateway.Source.Kind == input.KindGateway {
		return gateway.Source.Namespace, gatewayAPIPolicyTest(s, gateway.Source)
	}
	for _, w := range workloads {
		if w.String() == gateway.Name {
			return w.Namespace, w.selectedBy
		}
	}
	return "", nil
}

// selectedBy errs towards true. w has only some of the labels of the pods that it stands for, so one
// label that fits is enough, unless another differs.
func (w Workload) selectedBy(p authPolicy) bool {
	inScope := p.ref.Namespace == w.Namespace || p.ref.Namespace == rootNamespace
	if len(p.TargetRefs) > 0 || !inScope {
		return p.placeholder
	}
	selected := len(p.Selector.MatchLabels) == 0
	for key, value := range p.Selector.MatchLabels {
		switch w.hasLabel(key, value) {
		case labelDiffers:
			return false
		case labelPresent, labelLikely:
			selected = true
		}
	}
	return selected
}

// gatewayAPIPolicyTest finds the policies that target a Gateway or its class. If the class is Istio's, it also
// finds those that select the pods which Istio would run for that Gateway.
func gatewayAPIPolicyTest(s *readers.Stages, gateway input.Ref) func(authPolicy) bool {
	pods := Workload{
		ID: gateway.ID,
		Labels: map[string]string{
			"gateway.networking.k8s.io/gateway-name": gateway.Name,
			"istio.io/gateway-name":                  gateway.Name,
		},
	}
	var spec struct{ GatewayClassName string }
	if doc := s.Document(gateway); doc != nil {
		_ = json.Unmarshal(doc.Spec, &spec) // Its reader has reported any fault.
	}
	class := spec.GatewayClassName
	return func(p authPolicy) bool {
		targetsGateway := p.targets(gateway.Namespace, targetRef{"Gateway", gateway.Name})
		targetsClass := p.targets(rootNamespace, targetRef{"GatewayClass", class})
		selectsPods := strings.HasPrefix(class, "istio") && pods.selectedBy(p)
		return targetsGateway || targetsClass || selectsPods
	}
}

// targets reports whether the policy is in this namespace, and names this target.
func (p authPolicy) targets(namespace string, target targetRef) bool {
	return p.ref.Namespace == namespace && slices.Contains(p.TargetRefs, target)
}
