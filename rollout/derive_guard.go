package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// guard gives the config's guard, with the trial that the state calls for.
func (d *deriver) guard(s *traffic.State) *traffic.Guard {
	config := &d.binding.profile.Config
	if config.Guard == nil {
		return nil
	}
	g := *config.Guard
	status := &d.rollout.Status
	updating := status.StableRS != "" && status.CurrentPodHash != "" && !s.Promoted
	if !updating || s.Aborted {
		return &g
	}
	trial := &traffic.Trial{
		ID:     trialID(g, s, status.CurrentPodHash, status.StableRS),
		Canary: status.CurrentPodHash,
		Stable: status.StableRS,
		Kind:   d.trialKind(s),
		Sticky: config.Sticky != traffic.Sticky{},
		Steps:  max(d.rollout.trialSteps(), 1),
		Routes: max(d.binding.trustedRules.routes, 1),
	}
	trial.ReportsOnly = d.whyGuardOnlyReports(trial.Kind)
	if trial.ReportsOnly == "" {
		trial.Plugin = d.rollout.pluginName()
	}
	g.Trial = trial
	return &g
}

func (d *deriver) trialTraffic(g *traffic.Guard) trialTraffic {
	if g == nil || g.Trial == nil || d.readyPods(g.Trial.Canary) == 0 {
		return trialTraffic{}
	}
	return trialTraffic{id: g.Trial.ID, kind: g.Trial.Kind, sample: g.Sample}
}

// trialID covers all that would make earlier evidence unfit. Readiness is left out, so that a canary which
// crashes now and then keeps its record.
func trialID(g traffic.Guard, s *traffic.State, canary, stable string) string {
	g.ReportOnly = false
	digest := xxhash.New()
	fmt.Fprintln(digest, s.ID, s.UID, canary, stable, s.Asked, g)
	for _, route := range s.Managed {
		if copies(route) {
			fmt.Fprintln(digest, route.Name, route.Matches, route.Percent)
		}
	}
	return fmt.Sprintf("%08x", uint32(digest.Sum64()))
}

func copies(route traffic.ManagedRoute) bool {
	return route.Kind == traffic.MirrorRoute && route.Percent > 0
}

func (d *deriver) trialKind(s *traffic.State) traffic.TrialKind {
	r := d.rollout
	hasShare := func(hash string) bool {
		return slices.ContainsFunc(s.Asked, func(share traffic.Share) bool { return share.Group == hash })
	}
	canary := hasShare(r.Status.CurrentPodHash)
	switch {
	case canary && !hasShare(r.Status.StableRS):
		return traffic.Alone
	case r.isBlueGreen():
		return traffic.Apart
	case canary || slices.ContainsFunc(s.Managed, copies):
		return traffic.SideBySide
	}
	return traffic.Idle
}

// trialSteps counts the steps that start a trial.
func (r argoRollout) trialSteps() int {
	n := 0
	for _, step := range r.Steps() {
		if step.SetWeight != nil || step.SetMirrorRoute != nil {
			n++
		}
	}
	return n
}

// whyGuardOnlyReports is empty if the plugin is to abort on a fail.
func (d *deriver) whyGuardOnlyReports(kind traffic.TrialKind) string {
	r := d.rollout
	switch {
	case d.binding.profile.Config.Guard.ReportOnly:
		return "reportOnly is set"
	case r.isBlueGreen():
		return "blue-green has no plugin to abort it"
	case r.pluginName() == "":
		return "the Rollout does not name the plugin"
	case kind == traffic.Alone:
		return "at full weight there is nothing to compare with"
	case !r.isTakingSteps(d.view):
		return "Argo is skipping the steps"
	}
	return ""
}

// checkGuard warns, before any update, of a guard that could stop none. In one, it warns if stable is gone.
func (d *deriver) checkGuard(s *traffic.State) {
	if s.Guard == nil || len(d.binding.gateways) == 0 {
		return
	}
	field := d.binding.profile.Config.Field("guard")
	if d.binding.isOnlyForwarded() {
		d.problems.Warn(codeCannotGuard, field, onlyForwarded+"the guard has nothing to judge", onlyForwardedFix)
		return
	}
	if cause, fix := d.guardObstacle(); cause != "" {
		d.problems.Warn(codeCannotGuard, field, cause, fix)
	}
	if d.rollout.isBlueGreen() && d.missesPreview() {
		d.problems.Warn(codeCannotGuard, field,
			"no rule of the Rollout's own leads to its preview, so the guard sees nothing of it before the switch",
			"route a host to previewService in an HTTPRoute or a VirtualService, and send it requests;"+
				" or use the verdict only in postPromotionAnalysis")
	}
	if t := s.Guard.Trial; t != nil && t.Kind == traffic.SideBySide && d.readyPods(t.Stable) == 0 {
		d.problems.Warn(codeCannotGuard, field, "stable has no ready pod to compare with", "bring a stable pod back")
	}
}

