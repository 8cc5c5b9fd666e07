package istio

import (
	"cmp"
	"regexp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// virtualServiceJob is the state of one run of readVirtualService.
type virtualServiceJob struct {
	*reader
	vs *virtualServiceDoc
	// inUse holds the Problems of the parts that our gateways use, those of DestinationRules too.
	inUse *readers.Collector
	// decodedByPart holds the Problems of decoding, under the field of their match or else of their rule.
	decodedByPart map[string]readers.Problems
	// refusesAll is set by an error outside the rules, which may change what each of them means.
	refusesAll bool
	// settings keeps what settingsFor has looked up.
	settings map[destinationKey]destinationSettings
	// clientTLS keeps what addTLS has read.
	clientTLS map[clientTLSKey]*clientTLS

	// ours says that the VirtualService names a gateway of ours, whether or not it attaches to it.
	ours                bool
	namesMissingGateway bool
	// hostCount is what maxVirtualHosts bounds.
	hostCount int
	answers   []serverAnswer
	// entrances are the servers that its tcp and tls rules may apply on.
	entrances []entrance
}

// readVirtualService is the stage that attaches a VirtualService to its hosts, and translates each of its variants.
func (r *reader) readVirtualService(id input.ID) {
	vs := r.virtualServices.One(id)
	if vs == nil {
		return
	}
	job := &virtualServiceJob{
		reader:        r,
		vs:            vs,
		inUse:         newCollector(vs.Ref),
		decodedByPart: groupByPart(vs.problems),
		// Its tcp and tls routes carry other traffic.
		refusesAll: vs.problems.Failed("spec", "spec.http[", "spec.tcp", "spec.tls"),
		settings:   map[destinationKey]destinationSettings{},
		clientTLS:  map[clientTLSKey]*clientTLS{},
	}
	job.checkPolicyChoice()
	job.inUse.Add(vs.problems.At("spec", "spec.http[", "spec.tcp", "spec.tls")...)
	virtualHosts := job.findVirtualHosts()
	if !job.ours {
		// The Gateway that is missing may have been meant to be ours.
		if job.namesMissingGateway {
			r.reportInUse(warningsForUnused(job.inUse.List)...)
		}
		return
	}
	if p := cmp.Or(vs.pastLimit, job.limitVirtualHosts(virtualHosts)); p != nil {
		r.reportInUse(*p)
		r.pastLimit.Add(id, p)
		r.Advise("mend its VirtualService, if that has the Problem " + string(p.Code))
		if vs.policies.isMade() {
			job.place(virtualHosts, job.refuseEverything)
		}
		return
	}
	job.place(virtualHosts, job.rulesOn)
	job.placeForwards()
	r.reportInUse(job.inUse.List...)
}

// place attaches the VirtualService to its hosts, and asks for the rules once for each variant.
func (job *virtualServiceJob) place(virtualHosts []*virtualHost, rulesOn func(*virtualHost) []readers.Rule) {
	for _, answer := range job.answers {
		job.attached.Add(answer.at, attachment{server: answer.server})
	}
	translated := map[readers.RulesID]bool{}
	for _, at := range virtualHosts {
		rules := readers.RulesID{Source: job.vs.Ref, Variant: at.variant()}
		if !translated[rules] {
			translated[rules] = true
			job.AddRules(rules, rulesOn(at))
		}
		job.attached.Add(at.hostKey, attachment{rules: rules, order: mergeOrderOf(job.vs, at)})
	}
}

// partField finds the match that a field is in, or else its rule. See also orUnreadable.
var partField = regexp.MustCompile(`^spec\.((http|tcp|tls)\[\d+\](\.match\[\d+\])?|tcp$|tls$)`)

// groupByPart spares each match a search through all of an object's Problems.
func groupByPart(problems readers.Problems) map[string]readers.Problems {
	parts := map[string]readers.Problems{}
	for _, p := range problems {
		part := partField.FindString(p.Field)
		parts[part] = append(parts[part], p)
	}
	return parts
}

// rulesOn gives one rule for each match that applies on a virtual host, up to the first that takes every request.
func (job *virtualServiceJob) rulesOn(at *virtualHost) (rules []readers.Rule) {
	var rank readers.Rank
	for i, rule := range job.vs.spec.Http {
		if job.isManaged(rule) {
			continue
		}
		matches := rule.Match
		if len(matches) == 0 {
			matches = []*networking.HTTPMatchRequest{{}}
		}
		for j, match := range matches {
			route, problems := job.route(at, i, j, match)
			job.inUse.Add(problems...)
			if route == nil {
				continue
			}
			catchAll := isCatchAll(route.Match)
			// From a catch-all on, rules go behind those of the host's other VirtualServices.
			// Istio does not count the empty prefix as a catch-all here.
			if catchAll && !hasEmptyPrefix(match) {
				rank = readers.Rank{-1}
			}
			rules = append(rules, readers.Rule{BaseRoute: *route, Rank: rank, Protected: job.vs.policies.covers(rule.Name)})
			// A refused rule may take every request only because a condition was left out.
			if catchAll && !job.refuses(problems, route.Field) {
				if appliesEverywhere(match) {
					job.warnOfRulesAfter(i)
				}
				return rules
			}
		}
	}
	return rules
}

// isManaged reports whether Argo's own router wrote the rule, for a header or mirror step.
func (job *virtualServiceJob) isManaged(rule *networking.HTTPRoute) bool {
	return job.IsManaged(writtenRoute(job.vs.Ref, rule))
}

// route translates match j of rule i, and gives the Problems of both. The route is nil if no request on
// this virtual host can fit, and then only the warnings that say so are kept.
func (job *virtualServiceJob) route(
	at *virtualHost, i, j int, match *networking.HTTPMatchRequest,
) (*traffic.BaseRoute, readers.Problems) {
	vs := job.vs
	rule := vs.spec.Http[i]
	field := jsonfield.Index("spec.http", i)
	matchField := jsonfield.Index(field+".match", j)
	problems := newCollector(vs.Ref)
	problems.Add(job.decodedByPart[matchField]...)
	problems.Add(job.decodedByPart[field]...)

	reachable := appliesOn(match, at, vs.Namespace) &&
		sourceFits(problems, match, matchField, at) &&
		canMatch(problems, match, matchField)
	if !reachable {
		isOther := func(p input.Problem) bool { return p.Code != UnreachableIstioRule }
		return nil, slices.DeleteFunc(problems.List, isOther)
	}
	route := &traffic.BaseRoute{Source: vs.Ref, Field: field, Name: rule.Name}
	route.Match = readMatch(problems, match, matchField)
	readPolicy(problems, route, rule, at)
	route.Policy.Named = vs.policies.of(rule.Name)
	if hasEmptyPrefix(match) {
		keepLeadingSlash(&route.Policy)
	}
	job.resolveBackends(problems, route, rule, at)
	job.resolveMirrors(problems, route, rule, at)
	if job.refuses(problems.List, field) {
		route.Policy = refusal()
		route.Mirrors = nil
	}
	return route, problems.List
}

// refuses reports whether a route with these Problems answers 500. A destination that does not resolve
// fails only its own share. An error anywhere else may change what the rule means.
func (job *virtualServiceJob) refuses(problems readers.Problems, rule string) bool {
	if job.refusesAll || job.decodedByPart[rule].Failed(rule+".route") {
		return true
	}
	return problems.Failed(rule, rule+".route", rule+".mirror", rule+".mirrors")
}

func (job *virtualServiceJob) warnOfRulesAfter(catchAll int) {
	for i, rule := range job.vs.spec.Http {
		if i > catchAll && !job.isManaged(rule) {
			cause := jsonfield.Index("spec.http", catchAll) + " takes every request"
			job.inUse.Warn(UnreachableIstioRule, jsonfield.Index("spec.http", i), cause, "move this rule above it")
		}
	}
}
