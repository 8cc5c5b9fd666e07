package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unique"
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

// part is a share of a rule: a lane of a Rollout, a Service's cluster, or neither, which answers 500.
type part struct {
	rollout ID
	lane    unique.Handle[laneSpec]

	cluster  Cluster
	upstream unique.Handle[upstream]

	weight  uint32
	percent float64
	// The two differ where one part stands for a stable and a canary backend.
	headers, canaryHeaders Headers
	// divertsAll makes a header route take the other parts' shares too, as under Argo's own routers.
	divertsAll bool
}

func (p part) follows() bool { return p.rollout.Name != "" && p.lane.Value().side == bothSides }

// resolved is a backend, with what it stands for.
type resolved struct {
	Backend
	fault BackendFault
	// owner is set even if the backend is unusable.
	owner *subject
	side  side
	reach reach
	part  part
}

func (r resolved) usable() bool { return !r.Invalid && r.fault == 0 }

// onSide makes a Rollout's backend a part of its own.
func (r resolved) onSide(side side) part {
	if r.owner == nil || !r.usable() {
		return r.part
	}
	p := r.part
	p.rollout = r.owner.ref.ID
	p.lane = unique.Make(laneSpec{side: side, stable: r.reach, canary: r.reach})
	return p
}

// claimRoute resolves a Reader's route.
func (b *binder) claimRoute(route *BaseRoute) {
	if b.objects.IsManaged(route) {
		return
	}
	c := claim{gateway: route.Gateway, port: route.Port, field: route.Field, rank: rankReader}
	if doc := b.objects.Documents[route.Source.Kind][route.Source.ID]; doc != nil {
		c.created = doc.Created
	}
	name := ruleName(route.Source, cmp.Or(route.Name, strings.TrimPrefix(route.Field, "spec.")))
	c.rule = rule{name: name, source: route.Source, match: route.Match, policy: route.Policy}
	rep := report{object: route.Source}
	b.resolveAll(route, &c, &rep)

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

// resolveAll gives a claim its parts and mirrors, and ties it to the Rollouts behind them.
func (b *binder) resolveAll(route *BaseRoute, c *claim, rep *report) {
	resolve := func(backend Backend) resolved {
		r := b.resolve(backend, route.Field, rep)
		if r.owner == nil {
			return r
		}
		if !slices.Contains(c.tied, r.owner) {
			c.tied = append(c.tied, r.owner)
		}
		// An experiment's Service comes and goes, and the Rollout's internal names must not go with it.
		if r.side != pinnedSide && b.objects.trusts(r.owner, route.Source) {
			b.binding(r.owner).routed = true
		}
		return r
	}
	var backends []resolved
	for _, backend := range route.Backends {
		if !b.objects.IsArm(route, backend) {
			backends = append(backends, resolve(backend))
		}
	}
	for _, mirror := range route.Mirrors {
		r := resolve(mirror.Backend)
		p := r.onSide(cmp.Or(r.side, stableSide))
		p.percent = mirror.Percent
		if p.percent > 0 {
			c.mirrors = append(c.mirrors, p)
		}
	}
	for _, s := range c.tied {
		bound := b.binding(s)
		bound.ruleNames = append(bound.ruleNames, route.Name)
	}
	b.tie(route, c.tied)

	c.parts = slices.DeleteFunc(b.partsOf(route, backends, c.tied, rep), func(p part) bool { return p.weight == 0 })
	if len(c.parts) == 0 && len(route.Backends) > 0 {
		c.parts = []part{{weight: 1}}
	}
	// Sticky users keep their place only if the canary comes first.
	slices.SortStableFunc(c.parts, func(x, y part) int { return boolOrder(x.follows(), y.follows()) })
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

// resolve finds what a backend stands for. The fault of an Invalid one has been reported by its Reader.
func (b *binder) resolve(backend Backend, field string, rep *report) resolved {
	r := resolved{Backend: backend, part: part{weight: backend.Weight, headers: backend.Headers, canaryHeaders: backend.Headers}}
	service := b.objects.Services[backend.Service]
	switch owners := b.objects.ownersOf(backend); {
	case len(owners) == 1:
		r.owner = owners[0]
		r.side = r.owner.sideOf(backend, service)
	case len(owners) > 1:
		rep.warn(CodeSharedService, field,
			fmt.Sprintf("Service %s selects the pods of Rollouts %s and %s, so it follows the steps of neither", backend.Service, owners[0].ref.Name, owners[1].ref.Name),
			"narrow its selector to one Rollout")
	}
	var sp ServicePort
	sp, r.fault = b.objects.Resolve(backend)
	switch {
	case backend.Invalid:
	case r.fault != 0:
		cause, fix := r.fault.describe(backend)
		rep.fail(CodeUnusableBackend, field, fmt.Sprintf("Service %s %s", backend.Service, cause), fix)
	case r.owner != nil:
		r.reach = r.owner.reachOf(backend, service, sp)
	default:
		u := newUpstream(backend, service, sp)
		r.part.cluster = u.cluster(variant(string(u.labels)))
		r.part.upstream = unique.Make(u)
	}
	return r
}

func (f BackendFault) describe(backend Backend) (cause, fix string) {
	switch f {
	case NoSuchService:
		return "does not exist", "create it, or correct the name"
	case ExternalService:
		return "is of type ExternalName, which is never followed", "use a Service with endpoints"
	case NoSuchPort:
		return fmt.Sprintf("has no TCP port %d", backend.Port), "use one of its ports"
	}
	return fmt.Sprintf("has no subset %q", backend.Subset), "define it, under a name of lower-case letters, digits and dashes"
}