func (d *deriver) guardObstacle() (cause, fix string) {
	const useTemplate = "act on the verdict with the AnalysisTemplate rollout-xds-guard, and set reportOnly: true"
	r := d.rollout
	g := d.binding.profile.Config.Guard
	aborts := !g.ReportOnly
	waits := r.timeSideBySide()
	switch {
	case r.isBlueGreen() && aborts:
		return "the guard cannot abort a blue-green Rollout", useTemplate
	case r.isBlueGreen() && !d.binding.hasTrustedLane(func(laneSpec) bool { return true }):
		return "only rules of other namespaces lead here, and the guard does not count their requests",
			"set hosts, or give it a rule in its namespace"
	case r.isBlueGreen(), d.binding.isRefused():
		return "", ""
	case d.binding.trustedRules.routes == 0:
		return "no rule of the Rollout's own follows the steps, so the guard has nothing to compare",
			"set hosts, or give a rule in its namespace both the stable and the canary backend"
	case r.pluginName() == "" && aborts:
		return "the guard cannot abort a Rollout that does not name the plugin",
			"add " + input.PluginName + " to trafficRouting.plugins, or " + useTemplate
	case waits == 0:
		return "no step waits while both revisions get requests, so the guard has no time to compare them",
			"put a pause or an analysis after a setWeight below the full weight, or after a setMirrorRoute"
	case waits <= g.Warmup:
		const format = "the pauses end after %s, within the warmup of %s, so a canary that is slow or hangs is promoted"
		return fmt.Sprintf(format, waits, g.Warmup), "pause for longer, or lower guard.warmup"
	}
	return "", ""
}

// missesPreview is true if a blue-green Rollout's preview can get no request that counts, and that matters.
func (d *deriver) missesPreview() bool {
	strategy := d.rollout.Spec.Strategy.BlueGreen
	if strategy.PostPromotionAnalysis != nil && strategy.PrePromotionAnalysis == nil {
		return false
	}
	return !d.binding.hasTrustedLane(func(spec laneSpec) bool {
		// A Service that the Rollout does not name may select just its preview.
		maySelectPreview := spec.side == catalog.BothSides && spec.stable.filter.labels != ""
		return spec.side == catalog.CanarySide || spec.side == catalog.PinnedSide || maySelectPreview
	})
}

// hasTrustedLane looks only at those that take requests.
func (b *binding) hasTrustedLane(fits func(laneSpec) bool) bool {
	for _, use := range b.gateways {
		for id, trusted := range use.lanes {
			if spec := id.Value(); trusted && spec.stable.filter.protocol != tcp && fits(spec) {
				return true
			}
		}
	}
	return false
}

// timeSideBySide adds up the steps during which the canary has a part of the requests, or copies.
func (r argoRollout) timeSideBySide() time.Duration {
	var sum time.Duration
	var weight int32
	mirrors := map[string]bool{}
	for _, step := range r.Steps() {
		if step.SetWeight != nil {
			weight = *step.SetWeight
		}
		if m := step.SetMirrorRoute; m != nil {
			delete(mirrors, m.Name)
			if len(m.Match) > 0 && ptr.Deref(m.Percentage, 100) > 0 {
				mirrors[m.Name] = true
			}
		}
		canaryHasSome := weight > 0 || len(mirrors) > 0
		if canaryHasSome && weight < r.MaxWeight() {
			sum = min(sum+durationOf(step), unknownDuration)
		}
	}
	return sum
}

// unknownDuration is longer than any warmup.
const unknownDuration = 1000 * time.Hour

func durationOf(step input.Step) time.Duration {
	if step.Analysis != nil || step.Experiment != nil || step.Plugin != nil {
		return unknownDuration
	}
	if step.Pause == nil {
		return 0
	}
	d, err := valid.ParsePause(string(step.Pause.Duration))
	if err != nil {
		return unknownDuration // With no duration, Argo waits for a promote.
	}
	return min(max(d, 0), unknownDuration)
}
