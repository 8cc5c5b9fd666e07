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

	field string
	rank  Rank
	// onOwnHost is Rule.OnOwnHost.
	onOwnHost *Redirect
	weight    int
	// ties are the Rollouts that are its backends, even where it answers by itself.
	ties []tie
}

// tie says whether a rule is the Rollout's own, or a neighbour's.
type tie struct {
	rollout ID
	trusted bool
}

func (r *rule) trustedBy(id ID) bool { return slices.Contains(r.ties, tie{id, true}) }

// part is a share of a rule: a lane of a Rollout, a Service's cluster, or neither, which answers 500.
type part struct {
	rollout ID
	lane    unique.Handle[laneSpec]

	cluster  Cluster
	upstream unique.Handle[upstream]

	weight  uint32
	percent float64
	// The two differ where one part stands for a stable and a canary backend. Most have none, and so nil.
	headers, canaryHeaders *Headers
	// divertsAll makes a header route take the other parts' shares too, as under Argo's own routers.
	divertsAll bool
}

func (p part) follows() bool { return p.rollout.Name != "" && p.lane.Value().side == bothSides }

func (b *Backend) edits() *Headers {
	if b.Headers.equal(&Headers{}) {
		return nil
	}
	return new(b.Headers)
}

func (h *Headers) orNone() Headers {
	if h == nil {
		return Headers{}
	}
	return *h
}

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

// resolveRules is the stage that resolves a Reader's rules, once however many hosts they are on.
func (b *binder) resolveRules(id RulesID) {
	var set ruleSet
	given := b.placedRules(id)
	rep := report{object: id.Source}
	for i := range given {
		if r := b.resolveRule(&given[i], &rep); r != nil {
			set = append(set, r)
		}
	}
	b.report(rep.problems...)
	if len(set) == 0 {
		return
	}
	h := head{rank: rankReader}
	if doc := b.objects.Document(id.Source); doc != nil {
		h.created = doc.Created
	}
	b.addRules(id, set, h)
}

// resolveRule is nil for a rule that is not served.
func (b *binder) resolveRule(given *Rule, rep *report) *rule {
	route := given.BaseRoute
	if b.objects.IsManaged(&route) {
		return nil
	}
	r := &rule{
		name:   ruleName(route.Source, cmp.Or(route.Name, strings.TrimPrefix(route.Field, "spec."))),
		source: route.Source, field: route.Field, match: route.Match, policy: route.Policy, rank: given.Rank, onOwnHost: given.OnOwnHost,
	}
	b.resolveBackends(&route, r, rep)

	route.Host = "*"
	if err := route.Validate(); err != nil {
		if route.Match.Validate() != nil {
			rep.fail(CodeUnservableRule, route.Field, err.Error(), leftOutFix)
			return nil
		}
		rep.fail(CodeUnservableRule, route.Field, err.Error(), "correct the rule; it answers 500 until then")
		r.policy = Policy{Respond: &Response{Status: 500}}
		r.onOwnHost = nil
	}
	if r.policy.Respond != nil || r.policy.Redirect != nil {
		r.parts = nil
		r.mirrors = nil
	}
	return r
}

const leftOutFix = "correct the rule; it is left out until then"

// resolveBackends gives a rule its parts and mirrors, and ties it to the Rollouts behind them.
func (b *binder) resolveBackends(route *BaseRoute, r *rule, rep *report) {
	o := b.objects
	var tied []*subject
	resolve := func(backend Backend) resolved {
		found := o.resolve(backend, route.Field, rep)
		if found.owner == nil {
			return found
		}
		if !slices.Contains(tied, found.owner) {
			tied = append(tied, found.owner)
		}
		// An experiment's Service comes and goes, and the Rollout's internal names must not go with it.
		if found.side != pinnedSide && o.trusts(found.owner, route.Source) {
			b.routed.Add(found.owner.ref.ID, struct{}{})
		}
		return found
	}
	var backends []resolved
	isArm := o.Arms(route)
	for _, backend := range route.Backends {
		if !isArm(backend) {
			backends = append(backends, resolve(backend))
		}
	}
	for _, mirror := range route.Mirrors {
		found := resolve(mirror.Backend)
		p := found.onSide(cmp.Or(found.side, stableSide))
		p.percent = mirror.Percent
		if p.percent > 0 {
			r.mirrors = append(r.mirrors, p)
		}
	}
	for _, s := range tied {
		r.ties = append(r.ties, tie{s.ref.ID, o.trusts(s, route.Source)})
		b.ruleNames.Add(s.ref.ID, route.Name)
	}
	b.ties.Add(route.Source, fieldTies{route.Field, r.ties})

	r.parts = slices.DeleteFunc(o.partsOf(route, backends, tied, rep), func(p part) bool { return p.weight == 0 })
	if len(r.parts) == 0 && len(route.Backends) > 0 {
		r.parts = []part{{weight: 1}}
	}
	// Sticky users keep their place only if the canary comes first.
	slices.SortStableFunc(r.parts, func(x, y part) int { return boolOrder(x.follows(), y.follows()) })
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
func (o *Objects) resolve(backend Backend, field string, rep *report) resolved {
	r := resolved{Backend: backend, part: part{weight: backend.Weight, headers: backend.edits(), canaryHeaders: backend.edits()}}
	service := o.Service(backend.Service)
	switch owners := o.ownersOf(backend); {
	case len(owners) == 1:
		r.owner = owners[0]
		r.side = r.owner.sideOf(backend, service)
	case len(owners) > 1:
		rep.warn(CodeSharedService, field,
			fmt.Sprintf("Service %s selects the pods of Rollouts %s and %s, so it follows the steps of neither", backend.Service, owners[0].ref.Name, owners[1].ref.Name),
			"narrow its selector to one Rollout")
	}
	var sp ServicePort
	sp, r.fault = o.Resolve(backend)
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
