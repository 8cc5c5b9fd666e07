package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// rule is a base route whose backends are resolved.
type rule struct {
	name    string
	source  Ref
	match   Match
	policy  Policy
	parts   []part
	mirrors []part
}

// part is a share of a rule: a side of a Rollout, a Service's cluster, or neither, which answers 500.
type part struct {
	rollout ID
	side    side
	port    port

	cluster  Cluster
	upstream upstream

	weight  uint32
	percent float64
	// The two differ where one part stands for a stable and a canary backend.
	headers, canaryHeaders Headers
}

func (p part) follows() bool { return p.rollout.Name != "" && p.side == bothSides }

// claimRoute resolves a Reader's route.
func (b *binder) claimRoute(route *BaseRoute) {
	c := claim{gateway: route.Gateway, port: route.Port, field: route.Field, rank: rankReader}
	if doc := b.objects.Documents[route.Source.Kind][route.Source.ID]; doc != nil {
		c.created = doc.Created
	}
	c.rule = rule{name: ruleName(route.Source, cmp.Or(route.Name, strings.TrimPrefix(route.Field, "spec."))), source: route.Source, match: route.Match, policy: route.Policy}
	rep := report{object: route.Source}
	resolve := func(backend Backend) part {
		p, owner := b.resolve(backend, route.Field, &rep)
		if owner != nil && !slices.Contains(c.tied, owner) {
			c.tied = append(c.tied, owner)
		}
		return p
	}
	for _, backend := range route.Backends {
		c.parts = append(c.parts, resolve(backend))
	}
	for _, mirror := range route.Mirrors {
		p := resolve(mirror.Backend)
		if p.percent, p.side = mirror.Percent, cmp.Or(p.side, stableSide); p.percent > 0 {
			c.mirrors = append(c.mirrors, p)
		}
	}
	if slices.ContainsFunc(c.tied, func(s *subject) bool { return s.manages(route) }) {
		return
	}
	for _, s := range c.tied {
		c.parts = s.join(c.parts, s.follows(route))
		bound := b.binding(s)
		bound.routed, bound.ruleNames = true, append(bound.ruleNames, route.Name)
		b.tie(route.Source, route.Field, s)
	}
	c.parts = slices.DeleteFunc(c.parts, func(p part) bool { return p.weight == 0 })
	if len(c.parts) == 0 && len(route.Backends) > 0 {
		c.parts = []part{{weight: 1}}
	}
	// Sticky users keep their place only if the canary comes first.
	slices.SortStableFunc(c.parts, func(x, y part) int { return boolOrder(x.follows(), y.follows()) })

	host, hostPort := splitHost(route.Host)
	usable := isHost(host)
	if err := route.Validate(); err != nil {
		usable = usable && route.Match.Validate() == nil
		fix := "correct the rule; it answers 500 until then"
		if !usable {
			fix = "correct the rule; it is left out until then"
		}
		rep.fail(CodeUnservableRule, route.Field, err.Error(), fix)
		c.policy = Policy{Respond: &Response{Status: 500}}
	}
	if c.policy.Respond != nil || c.policy.Redirect != nil {
		c.parts, c.mirrors = nil, nil
	}
	b.problems = append(b.problems, rep.problems...)
	if usable {
		b.claim(host, hostPort, c)
	}
}

// boolOrder sorts true first.
func boolOrder(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}

func ruleName(source Ref, name string) string {
	return strings.TrimSuffix(strings.ToLower(string(source.Kind))+"/"+source.ID.String()+"/"+name, "/")
}

// join makes one part of this Rollout's stable and canary backends. In a rule that does not follow
// the steps they keep their written weights, and any other Service of the Rollout means stable.
func (s *subject) join(parts []part, follows bool) []part {
	var has [pongSide + 1]bool
	for i, p := range parts {
		if p.rollout == s.ref.ID {
			has[p.side] = true
			if !follows {
				parts[i].side = cmp.Or(p.side, stableSide)
			}
		}
	}
	paired := has[stableSide] && has[canarySide] || has[pingSide] && has[pongSide]
	if !follows || !paired || s.blueGreen {
		return parts
	}
	joint := part{rollout: s.ref.ID}
	var out []part
	for _, p := range parts {
		if p.rollout != s.ref.ID {
			out = append(out, p)
			continue
		}
		joint.weight += p.weight
		if p.side == canarySide {
			joint.canaryHeaders = p.headers
		} else if joint.port, joint.headers = p.port, p.headers; !has[canarySide] {
			joint.canaryHeaders = p.headers
		}
	}
	if out == nil {
		joint.weight = 1
	}
	return append(out, joint)
}

