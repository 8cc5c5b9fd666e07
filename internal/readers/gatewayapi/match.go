package gatewayapi

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// match is one of a rule's alternatives. A condition that cannot be read is left out and refuses
// the rule, so that the requests it was meant for get 500 and do not fall to a wider rule.
type match struct {
	rollout.Match
	rank rollout.Rank
}

var everyPath = rollout.Text{Op: rollout.Segment, Value: "/"}

// The ranks of a path's test. The spec leaves that of a regex open; after the prefixes, "/" would hide it.
var pathRanks = map[rollout.Op]int{rollout.Exact: 3, rollout.Regex: 2, rollout.Segment: 1}

func (m match) catchesAll() bool {
	return m.Path == everyPath && len(m.Headers)+len(m.Query) == 0
}

func (r *rule) httpMatch(field string, spec gw.HTTPRouteMatch) match {
	m := match{Match: rollout.Match{Path: everyPath}}
	if spec.Path != nil {
		kind, value := or(spec.Path.Type, gw.PathMatchPathPrefix), or(spec.Path.Value, "/")
		path := text(kind, value)
		if kind == gw.PathMatchPathPrefix {
			path = rollout.Text{Op: rollout.Segment, Value: cmp.Or(strings.TrimRight(value, "/"), "/")}
		}
		if path.Op != rollout.Regex && !strings.HasPrefix(value, "/") {
			r.refuse(field+".path", "start it with a slash", "%q is not a path", value)
		} else if r.valid(field+".path", path, rollout.Match{Path: path}) {
			m.Path = path
		}
	}
	for i, h := range spec.Headers {
		r.addHeader(&m, fmt.Sprintf("%s.headers[%d]", field, i), string(h.Name), text(or(h.Type, gw.HeaderMatchExact), h.Value))
	}
	for i, q := range spec.QueryParams {
		c := rollout.Condition{Name: string(q.Name), Text: text(or(q.Type, gw.QueryParamMatchExact), q.Value)}
		if !named(m.Query, c.Name) && r.valid(fmt.Sprintf("%s.queryParams[%d]", field, i), c.Text, rollout.Match{Query: []rollout.Condition{c}}) {
			m.Query = append(m.Query, c)
		}
	}
	headers := len(m.Headers)
	if spec.Method != nil {
		r.addHeader(&m, field+".method", ":method", rollout.Text{Op: rollout.Exact, Value: string(*spec.Method)})
	}
	m.rank = rollout.Rank{pathRanks[m.Path.Op], len(m.Path.Value), len(m.Headers) - headers, headers, len(m.Query), r.intact(field)}
	return m
}

func (r *rule) grpcMatch(field string, spec gw.GRPCRouteMatch) match {
	m := match{Match: rollout.Match{Path: everyPath}}
	method := or(spec.Method, gw.GRPCMethodMatch{})
	service, name := or(method.Service, ""), or(method.Method, "")
	path := text(or(method.Type, gw.GRPCMethodMatchExact), "/"+service+"/"+name)
	switch {
	case service == "" && name == "":
		path = everyPath
	case path.Op == rollout.Regex:
		// Each is checked alone, as "a)|(b" would compile once it is put in a group.
		part := func(field, pattern string) string {
			t := rollout.Text{Op: rollout.Regex, Value: pattern}
			if pattern == "" || !r.valid(field, t, rollout.Match{Path: t}) {
				return "[^/]+"
			}
			return "(?:" + unanchored(pattern) + ")"
		}
		path.Value = "/" + part(field+".method.service", service) + "/" + part(field+".method.method", name)
	case path.Op == rollout.Exact && name == "":
		path = rollout.Text{Op: rollout.Segment, Value: "/" + service}
	case path.Op == rollout.Exact && service == "":
		path = rollout.Text{Op: rollout.Regex, Value: "/[^/]+/" + regexp.QuoteMeta(name)}
	}
	if r.valid(field+".method", path, rollout.Match{Path: path}) {
		m.Path = path
	} else {
		service, name = "", ""
	}
	for i, h := range spec.Headers {
		r.addHeader(&m, fmt.Sprintf("%s.headers[%d]", field, i), string(h.Name), text(or(h.Type, gw.GRPCHeaderMatchExact), h.Value))
	}
	m.rank = rollout.Rank{len(service), len(name), len(m.Headers), r.intact(field)}
	return m
}

// unanchored drops the anchors of a pattern for a whole name, as they cannot match in the middle of a path.
func unanchored(pattern string) string {
	if !strings.HasSuffix(pattern, `\$`) {
		pattern = strings.TrimSuffix(pattern, "$")
	}
	return strings.TrimPrefix(pattern, "^")
}

// text has no Op for a kind of test that is not known.
func text[K ~string](kind K, value string) rollout.Text {
	ops := map[K]rollout.Op{"Exact": rollout.Exact, "RegularExpression": rollout.Regex}
	return rollout.Text{Op: ops[kind], Value: value}
}

// addHeader keeps only the first test of a name, as the spec says.
func (r *rule) addHeader(m *match, field, name string, t rollout.Text) {
	c := rollout.Condition{Name: strings.ToLower(name), Text: t}
	if c.Name == "host" {
		c.Name = ":authority" // Envoy has no header of the other name.
	}
	if !named(m.Headers, c.Name) && r.valid(field, t, rollout.Match{Headers: []rollout.Condition{c}}) {
		m.Headers = append(m.Headers, c)
	}
}

func named(conditions []rollout.Condition, name string) bool {
	return slices.ContainsFunc(conditions, func(c rollout.Condition) bool { return c.Name == name })
}

// valid checks a match that holds the single test t.
func (r *rule) valid(field string, t rollout.Text, m rollout.Match) bool {
	if t.Op == "" {
		r.refuse(field+".type", "use Exact, RegularExpression or, for a path, PathPrefix", "this type of match is not supported")
		return false
	}
	err := m.Validate()
	if err != nil {
		r.refuse(field, "correct the match", "%v", err)
	}
	return err == nil
}

// intact is 0 for a match that has lost a condition, which must not hide a sound match of equal rank.
func (r *rule) intact(field string) int {
	if slices.ContainsFunc(r.faults, func(f *fault) bool { return f.within(field) || f.field == r.field }) {
		return 0
	}
	return 1
}
