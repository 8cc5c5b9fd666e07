package gatewayapi

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// match is one of a rule's alternatives. A condition that cannot be read is left out and refuses
// the rule, so that the requests it was meant for get 500 and do not fall to a wider rule.
type match struct {
	traffic.Match
	// rank is the match's precedence, as the spec defines it.
	rank readers.Rank
}

var everyPath = traffic.Text{Op: traffic.Segment, Value: "/"}

// pathRanks orders the types of path match. The spec leaves the place of a regex open. It goes before the
// prefixes, or the prefix "/" would hide it.
var pathRanks = map[traffic.Op]int{traffic.Exact: 3, traffic.Regex: 2, traffic.Segment: 1}

func (r *rule) readHTTPMatch(field string, spec gw.HTTPRouteMatch) match {
	var m match
	m.Path = r.readPath(field+".path", spec.Path)
	for i, header := range spec.Headers {
		test := readText(ptr.Deref(header.Type, gw.HeaderMatchExact), header.Value)
		r.addHeader(&m, jsonfield.Index(field+".headers", i), string(header.Name), test)
	}
	for i, param := range spec.QueryParams {
		test := readText(ptr.Deref(param.Type, gw.QueryParamMatchExact), param.Value)
		r.addQueryParam(&m, jsonfield.Index(field+".queryParams", i), string(param.Name), test)
	}
	// Envoy tests the method as a header, but the spec ranks the two apart.
	headers := len(m.Headers)
	if spec.Method != nil {
		r.addHeader(&m, field+".method", ":method", traffic.Text{Op: traffic.Exact, Value: string(*spec.Method)})
	}
	methods := len(m.Headers) - headers
	m.rank = readers.Rank{pathRanks[m.Path.Op], len(m.Path.Value), methods, headers, len(m.Query), r.tieBreak(field)}
	return m
}

// readPath gives everyPath for a path that is absent or not valid.
func (r *rule) readPath(field string, spec *gw.HTTPPathMatch) traffic.Text {
	if spec == nil {
		return everyPath
	}
	matchType := ptr.Deref(spec.Type, gw.PathMatchPathPrefix)
	value := ptr.Deref(spec.Value, "/")
	path := readText(matchType, value)
	if matchType == gw.PathMatchPathPrefix {
		path = traffic.Text{Op: traffic.Segment, Value: cmp.Or(strings.TrimRight(value, "/"), "/")}
	}
	if path.Op != traffic.Regex && !strings.HasPrefix(value, "/") {
		r.refuse(field, fmt.Sprintf("%q is not a path", value), "start it with a slash")
		return everyPath
	}
	if !r.checkPath(field, path) {
		return everyPath
	}
	return path
}

func (r *rule) readGRPCMatch(field string, spec gw.GRPCRouteMatch) match {
	methodMatch := ptr.Deref(spec.Method, gw.GRPCMethodMatch{})
	matchType := ptr.Deref(methodMatch.Type, gw.GRPCMethodMatchExact)
	service := ptr.Deref(methodMatch.Service, "")
	method := ptr.Deref(methodMatch.Method, "")

	var m match
	m.Path = r.grpcPath(field+".method", matchType, service, method)
	if !r.checkPath(field+".method", m.Path) {
		m.Path = everyPath
		service = ""
		method = ""
	}
	for i, header := range spec.Headers {
		test := readText(ptr.Deref(header.Type, gw.GRPCHeaderMatchExact), header.Value)
		r.addHeader(&m, jsonfield.Index(field+".headers", i), string(header.Name), test)
	}
	m.rank = readers.Rank{len(service), len(method), len(m.Headers), r.tieBreak(field)}
	return m
}

// anyGRPCName is the regex for any service or method.
const anyGRPCName = "[^/]+"

