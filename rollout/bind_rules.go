package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// rule is a base route with no host, whose backends are resolved.
type rule struct {
	name   string
	source input.Ref
	// field locates it in its source.
	field    string
	match    traffic.Match
	policy   traffic.Policy
	backends []ruleBackend
	mirrors  []ruleBackend
	// authServers has the one that policy.Auth asks, if any.
	authServers []ruleBackend
	// rollouts are those that its backends lead to, even where it answers by itself.
	rollouts []rolloutOfRule

	// rank, onOwnHost, protected and forwards are as in readers.Rule.
	rank      readers.Rank
	onOwnHost *traffic.Redirect
	protected bool
	forwards  bool
	// isDefaultName is as in its ruleSetSummary.
	isDefaultName bool
	// cost is that of one copy. See package cost.
	cost int
}

// rolloutOfRule is a Rollout that a rule leads to, and whether it trusts the rule.
type rolloutOfRule struct {
	id      input.ID
	trusted bool
}

func (r *rule) isTrustedBy(id input.ID) bool {
	return slices.Contains(r.rollouts, rolloutOfRule{id, true})
}

// allBackends are all that need a cluster.
func (r *rule) allBackends() []ruleBackend {
	return slices.Concat(r.backends, r.mirrors, r.authServers)
}

// followingBackend finds the rule's backend that follows a Rollout's steps.
func (r *rule) followingBackend(id input.ID) (ruleBackend, bool) {
	for _, backend := range r.backends {
		if backend.rollout == id && backend.followsSteps() {
			return backend, true
		}
	}
	return ruleBackend{}, false
}

// ruleBackend is a share of a rule. It is a lane of a Rollout, or a Service's cluster. If neither, it answers 500.
type ruleBackend struct {
	rollout input.ID
	lane    laneID

	cluster traffic.Cluster
	service unique.Handle[serviceBackend]

	weight uint32
	// percent is for a mirror.
	percent float64
	// The two differ where this joins a stable and a canary backend. Most backends have none, and so nil.
	headers, canaryHeaders *traffic.Headers
	// divertsAll makes a header route take the other backends' shares too, as under Argo's own routers.
	divertsAll bool
}

func (b *ruleBackend) setService(service serviceBackend) {
	b.cluster = service.cluster(variant(string(service.labels)))
	b.service = unique.Make(service)
}

func (b ruleBackend) followsSteps() bool {
	return b.rollout.Name != "" && b.lane.Value().side == catalog.BothSides
}

const leftOutFix = "correct the rule; it is left out until then"

// resolveRules is the stage that resolves a reader's rule set, once however many hosts it is on.
func (b *binder) resolveRules(id readers.RulesID) {
	given := b.read.PlacedRules(id)
	problems := report.List{Object: id.Source}
	var rules []*rule
	for _, one := range b.withoutManaged(given, &problems) {
		if r := b.resolveRule(&one, &problems); r != nil {
			rules = append(rules, r)
		}
	}
	b.report(problems.Problems...)
	if len(rules) == 0 {
		return
	}
	summary := ruleSetSummary{priority: readerPriority}
	if doc := b.objects.Document(id.Source); doc != nil {
		summary.created = doc.Created
	}
	b.addRuleSet(id, rules, summary)
}

// resolveRule is nil for a rule that is not served.
func (b *binder) resolveRule(given *readers.Rule, problems *report.List) *rule {
	route := given.BaseRoute
	r := &rule{
		name:      ruleName(route.Source, cmp.Or(route.Name, strings.TrimPrefix(route.Field, "spec."))),
		source:    route.Source,
		field:     route.Field,
		match:     route.Match,
		policy:    route.Policy,
		rank:      given.Rank,
		onOwnHost: given.OnOwnHost,
		protected: given.Protected,
		forwards:  given.Forwards,
	}
	b.resolveBackends(&route, r, problems)

	route.Host = hostname.Any // admitClaims validates the real ones.
	if err := route.Validate(); err != nil {
		if route.Match.Validate() != nil {
			problems.Fail(input.CodeUnservableRule, route.Field, err.Error(), leftOutFix)
			return nil
		}
		// The rule keeps its requests, which must not fall to a later one.
		problems.Fail(input.CodeUnservableRule, route.Field, err.Error(), "correct the rule; it answers 500 until then")
		r.refuse()
	}
	if r.policy.Respond != nil || r.policy.Redirect != nil {
		r.backends = nil
		r.mirrors = nil
	}
	return r
}

// ruleName is what access logs show.
func ruleName(source input.Ref, name string) string {
	kind := strings.ToLower(string(source.Kind))
	return strings.TrimSuffix(kind+"/"+source.ID.String()+"/"+name, "/")
}

// ruleSetSummary is as much of a rule set as it takes to admit it to a host. Most edits leave it as it is, and so
// wake no host's job.
type ruleSetSummary struct {
	created  time.Time
	priority int
	// pathPrefix is that of a Rollout's config.
	pathPrefix string
	// isDefaultName marks an internal name that the config has not asked for.
	isDefaultName bool
	// fields are where to report that it is refused.
	fields []string
	cost   int
	// needsHost says that a rule depends on the name of its host.
	needsHost bool
}

// maxRefusedFields is how many rules are refused one by one. More get one Problem, for the whole object.
const maxRefusedFields = 8

// addRuleSet completes the summary from the rules.
func (b *binder) addRuleSet(id readers.RulesID, rules []*rule, summary ruleSetSummary) {
	for _, r := range rules {
		r.cost = b.costOf(r)
		summary.cost += r.cost
		summary.fields = append(summary.fields, r.field)
		if r.onOwnHost != nil {
			summary.needsHost = true
		}
	}
	summary.fields = slices.Compact(summary.fields)
	if len(summary.fields) > maxRefusedFields {
		summary.fields = []string{""}
	}
	b.ruleSets.Add(id, rules)
	b.summaries.Add(id, &summary)
	if standIns := standInsFor(rules); len(standIns) > 0 {
		b.standIns.Add(id, standIns)
	}
}
