package gatewayapi

import (
	"regexp"
	"strings"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// The Problems of Gateway API objects.
const (
	GatewayRefused        rollout.Code = "GatewayRefused"
	GatewayFieldIgnored   rollout.Code = "GatewayFieldIgnored"
	ListenerRefused       rollout.Code = "ListenerRefused"
	CertificateRefInvalid rollout.Code = "CertificateRefInvalid"
	RouteNotAttached      rollout.Code = "RouteNotAttached"
	RouteRuleRefused      rollout.Code = "RouteRuleRefused"
	BackendRefInvalid     rollout.Code = "BackendRefInvalid"
	BackendNeedsTLS       rollout.Code = "BackendNeedsTLS"
	RefNotPermitted       rollout.Code = "RefNotPermitted"
	ReferenceGrantIgnored rollout.Code = "ReferenceGrantIgnored"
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
func (r *reader) fail(code rollout.Code, object rollout.Ref, f *fault) {
	r.Report(f.problem(rollout.Error, code, object))
}

// warn reports a fault as a warning.
func (r *reader) warn(code rollout.Code, object rollout.Ref, f *fault) {
	r.Report(f.problem(rollout.Warning, code, object))
}

// reasonNotPermitted is spelt alike for listeners and for routes.
const reasonNotPermitted = string(gw.RouteReasonRefNotPermitted)

// failReference is fail for a reference. One that lacks a ReferenceGrant gets the code RefNotPermitted instead.
func (r *reader) failReference(code rollout.Code, object rollout.Ref, f *fault) {
	if f.reason == reasonNotPermitted {
		code = RefNotPermitted
	}
	r.fail(code, object, f)
}

func (f *fault) problem(severity rollout.Severity, code rollout.Code, object rollout.Ref) rollout.Problem {
	problems := readers.Collector{Object: object, RuleField: ruleField}
	return problems.New(severity, code, f.field, f.cause, f.fix)
}
