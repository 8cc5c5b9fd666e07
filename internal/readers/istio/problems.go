package istio

import (
	"regexp"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// The Problems of Istio's objects.
const (
	UnknownIstioField       rollout.Code = "UnknownIstioField"
	InvalidIstioField       rollout.Code = "InvalidIstioField"
	UnsupportedIstioField   rollout.Code = "UnsupportedIstioField"
	IgnoredIstioField       rollout.Code = "IgnoredIstioField"
	DestinationNotFound     rollout.Code = "DestinationNotFound"
	SubsetNotFound          rollout.Code = "SubsetNotFound"
	VirtualServiceNotFound  rollout.Code = "VirtualServiceNotFound"
	DestinationRuleNotFound rollout.Code = "DestinationRuleNotFound"
	IstioRouteNotFound      rollout.Code = "IstioRouteNotFound"
	VirtualServiceNotServed rollout.Code = "VirtualServiceNotServed"
	UnreachableIstioRule    rollout.Code = "UnreachableIstioRule"
	CredentialNotFound      rollout.Code = "CredentialNotFound"
	IstioServerConflict     rollout.Code = "IstioServerConflict"
	IstioPolicyNotEnforced  rollout.Code = "IstioPolicyNotEnforced"

	portNotMapped     rollout.Code = "IstioPortNotMapped"
	mutualTLSRequired rollout.Code = "IstioMutualTLSRequired"
)

const seeReference = "see Istio's reference for this field"

// ruleField finds the rule that a VirtualService's field is in. Its tcp and tls routes count as rules of their own,
// so that a Problem in them touches no HTTP rule.
var ruleField = regexp.MustCompile(`^spec\.(http\[\d+\]|tcp\b|tls\b)`)

func newCollector(object rollout.Ref) *readers.Collector {
	return &readers.Collector{Object: object, RuleField: ruleField}
}

func failUnsupported(problems *readers.Collector, field, what string) {
	cause := what + " is not supported, so the traffic that it covers is refused"
	problems.Fail(UnsupportedIstioField, field, cause, "remove it, or keep that traffic on Istio")
}

func warnIgnored(problems *readers.Collector, field string) {
	problems.Warn(IgnoredIstioField, field, "this setting is not applied", "remove it, unless Istio's own proxies need it")
}

// reportInUse takes the Problems of parts that our gateways use. They are reported with their own severity.
func (r *reader) reportInUse(problems ...rollout.Problem) {
	for _, p := range problems {
		r.problemsInUse.Add(p.Object, p)
	}
}

// reportProblems is the stage that reports an object's Problems: all those of the parts in use, and
// warnings about the other parts.
func (r *reader) reportProblems(object rollout.Ref) {
	type finding struct {
		code  rollout.Code
		field string
	}
	reported := map[finding]bool{}
	for _, p := range r.problemsInUse.Get(object) {
		reported[finding{p.Code, p.Field}] = true
		r.Report(p)
	}
	for _, p := range warningsForUnused(r.decodeProblems.Get(object)) {
		if !reported[finding{p.Code, p.Field}] {
			r.Report(p)
		}
	}
}

// warningsForUnused is for an object, or a part of one, that reaches no gateway of ours. It keeps the
// Problems that may be the reason, such as a misspelt field, and makes them warnings.
func warningsForUnused(problems []rollout.Problem) (warnings []rollout.Problem) {
	for _, p := range problems {
		switch p.Code {
		case UnknownIstioField, InvalidIstioField, VirtualServiceNotServed:
			p.Severity = rollout.Warning
			warnings = append(warnings, p)
		}
	}
	return warnings
}
