package rollout

import (
	"cmp"
	"slices"
)

// The codes of this package.
const (
	CodeUnknownField      Code = "UnknownField"
	CodeInvalidConfig     Code = "InvalidConfig"
	CodeInvalidHost       Code = "InvalidHost"
	CodeUnknownGateway    Code = "UnknownGateway"
	CodeUnknownRule       Code = "UnknownRule"
	CodeNotServed         Code = "NotServed"
	CodeHostTaken         Code = "HostTaken"
	CodePathTaken         Code = "PathTaken"
	CodeGatewayNameTaken  Code = "GatewayNameTaken"
	CodeMissingPort       Code = "MissingPort"
	CodeUndeclaredPort    Code = "UndeclaredPort"
	CodeInvalidStep       Code = "InvalidStep"
	CodeUnlistedRoute     Code = "UnlistedRoute"
	CodeTooManyRoutes     Code = "TooManyRoutes"
	CodeHeaderMatchUnsaid Code = "HeaderMatchUnsaid"
	CodeSeveralPlugins    Code = "SeveralPlugins"
	CodeNoRouter          Code = "NoRouter"
	CodeStepsUnfollowed   Code = "StepsUnfollowed"
	CodeUnservableRule    Code = "UnservableRule"
	CodeUnusableBackend   Code = "UnusableBackend"
	CodeSharedService     Code = "SharedService"

	codeGatewayWithheld Code = "GatewayWithheld"
	codeHostContested   Code = "HostContested"
	codeBackendRemoved  Code = "BackendRemoved"
)

// report collects the Problems of one object.
type report struct {
	object   Ref
	problems []Problem
}

func (r *report) fail(code Code, field, cause, fix string) {
	r.problems = append(r.problems, Problem{Code: code, Severity: Error, Object: r.object, Field: field, Cause: cause, Fix: fix})
}

func (r *report) warn(code Code, field, cause, fix string) {
	r.fail(code, field, cause, fix)
	r.problems[len(r.problems)-1].Severity = Warning
}

func isError(p Problem) bool { return p.Severity == Error }

// sortProblems also drops repeats: a rule gives the same Problem on each of its hosts.
func sortProblems(problems []Problem) []Problem {
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(a.Object.compare(b.Object), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Code, b.Code),
			cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Fix, b.Fix))
	})
	return slices.Compact(problems)
}

func (r Ref) compare(other Ref) int {
	return cmp.Or(r.Compare(other.ID), cmp.Compare(r.Kind, other.Kind))
}
