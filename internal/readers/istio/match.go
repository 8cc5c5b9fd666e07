package istio

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// placedMatch is what the matches of http, tcp and tls rules all have.
type placedMatch interface {
	GetPort() uint32
	GetGateways() []string
}

// appliesOn tests a match's port and gateways, which are known before any request.
func appliesOn(m placedMatch, at *virtualHost, namespace string) bool {
	if m.GetPort() != 0 && m.GetPort() != at.writtenPort {
		return false
	}
	leadsHere := func(name string) bool {
		if name == meshName {
			return at.onMesh()
		}
		return slices.Contains(at.gateways, GatewayID(name, namespace))
	}
	return len(m.GetGateways()) == 0 || slices.ContainsFunc(m.GetGateways(), leadsHere)
}

// appliesEverywhere reports whether a match applies on every virtual host, and to every caller.
func appliesEverywhere(m *networking.HTTPMatchRequest) bool {
	return m.Port == 0 && len(m.Gateways) == 0 && len(m.SourceLabels) == 0 && m.SourceNamespace == ""
}

// sourceFits tests sourceLabels and sourceNamespace. They describe the proxy that has the route, and
// Istio does not read them in a match that names gateways.
func sourceFits(problems *readers.Collector, m *networking.HTTPMatchRequest, field string, at *virtualHost) bool {
	if len(m.Gateways) > 0 || problems.Failed(field+".gateways") {
		return true
	}
	if at.onMesh() {
		refuseSource(problems, m, field)
		return true
	}
	w := at.client
	if m.SourceNamespace != "" && m.SourceNamespace != w.Namespace {
		return false
	}
	var unknown []string
	for key, value := range m.SourceLabels {
		switch w.hasLabel(key, value) {
		case labelDiffers, labelUnlikely:
			return false
		case labelUnknown, labelLikely:
			unknown = append(unknown, key+"="+value)
		}
	}
	if len(unknown) == 0 {
		return true
	}
	slices.Sort(unknown)
	cause := fmt.Sprintf("gateway %s is not known to have %s, so this match is left out there",
		w.ID, strings.Join(unknown, ","))
	const fix = "give --istio-gateway the value that Istio's gateway pods have, or add gateways: [mesh] to the match"
	problems.Warn(UnreachableIstioRule, field+".sourceLabels", cause, fix)
	return false
}

func refuseSource(problems *readers.Collector, m *networking.HTTPMatchRequest, field string) {
	const cause = "the mesh gateway cannot tell who calls, so there the rest of this match answers 500"
	const fix = "match on a header that the caller sends, or keep that traffic on Istio"
	if len(m.SourceLabels) > 0 {
		problems.Fail(UnsupportedIstioField, field+".sourceLabels", cause, fix)
	}
	if m.SourceNamespace != "" {
		problems.Fail(UnsupportedIstioField, field+".sourceNamespace", cause, fix)
	}
}

// canMatch is false, with a warning, for a match that Istio accepts and that no request can fit.
func canMatch(problems *readers.Collector, m *networking.HTTPMatchRequest, field string) bool {
	path := readText(m.GetUri())
	literal := path.Op == traffic.Exact || path.Op == traffic.Prefix
	isPath := valid.CheckPath(path.Value) == nil
	if literal && !isPath && !problems.Failed(field+".uri") {
		cause := fmt.Sprintf("no path fits %q, so this match is left out", path.Value)
		const fix = "start it with a slash, write a space as %20, and test the query with queryParams"
		problems.Warn(UnreachableIstioRule, field+".uri", cause, fix)
		return false
	}
	for _, name := range slices.Sorted(maps.Keys(m.WithoutHeaders)) {
		if m.WithoutHeaders[name].GetRegex() == ".*" {
			const cause = "a missing header fits .* too, so this match is left out"
			const fix = "write {} to match requests without the header"
			problems.Warn(UnreachableIstioRule, field+".withoutHeaders."+name, cause, fix)
			return false
		}
	}
	return true
}

