package gatewayapi

import (
	"regexp"
	"strings"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// The Problems of Gateway API objects.
const (
	GatewayRefused          input.Code = "GatewayRefused"
	GatewayFieldIgnored     input.Code = "GatewayFieldIgnored"
	ListenerRefused         input.Code = "ListenerRefused"
	ListenerSetRefused      input.Code = "ListenerSetRefused"
	CertificateRefInvalid   input.Code = "CertificateRefInvalid"
	RouteNotAttached        input.Code = "RouteNotAttached"
	RouteRuleRefused        input.Code = "RouteRuleRefused"
	BackendRefInvalid       input.Code = "BackendRefInvalid"
	BackendNeedsTLS         input.Code = "BackendNeedsTLS"
	TLSPolicyRefused        input.Code = "TLSPolicyRefused"
	TLSPolicyNotAttached    input.Code = "TLSPolicyNotAttached"
	CACertificateRefInvalid input.Code = "CACertificateRefInvalid"
	ClientsNotVerified      input.Code = "ClientsNotVerified"
	RefNotPermitted         input.Code = "RefNotPermitted"
	ReferenceGrantIgnored   input.Code = "ReferenceGrantIgnored"
)

// fault is what is wrong with one field. A nil one is nothing wrong.
type fault struct {
	field, cause, fix string
	// reason is that of the status condition. A Problem needs none.
	reason string
}

func newFault(field, cause, fix string) *fault { return &fault{field: field, cause: cause, fix: fix} }

// withReason returns a copy, as one fault may be in several conditions, each with a reason of its own.
func withReason[R ~string](reason R, f *fault) *fault {
	copied := *f
	copied.reason = string(reason)
	return &copied
}

// inItem reports whether the fault is in an item of a list, such as spec.listeners[2]. It is stricter than
// readers.Within, which would also take an unknown field that is itself named "listeners[2][x]".
func (f *fault) inItem(item string) bool {
	return f.field == item || strings.HasPrefix(f.field, item+".")
}

// ruleField finds the rule that a route's field is in.
var ruleField = regexp.MustCompile(`^spec\.rules\[\d+\]`)

// fail reports a fault as an error.
func (r *reader) fail(code input.Code, object input.Ref, f *fault) {
	r.Report(f.problem(input.Error, code, object))
}

// warn reports a fault as a warning.
func (r *reader) warn(code input.Code, object input.Ref, f *fault) {
	r.Report(f.problem(input.Warning, code, object))
}

// reasonNotPermitted is spelt alike for listeners and for routes.
const reasonNotPermitted = string(gw.RouteReasonRefNotPermitted)

// failReference is fail for a reference. One that lacks a ReferenceGrant gets the code RefNotPermitted instead.
func (r *reader) failReference(code input.Code, object input.Ref, f *fault) {
	if f.reason == reasonNotPermitted {
		code = RefNotPermitted
	}
	r.fail(code, object, f)
}

func (f *fault) problem(severity input.Severity, code input.Code, object input.Ref) input.Problem {
	problems := readers.Collector{Object: object, RuleField: ruleField}
	return problems.New(severity, code, f.field, f.cause, f.fix)
}
