package rollout

import (
	"cmp"
	"math"
	"regexp"
	"slices"
)

// compose lays each Rollout's traffic over the rules of one table.
func compose(name string, spec *tableSpec, traffics map[ID]traffic) Table {
	table := Table{Name: name, Port: spec.port, Hosts: []Host{}}
	for _, h := range spec.hosts {
		host := Host{Names: h.names, Routes: []Route{}}
		for _, r := range h.rules {
			host.Routes = r.appendRoutes(host.Routes, traffics)
		}
		table.Hosts = append(table.Hosts, host)
	}
	return table
}

// appendRoutes adds the rule's managed routes, and then its base route.
func (r *rule) appendRoutes(routes []Route, traffics map[ID]traffic) []Route {
	base := Route{Name: r.name, Kind: Base, Source: r.source, Match: r.match, Policy: r.policy, Split: r.split(traffics, -1)}
	for _, m := range r.mirrors {
		if legs := m.legs(traffics); len(legs) > 0 && legs[0].cluster != "" {
			base.Mirrors = append(base.Mirrors, Mirror{legs[0].cluster, m.percent})
		}
	}
	for _, p := range r.parts {
		base.Rollout = cmp.Or(base.Rollout, p.rollout)
		if p.follows() {
			base.Sticky = cmp.Or(base.Sticky, traffics[p.rollout].sticky)
		}
	}
	for i, p := range r.parts {
		target := traffics[p.rollout].lanes[p.lane].target
		if !p.follows() || target == "" || traffics[p.rollout].ownRulesOnly && !r.trustedBy(p.rollout) {
			continue
		}
		for _, managed := range traffics[p.rollout].managed {
			route := base
			route.Name, route.Kind, route.Rollout = base.Name+"/"+managed.Name, managed.Kind, p.rollout
			if managed.Kind == HeaderRoute {
				route.Split = r.split(traffics, i)
			} else if managed.Percent > 0 {
				route.Mirrors = append(slices.Clip(base.Mirrors), Mirror{target, managed.Percent})
			}
			for _, match := range managed.Matches {
				for _, route.Match = range r.narrow(match) {
					routes = append(routes, route)
				}
			}
		}
	}
	return append(routes, base)
}

func (p part) legs(traffics map[ID]traffic) []leg {
	if p.rollout.Name == "" {
		return []leg{{cluster: p.cluster, weight: 1, stable: true}}
	}
	return traffics[p.rollout].lanes[p.lane].legs
}

// split shares the rule's traffic out. The part with the index diverted sends all of its share to its canary.
func (r *rule) split(traffics map[ID]traffic, diverted int) []Destination {
	// Where a Rollout shares the rule, every weight is raised to leave room for its split.
	var total uint64
	for _, p := range r.parts {
		total += uint64(p.weight)
	}
	room := uint64(1)
	for slices.ContainsFunc(r.parts, part.follows) && room < 100_000 && total*room*10 <= math.MaxInt32 {
		room *= 10
	}
	var split []Destination
	for i, p := range r.parts {
		t, legs := traffics[p.rollout], p.legs(traffics)
		weight := uint64(p.weight) * room
		switch {
		case i == diverted:
			legs = []leg{{cluster: t.lanes[p.lane].target, weight: t.total}}
		case diverted >= 0 && r.parts[diverted].divertsAll:
			continue
		default:
			weight -= uint64(math.Round(float64(weight) * t.lanes[p.lane].lost))
		}
		switch {
		case len(r.parts) > 1 && len(legs) == 0:
			legs = []leg{{weight: uint32(weight)}}
		case len(r.parts) > 1:
			legs = scale(legs, weight)
		case t.sticky != Sticky{}:
			legs = scale(legs, uint64(t.total))
		}
		for _, l := range legs {
			d := Destination{l.cluster, l.weight, p.canaryHeaders.orNone()}
			if l.stable {
				d.Headers = p.headers.orNone()
			}
			same := func(o Destination) bool { return o.Cluster == d.Cluster && o.Headers.equal(&d.Headers) }
			if at := slices.IndexFunc(split, same); at >= 0 {
				split[at].Weight += d.Weight
			} else if d.Weight > 0 {
				split = append(split, d)
			}
		}
	}
	return split
}

func (h *Headers) equal(other *Headers) bool {
	return h.Request.equal(&other.Request) && h.Response.equal(&other.Response)
}

func (e *HeaderEdits) equal(other *HeaderEdits) bool {
	return slices.Equal(e.Set, other.Set) && slices.Equal(e.Add, other.Add) && slices.Equal(e.Remove, other.Remove)
}

// scale makes the weights add up to total exactly, by rounding their running sum.
func scale(legs []leg, total uint64) []leg {
	var sum, running, given uint64
	for _, l := range legs {
		sum += uint64(l.weight)
	}
	legs = slices.Clone(legs)
	for i, l := range legs {
		running += uint64(l.weight)
		upTo := (running*total + sum/2) / sum
		legs[i].weight, given = uint32(upTo-given), upTo
	}
	return legs
}

// narrow gives the alternatives that together match what both the rule and a step's match do.
func (r *rule) narrow(step Match) []Match {
	m := r.match
	m.Headers = slices.Concat(m.Headers, step.Headers)
	if step.Path == (Text{}) {
		return []Match{m}
	}
	if m.AnyPath() && r.policy.RewritePath == nil {
		m.Path = step.Path
		return []Match{m}
	}
	var out []Match
	for _, conditions := range pathConditions(step.Path) {
		out = append(out, Match{m.Path, slices.Concat(m.Headers, conditions), m.Query})
	}
	return out
}

// regexTokens finds each "$" of a regex, and whatever may hold one that is not an anchor.
var regexTokens = regexp.MustCompile(`\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\$`)

// pathConditions turns a path test into alternative tests of :path, which has the query string too.
// A route has room for only one path test, and the base route's must stay for its rewrite.
func pathConditions(path Text) [][]Condition {
	test := func(op Op, value string) Condition { return Condition{Name: ":path", Text: Text{Op: op, Value: value}} }
	switch path.Op {
	case Prefix:
		return [][]Condition{{test(Prefix, path.Value)}}
	case Exact:
		return [][]Condition{{test(Regex, regexp.QuoteMeta(path.Value)+`(?:\?.*)?`)}}
	}
	unanchored := regexTokens.ReplaceAllStringFunc(path.Value, func(token string) string {
		if token == "$" || token == `\z` {
			return "(?:)"
		}
		return token
	})
	return [][]Condition{{test(Regex, `[^?]*`), test(Regex, path.Value)}, {test(Regex, "(?:"+unanchored+`)\?.*`)}}
}