// grpcPath gives the test of a call's path, which is /SERVICE/METHOD. An empty name stands for any.
func (r *rule) grpcPath(field string, matchType gw.GRPCMethodMatchType, service, method string) traffic.Text {
	path := readText(matchType, "/"+service+"/"+method)
	switch {
	case service == "" && method == "":
		return everyPath
	case path.Op == traffic.Regex:
		servicePattern := r.grpcNamePattern(field+".service", service)
		methodPattern := r.grpcNamePattern(field+".method", method)
		return traffic.Text{Op: traffic.Regex, Value: "/" + servicePattern + "/" + methodPattern}
	case path.Op == traffic.Exact && method == "":
		return traffic.Text{Op: traffic.Segment, Value: "/" + service}
	case path.Op == traffic.Exact && service == "":
		return traffic.Text{Op: traffic.Regex, Value: "/" + anyGRPCName + "/" + regexp.QuoteMeta(method)}
	}
	return path
}

// grpcNamePattern turns the regex for a service or a method into a part of the regex for the path.
func (r *rule) grpcNamePattern(field, pattern string) string {
	// It is checked alone, as "a)|(b" would compile once it is put in a group.
	if pattern == "" || !r.checkPath(field, traffic.Text{Op: traffic.Regex, Value: pattern}) {
		return anyGRPCName
	}
	// Anchors cannot match in the middle of a path.
	if !strings.HasSuffix(pattern, `\$`) {
		pattern = strings.TrimSuffix(pattern, "$")
	}
	return "(?:" + strings.TrimPrefix(pattern, "^") + ")"
}

// readText leaves Op empty for a type of match that is not known.
func readText[T ~string](matchType T, value string) traffic.Text {
	switch matchType {
	case "Exact":
		return traffic.Text{Op: traffic.Exact, Value: value}
	case "RegularExpression":
		return traffic.Text{Op: traffic.Regex, Value: value}
	}
	return traffic.Text{Value: value}
}

// addHeader keeps only the first test of a name, as the spec says.
func (r *rule) addHeader(m *match, field, name string, test traffic.Text) {
	c := traffic.Condition{Name: strings.ToLower(name), Text: test}
	if c.Name == "host" {
		c.Name = ":authority" // That is Envoy's only name for it.
	}
	if !hasName(m.Headers, c.Name) && r.checkCondition(field, test, traffic.Match{Headers: []traffic.Condition{c}}) {
		m.Headers = append(m.Headers, c)
	}
}

// addQueryParam keeps only the first test of a name too. Here the name's case counts.
func (r *rule) addQueryParam(m *match, field, name string, test traffic.Text) {
	c := traffic.Condition{Name: name, Text: test}
	if !hasName(m.Query, name) && r.checkCondition(field, test, traffic.Match{Query: []traffic.Condition{c}}) {
		m.Query = append(m.Query, c)
	}
}

func hasName(conditions []traffic.Condition, name string) bool {
	return slices.ContainsFunc(conditions, func(c traffic.Condition) bool { return c.Name == name })
}

func (r *rule) checkPath(field string, path traffic.Text) bool {
	return r.checkCondition(field, path, traffic.Match{Path: path})
}

// checkCondition reports whether a test can be used, and refuses the rule if not. alone is a match that holds only it.
func (r *rule) checkCondition(field string, test traffic.Text, alone traffic.Match) bool {
	if test.Op == "" {
		const fix = "use Exact, RegularExpression or, for a path, PathPrefix"
		r.refuse(field+".type", "this type of match is not supported", fix)
		return false
	}
	err := alone.Validate()
	if err != nil {
		r.refuse(field, err.Error(), "correct the match")
	}
	return err == nil
}

// tieBreak is the last part of a match's rank. It is 0 if the match may have lost a condition to a fault,
// so that it does not hide a sound match that is otherwise its equal.
func (r *rule) tieBreak(matchField string) int {
	for _, f := range r.faults {
		if f.inItem(matchField) || f.field == r.field {
			return 0
		}
	}
	return 1
}
