package istio

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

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

// ruleField finds the rule that a VirtualService's field is in. Its tcp and tls routes carry other traffic than any rule.
var ruleField = regexp.MustCompile(`^spec\.(http\[\d+\]|tcp\b|tls\b)`)

// faults collects the Problems of one object.
type faults struct {
	object rollout.Ref
	list   []rollout.Problem
	seen   map[rollout.Problem]bool
}

func (f *faults) add(severity rollout.Severity, code rollout.Code, field, cause, fix string) {
	f.include(rollout.Problem{Code: code, Severity: severity, Object: f.object, Field: field, Cause: cause, Fix: fix, Rule: ruleField.FindString(field)})
}

// include skips repeats: a rule is read once for each of its matches.
func (f *faults) include(problems ...rollout.Problem) {
	for _, p := range problems {
		if f.seen[p] {
			continue
		}
		if f.seen == nil {
			f.seen = map[rollout.Problem]bool{}
		}
		f.seen[p] = true
		f.list = append(f.list, p)
	}
}

// rulePart finds the match that a field is in, or else its rule.
var rulePart = regexp.MustCompile(`^spec\.http\[\d+\](\.match\[\d+\])?`)

// byPart keeps the search for the Problems of one match, or of the rest of its rule, short.
func (f *faults) byPart() map[string]faults {
	parts := map[string]faults{}
	for _, p := range f.list {
		part := rulePart.FindString(p.Field)
		parts[part] = faults{object: f.object, list: append(parts[part].list, p)}
	}
	return parts
}

func (f *faults) fail(code rollout.Code, field, cause, fix string) {
	f.add(rollout.Error, code, field, cause, fix)
}

func (f *faults) warn(code rollout.Code, field, cause, fix string) {
	f.add(rollout.Warning, code, field, cause, fix)
}

func (f *faults) unsupported(field, what string) {
	f.fail(UnsupportedIstioField, field, what+" is not supported, so the traffic that it covers is refused", "remove it, or keep that traffic on Istio")
}

func (f *faults) ignored(field string) {
	f.warn(IgnoredIstioField, field, "this setting is not applied", "remove it, unless Istio's own proxies need it")
}

// at returns the Problems at or below a field, but not below any of the exceptions.
func (f *faults) at(field string, except ...string) (found []rollout.Problem) {
	for _, p := range f.list {
		below := func(outer string) bool { return within(p.Field, outer) }
		if below(field) && !slices.ContainsFunc(except, below) {
			found = append(found, p)
		}
	}
	return found
}

func (f *faults) failed(field string, except ...string) bool {
	return slices.ContainsFunc(f.at(field, except...), isError)
}

func isError(p rollout.Problem) bool { return p.Severity == rollout.Error }

// within reports whether field is outer or a part of it. An outer that ends in [ covers a list's items, not the list.
func within(field, outer string) bool {
	rest, ok := strings.CutPrefix(field, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[' || strings.HasSuffix(outer, "["))
}

func index(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }

func suggest(name string, candidates []string, otherwise string) string {
	if near := rollout.Nearest(name, candidates); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return otherwise
}

func namesOf(ids []rollout.ID) (names []string) {
	for _, id := range ids {
		names = append(names, id.Name)
	}
	return names
}

// advisory keeps, as warnings, the Problems that may be the reason why an object, or a part of it, reaches no gateway of ours.
func advisory(problems []rollout.Problem) (out []rollout.Problem) {
	for _, p := range problems {
		if p.Code == UnknownIstioField || p.Code == InvalidIstioField || p.Code == VirtualServiceNotServed {
			p.Severity = rollout.Warning
			out = append(out, p)
		}
	}
	return out
}