// resolve finds what a backend stands for, and the Rollout that it belongs to even if it is unusable.
func (b *binder) resolve(backend Backend, field string, rep *report) (part, *subject) {
	p := part{weight: backend.Weight, headers: backend.Headers, canaryHeaders: backend.Headers}
	owner, side := b.ownerOf(backend, field, rep)
	if backend.Invalid {
		return p, owner
	}
	unusable := func(cause, fix string) (part, *subject) {
		rep.fail(CodeUnusableBackend, field, fmt.Sprintf("Service %s %s, so its share answers 500", backend.Service, cause), fix)
		return p, owner
	}
	service := b.objects.Services[backend.Service]
	if service == nil {
		return unusable("does not exist", "create it, or correct the name")
	} else if service.ExternalName {
		return unusable("is of type ExternalName, which is never followed", "use a Service with endpoints")
	}
	i := slices.IndexFunc(service.Ports, func(sp ServicePort) bool { return sp.Number == backend.Port })
	if i < 0 {
		return unusable(fmt.Sprintf("has no TCP port %d", backend.Port), "use one of its ports")
	} else if backend.Subset != "" && !isDNSName(backend.Subset) {
		return unusable(fmt.Sprintf("cannot have a subset named %q", backend.Subset), "use lower-case letters, digits and dashes")
	}
	if backend.Subset != "" && backend.Labels == nil && owner == nil {
		return unusable(fmt.Sprintf("has no subset %q", backend.Subset), "define it in a DestinationRule")
	}
	sp := service.Ports[i]
	protocol := sp.protocol()
	if backend.HTTP2 {
		protocol = http2
	}
	if owner != nil {
		p.rollout, p.side, p.port = owner.ref.ID, side, port{sp.Target, protocol}
		return p, owner
	}
	h2 := protocol == http2 || protocol == byPortName && saysHTTP2(sp.Target)
	p.cluster = ClusterParts{service.Ref, cmp.Or(backend.Subset, "-"), strconv.Itoa(int(sp.Number)), h2}.Cluster()
	p.upstream = upstream{sp.Name, backend.Labels}
	return p, nil
}

// ownerOf finds the Rollout that a backend belongs to, if any.
func (b *binder) ownerOf(backend Backend, field string, rep *report) (*subject, side) {
	var owners []*subject
	var found side
	for _, s := range b.selectedBy(backend.Service) {
		side := s.services[backend.Service.Name]
		if backend.Subset != "" {
			var ok bool
			if side, ok = s.subsetSide(backend, side); !ok {
				continue
			}
		}
		owners, found = append(owners, s), side
	}
	if len(owners) > 1 {
		rep.warn(CodeSharedService, field,
			fmt.Sprintf("Service %s selects the pods of Rollouts %s and %s, so it follows the steps of neither", backend.Service, owners[0].ref.Name, owners[1].ref.Name),
			"narrow its selector to one Rollout")
	}
	if len(owners) != 1 {
		return nil, bothSides
	}
	return owners[0], found
}

// subsetSide reports false for a subset that picks only some of the Rollout's pods by a label of the user's.
func (s *subject) subsetSide(backend Backend, whole side) (side, bool) {
	stable, canary := s.config.stableSubset, s.config.canarySubset
	everyPod := fits(backend.Labels, s.selector)
	if stable == "" && canary == "" && everyPod {
		stable, canary = "stable", "canary"
	}
	switch backend.Subset {
	case stable:
		return stableSide, true
	case canary:
		return canarySide, true
	}
	return whole, everyPod
}

// selectedBy gives the Rollout that names a Service, else those whose pods it selects, oldest first.
func (b *binder) selectedBy(id ID) []*subject {
	if found, ok := b.selected[id]; ok {
		return found
	}
	var candidates []*subject
	if service := b.objects.Services[id]; service != nil && !service.ExternalName {
		first := true
		for label, value := range service.Selector {
			if with := b.byLabel[labelled(id.Namespace, label, value)]; label != HashLabel && (first || len(with) < len(candidates)) {
				candidates, first = with, false
			}
		}
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(s *subject) bool { return !fits(service.Selector, s.labels) })
	}
	b.selected[id] = candidates
	return candidates
}
