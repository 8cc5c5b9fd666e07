package istio

import (
	"regexp"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// The Problems of Istio's objects.
const (
	UnknownIstioField       input.Code = "UnknownIstioField"
	InvalidIstioField       input.Code = "InvalidIstioField"
	UnsupportedIstioField   input.Code = "UnsupportedIstioField"
	IgnoredIstioField       input.Code = "IgnoredIstioField"
	DestinationNotFound     input.Code = "DestinationNotFound"
	SubsetNotFound          input.Code = "SubsetNotFound"
	VirtualServiceNotFound  input.Code = "VirtualServiceNotFound"
	DestinationRuleNotFound input.Code = "DestinationRuleNotFound"
	IstioRouteNotFound      input.Code = "IstioRouteNotFound"
	VirtualServiceNotServed input.Code = "VirtualServiceNotServed"
	UnreachableIstioRule    input.Code = "UnreachableIstioRule"
	CredentialNotFound      input.Code = "CredentialNotFound"
	IstioServerConflict     input.Code = "IstioServerConflict"
	IstioPolicyNotEnforced  input.Code = "IstioPolicyNotEnforced"

	portNotMapped     input.Code = "IstioPortNotMapped"
	mutualTLSRequired input.Code = "IstioMutualTLSRequired"
)

const (
	seeReference = "see Istio's reference for this field"
	ignoredFix   = "remove it, unless Istio's own proxies need it"
)

// ruleField finds the rule that a VirtualService's field is in. The whole of tcp or tls counts as one too,
// so that a Problem with it touches no HTTP rule.
var ruleField = regexp.MustCompile(`^spec\.((http|tcp|tls)\[\d+\]|tcp\b|tls\b)`)

func newCollector(object input.Ref) *readers.Collector {
	return &readers.Collector{Object: object, RuleField: ruleField}
}

func failUnsupported(problems *readers.Collector, field, what string) {
	cause := what + " is not supported, so the traffic that it covers is refused"
	problems.Fail(UnsupportedIstioField, field, cause, "remove it, or keep that traffic on Istio")
}

func warnIgnored(problems *readers.Collector, field string) {
	problems.Warn(IgnoredIstioField, field, "this setting is not applied", ignoredFix)
}

// reportInUse takes the Problems of parts that our gateways use. They are reported with their own severity.
func (r *reader) reportInUse(problems ...input.Problem) {
	for _, p := range problems {
		r.problemsInUse.Add(p.Object, p)
	}
}

// reportProblems is the stage that reports an object's Problems: all those of the parts in use, and
// warnings about the other parts.
func (r *reader) reportProblems(object input.Ref) {
	type finding struct {
		code  input.Code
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
func warningsForUnused(problems []input.Problem) (warnings []input.Problem) {
	for _, p := range problems {
		switch p.Code {
		case UnknownIstioField, InvalidIstioField, VirtualServiceNotServed:
			p.Severity = input.Warning
			warnings = append(warnings, p)
		}
	}
	return warnings
}
