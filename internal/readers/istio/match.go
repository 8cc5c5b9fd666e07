package istio

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// applies tests a match's port and gateways, which are known before any request.
func applies(m *networking.HTTPMatchRequest, at *place, namespace string) bool {
	leads := func(name string) bool {
		if name == mesh {
			return at.onMesh()
		}
		return slices.Contains(at.via, GatewayID(name, namespace))
	}
	return (m.Port == 0 || m.Port == at.number) && (len(m.Gateways) == 0 || slices.ContainsFunc(m.Gateways, leads))
}

// everywhere reports whether a match applies at every place, and to every caller.
func everywhere(m *networking.HTTPMatchRequest) bool {
	return m.Port == 0 && len(m.Gateways) == 0 && len(m.SourceLabels) == 0 && m.SourceNamespace == ""
}

// sourceFits tests sourceLabels and sourceNamespace. They describe the proxy that has the route, and
// Istio does not read them beside gateways.
func (f *faults) sourceFits(m *networking.HTTPMatchRequest, field string, at *place) bool {
	if len(m.Gateways) > 0 || f.failed(field+".gateways") {
		return true
	}
	if at.onMesh() {
		f.refuseSource(m, field)
		return true
	}
	w := at.client
	if m.SourceNamespace != "" && m.SourceNamespace != w.Namespace {
		return false
	}
	var untold []string
	for key, want := range m.SourceLabels {
		have, known := w.Labels[key]
		otherApp := key == "app" && w.Labels["istio"] != "" && !w.chartGivesApp(want)
		if known && have != want || !known && otherApp {
			return false
		}
		if !known {
			untold = append(untold, key+"="+want)
		}
	}
	if len(untold) > 0 {
		slices.Sort(untold)
		f.warn(UnreachableIstioRule, field+".sourceLabels",
			fmt.Sprintf("gateway %s is not known to have %s, so this match is left out there", w.ID, strings.Join(untold, ",")),
			"give --istio-gateway the value that Istio's gateway pods have, or add gateways: [mesh] to the match")
	}
	return len(untold) == 0
}

func (f *faults) refuseSource(m *networking.HTTPMatchRequest, field string) {
	const cause = "the mesh gateway cannot tell who calls, so there the rest of this match answers 500"
	const fix = "match on a header that the caller sends, or keep that traffic on Istio"
	if len(m.SourceLabels) > 0 {
		f.fail(UnsupportedIstioField, field+".sourceLabels", cause, fix)
	}
	if m.SourceNamespace != "" {
		f.fail(UnsupportedIstioField, field+".sourceNamespace", cause, fix)
	}
}

// possible warns of a match that Istio accepts, and that no request can fit.
func (f *faults) possible(m *networking.HTTPMatchRequest, field string) bool {
	path := text(m.GetUri())
	literal := path.Op == rollout.Exact || path.Op == rollout.Prefix
	isPath := strings.HasPrefix(path.Value, "/") && !strings.ContainsAny(path.Value, "?# ")
	if literal && !isPath && !f.failed(field+".uri") {
		f.warn(UnreachableIstioRule, field+".uri", fmt.Sprintf("no path fits %q, so this match is left out", path.Value),
			"start it with a slash, write a space as %20, and test the query with queryParams")
		return false
	}
	for _, name := range slices.Sorted(maps.Keys(m.WithoutHeaders)) {
		if m.WithoutHeaders[name].GetRegex() == ".*" {
			f.warn(UnreachableIstioRule, field+".withoutHeaders."+name, "a missing header fits .* too, so this match is left out", "write {} to match requests without the header")
			return false
		}
	}
	return true
}

func hasEmptyPrefix(m *networking.HTTPMatchRequest) bool {
	prefix, ok := m.GetUri().GetMatchType().(*networking.StringMatch_Prefix)
	return ok && prefix.Prefix == ""
}

// match translates the conditions of m that are understood. Leaving one out only widens the match.
func (f *faults) match(m *networking.HTTPMatchRequest, field string) rollout.Match {
	understood := func(at string, part rollout.Match) bool {
		if err := part.Validate(); err != nil && !f.failed(at) {
			f.fail(InvalidIstioField, at, err.Error(), "correct it; the rest of the match answers 500 until then")
		}
		return !f.failed(at)
	}
	var out rollout.Match
	if path := text(m.GetUri()); path.Op != rollout.Present && understood(field+".uri", rollout.Match{Path: path}) {
		out.Path = path
		out.Path.IgnoreCase = m.IgnoreUriCase && path.Op != rollout.Regex
	}
	conditions := func(key string, tests map[string]*networking.StringMatch, invert bool) (list []rollout.Condition) {
		for _, name := range slices.Sorted(maps.Keys(tests)) {
			at := field + "." + key + "." + name
			c := rollout.Condition{Name: name, Text: text(tests[name]), Invert: invert}
			part := rollout.Match{Query: []rollout.Condition{c}}
			if key != "queryParams" {
				c.Name = strings.ToLower(name)
				part = rollout.Match{Headers: []rollout.Condition{c}}
				if strings.HasPrefix(c.Name, "@request.auth.claims") {
					f.unsupported(at, "a match on a JWT claim")
				}
			}
			if understood(at, part) {
				list = append(list, c)
			}
		}
		return list
	}
	pseudo := func(name string, test *networking.StringMatch) {
		if c := []rollout.Condition{{Name: ":" + name, Text: text(test)}}; test != nil && understood(field+"."+name, rollout.Match{Headers: c}) {
			out.Headers = append(out.Headers, c...)
		}
	}
	pseudo("method", m.GetMethod())
	pseudo("authority", m.GetAuthority())
	pseudo("scheme", m.GetScheme())
	out.Headers = slices.Concat(out.Headers, conditions("headers", m.GetHeaders(), false), conditions("withoutHeaders", m.GetWithoutHeaders(), true))
	out.Query = conditions("queryParams", m.GetQueryParams(), false)
	return out
}

// text follows Istio in reading an empty test, an empty prefix and the regex * as "present".
func text(m *networking.StringMatch) rollout.Text {
	if exact, ok := m.GetMatchType().(*networking.StringMatch_Exact); ok {
		return rollout.Text{Op: rollout.Exact, Value: exact.Exact}
	}
	if prefix := m.GetPrefix(); prefix != "" {
		return rollout.Text{Op: rollout.Prefix, Value: prefix}
	}
	if regex, ok := m.GetMatchType().(*networking.StringMatch_Regex); ok && regex.Regex != "*" {
		return rollout.Text{Op: rollout.Regex, Value: regex.Regex}
	}
	return rollout.Text{Op: rollout.Present}
}

func catchAll(m rollout.Match) bool {
	anyPath := m.Path.Op == "" || m.Path.Op == rollout.Prefix && m.Path.Value == "/" || m.Path.Op == rollout.Regex && m.Path.Value == ".*"
	return anyPath && len(m.Headers)+len(m.Query) == 0
}