func hasEmptyPrefix(m *networking.HTTPMatchRequest) bool {
	prefix, ok := m.GetUri().GetMatchType().(*networking.StringMatch_Prefix)
	return ok && prefix.Prefix == ""
}

// isCatchAll differs from Match.TakesAll in one case: Istio's IsCatchAllRoute counts the regex .* too.
func isCatchAll(m traffic.Match) bool {
	if m.Path.Op == traffic.Regex && m.Path.Value == ".*" {
		m.Path = traffic.Text{}
	}
	return m.TakesAll()
}

// readMatch translates the conditions that are understood. Any other is left out and refuses the rule, so
// that the requests it was meant for get 500, and do not fall to a later rule.
func readMatch(problems *readers.Collector, m *networking.HTTPMatchRequest, field string) traffic.Match {
	var out traffic.Match
	path := readText(m.GetUri())
	if path.Op != traffic.Present && checkCondition(problems, field+".uri", traffic.Match{Path: path}) {
		out.Path = path
		out.Path.IgnoreCase = m.IgnoreUriCase && path.Op != traffic.Regex
	}
	out.Headers = slices.Concat(
		readPseudoHeader(problems, field, "method", m.GetMethod()),
		readPseudoHeader(problems, field, "authority", m.GetAuthority()),
		readPseudoHeader(problems, field, "scheme", m.GetScheme()),
		readHeaderTests(problems, field, "headers", m.GetHeaders()),
		readHeaderTests(problems, field, "withoutHeaders", m.GetWithoutHeaders()),
	)
	for _, name := range slices.Sorted(maps.Keys(m.QueryParams)) {
		c := traffic.Condition{Name: name, Text: readText(m.QueryParams[name])}
		if checkCondition(problems, field+".queryParams."+name, traffic.Match{Query: []traffic.Condition{c}}) {
			out.Query = append(out.Query, c)
		}
	}
	return out
}

// readPseudoHeader gives the condition at a key of a match, or none.
func readPseudoHeader(
	problems *readers.Collector, match, key string, test *networking.StringMatch,
) []traffic.Condition {
	if test == nil {
		return nil
	}
	conditions := []traffic.Condition{{Name: ":" + key, Text: readText(test)}}
	if !checkCondition(problems, match+"."+key, traffic.Match{Headers: conditions}) {
		return nil
	}
	return conditions
}

// readHeaderTests gives the conditions at a key of a match, which is headers or withoutHeaders.
func readHeaderTests(
	problems *readers.Collector, match, key string, tests map[string]*networking.StringMatch,
) (conditions []traffic.Condition) {
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		field := match + "." + key + "." + name
		c := traffic.Condition{Name: strings.ToLower(name), Text: readText(tests[name]), Invert: key == "withoutHeaders"}
		if strings.HasPrefix(c.Name, "@request.auth.claims") {
			failUnsupported(problems, field, "a match on a JWT claim")
		}
		if checkCondition(problems, field, traffic.Match{Headers: []traffic.Condition{c}}) {
			conditions = append(conditions, c)
		}
	}
	return conditions
}

// checkCondition reports whether the condition at a field can be used. alone is a match that holds only it.
func checkCondition(problems *readers.Collector, field string, alone traffic.Match) bool {
	if problems.Failed(field) {
		return false
	}
	err := alone.Validate()
	if err != nil {
		problems.Fail(InvalidIstioField, field, err.Error(), "correct it; the rest of the match answers 500 until then")
	}
	return err == nil
}

// readText follows Istio in reading an empty test, an empty prefix and the regex * as "present".
func readText(m *networking.StringMatch) traffic.Text {
	if exact, ok := m.GetMatchType().(*networking.StringMatch_Exact); ok {
		return traffic.Text{Op: traffic.Exact, Value: exact.Exact}
	}
	if prefix := m.GetPrefix(); prefix != "" {
		return traffic.Text{Op: traffic.Prefix, Value: prefix}
	}
	if regex, ok := m.GetMatchType().(*networking.StringMatch_Regex); ok && regex.Regex != "*" {
		return traffic.Text{Op: traffic.Regex, Value: regex.Regex}
	}
	return traffic.Text{Op: traffic.Present}
}
