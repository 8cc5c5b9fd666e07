package rollout

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// checkTimeout warns of a timeout that no rule gets.
func (b *binding) checkTimeout(problems *report.List) {
	c := &b.profile.Config
	if (c.Timeout > 0 || c.NoIdleTimeout) && !b.hasConfigRule {
		problems.Warn(codeTimeoutUnused, c.Field("timeout"),
			"applies to hosts and internal names, and this Rollout is served only through route objects",
			"set the timeout on their rules")
	}
}

// checkGuardedRules warns of a rule that takes away the id by which a request's tries are sampled and told apart.
func (b *binding) checkGuardedRules(uses []*hostUse, problems *report.List) {
	c := &b.profile.Config
	if c.Guard == nil {
		return
	}
	for _, use := range uses {
		for _, r := range use.following {
			backend, _ := r.followingBackend(b.profile.Ref.ID)
			edits := []*traffic.Headers{&r.policy.Headers, backend.headers, backend.canaryHeaders}
			if slices.ContainsFunc(edits, replacesRequestID) {
				problems.Warn(codeCannotGuard, c.Field("guard"),
					"rule "+r.name+" sets or removes x-request-id, so its requests cannot be judged", "remove that edit")
			}
		}
	}
}

func replacesRequestID(h *traffic.Headers) bool {
	if h == nil {
		return false
	}
	isID := func(name string) bool { return strings.EqualFold(name, "x-request-id") }
	setsID := slices.ContainsFunc(h.Request.Set, func(set traffic.Header) bool { return isID(set.Name) })
	return setsID || slices.ContainsFunc(h.Request.Remove, isID)
}

// checkRescuedRules warns of each of the Rollout's own rules that is not rescued.
func (b *binding) checkRescuedRules(uses []*hostUse, problems *report.List) {
	c := &b.profile.Config
	if c.Rescue == nil || b.profile.BlueGreen {
		return
	}
	anyIsSafe := false
	for _, use := range uses {
		for _, r := range use.following {
			if !r.takesAnyOf(c.Rescue.Methods) {
				continue
			}
			anyIsSafe = true
			backend, _ := r.followingBackend(b.profile.Ref.ID)
			if o := r.rescueObstacle(backend, c.Rescue); o.cause != "" {
				problems.Warn(codeCannotRescue, c.Field("rescue"), "rule "+r.name+" "+o.cause, o.fix)
			}
		}
	}
	if !anyIsSafe && b.trustedRules.routes > 0 {
		problems.Warn(codeCannotRescue, c.Field("rescue"),
			"no rule of the Rollout's own takes "+strings.Join(c.Rescue.Methods, " or "),
			"list in rescue.methods what is safe to send twice; every gRPC call is a POST")
	}
}

// takesAnyOf is false if the rule is only for other methods. It does not look into a regex.
func (r *rule) takesAnyOf(methods []string) bool {
	if r.source.Kind == input.KindGRPCRoute {
		return slices.Contains(methods, http.MethodPost)
	}
	for _, c := range r.match.Headers {
		if c.Name == ":method" && c.Op == traffic.Exact && !c.Invert && !c.IgnoreCase {
			return slices.Contains(methods, c.Value)
		}
	}
	return true
}

// rescueObstacle is why a rule that follows the steps is not rescued, or not in full.
type rescueObstacle struct {
	cause, fix string
	// partial says that errors are still rescued.
	partial bool
}

// rescueObstacle is zero if there is none.
func (r *rule) rescueObstacle(backend ruleBackend, rescue *traffic.Rescue) rescueObstacle {
	var o rescueObstacle
	switch {
	case r.weightedBackends() > 1:
		o.cause = "shares its requests with another backend, so it is not rescued"
		o.fix = "give that backend a rule of its own"
	case !backend.sameHeadersOnBothSides():
		o.cause = "edits headers differently for stable and the canary, so it is not rescued"
		o.fix = "move those edits to the rule, or give both backends the same"
	case r.policy.Retry != nil && r.policy.Retry.Attempts == 0:
		o.cause = "turns retries off, so it is not rescued"
		o.fix = "allow it one retry"
	case r.policy.Timeout > 0 && rescue.After >= r.policy.Timeout:
		o.cause = fmt.Sprintf("times out at %s, so a hang is never rescued after %s", r.policy.Timeout, rescue.After)
		o.fix = "lower rescue.after, to leave stable the time to answer"
		o.partial = true
	}
	return o
}

func (r *rule) weightedBackends() int {
	n := 0
	for _, backend := range r.backends {
		if backend.weight > 0 {
			n++
		}
	}
	return n
}

func (b ruleBackend) sameHeadersOnBothSides() bool {
	stable := b.destination(clusterShare{stable: true})
	canary := b.destination(clusterShare{})
	return sameHeaders(&stable.Headers, &canary.Headers)
}
