package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// Report is the result of a check.
type Report struct {
	// Objects counts those of the kinds that are read.
	Objects int `json:"objects"`
	// Checked are the Rollouts that ask to be served or that a route object leads to; Ignored are the others.
	Checked  []rollout.ID      `json:"checked"`
	Ignored  []rollout.ID      `json:"ignored"`
	Problems []rollout.Problem `json:"problems"`
	// IgnoredProblems have a code that CheckOptions name, and are not among Problems.
	IgnoredProblems []rollout.Problem `json:"ignoredProblems,omitempty"`
	// Settings is the file that the settings were read from, if that is a rendered chart.
	Settings string `json:"chartSettings,omitempty"`
}

// CheckOptions are what a check needs beside the Input.
type CheckOptions struct {
	// IstioGateways are those that the Istio reader was given.
	IstioGateways []istio.Workload
	Ignore        []rollout.Code
}

// Check finds what a server would report, what Argo would refuse, steps that can never act, and what is not served.
func (in *Input) Check(o CheckOptions) Report {
	report := in.check(o)
	ignored := func(p rollout.Problem) bool { return slices.Contains(o.Ignore, p.Code) }
	found := slices.DeleteFunc(slices.Clone(report.Problems), func(p rollout.Problem) bool { return !ignored(p) })
	// A listener without its Secret serves nothing, so all that is behind it would go unchecked.
	if withSecrets := in.withStandInSecrets(found, o.IstioGateways); withSecrets != nil {
		report = withSecrets.check(o)
		for _, p := range report.Problems {
			if ignored(p) && !slices.Contains(found, p) {
				found = append(found, p)
			}
		}
	}
	report.Objects = len(in.objects)
	report.Problems = fold(slices.DeleteFunc(report.Problems, ignored))
	report.IgnoredProblems = found
	return report
}

func (in *Input) check(o CheckOptions) Report {
	s, _ := in.at(Before) // It fails only for a step.
	report := Report{Checked: []rollout.ID{}, Ignored: []rollout.ID{}, Settings: in.settingsChart}
	for _, r := range in.rollouts {
		if s.State(r.ID) == nil {
			report.Ignored = append(report.Ignored, r.ID)
		} else {
			report.Checked = append(report.Checked, r.ID)
		}
	}
	v := newSurvey(s, o.IstioGateways)
	// The walk moves the scene on, so it comes last.
	problems := slices.Concat(v.passedOver(), hiddenRules(s), v.refusedByArgo(), v.droppedHeaders(), v.foreignPorts())
	for i, walk := range in.walk(s) {
		r := in.rollouts[i]
		// A misspelling may be the very reason why a Rollout does not look like ours.
		problems = append(problems, in.checkSpelling(r)...)
		if _, ours := slices.BinarySearchFunc(report.Checked, walk.ID, rollout.ID.Compare); ours {
			problems = append(problems, in.checkPods(r)...)
			problems = append(problems, checkSteps(r, walk)...)
		}
	}
	report.Problems = in.locate(problems)
	failed := slices.ContainsFunc(report.Problems, func(p rollout.Problem) bool {
		return p.Severity == rollout.Error && !slices.Contains(o.Ignore, p.Code)
	})
	if !failed {
		report.Problems = append(report.Problems, v.nothingServed()...)
	}
	return report
}

func (in *Input) checkPods(r *rollout.Rollout) []rollout.Problem {
	template, known := in.templateOf(r)
	p := rollout.Problem{Code: NoPreStop, Severity: rollout.Warning, Object: r.Ref, Field: "spec.template.spec.containers",
		Cause: "no container has a preStop delay, so a pod may stop serving before the proxies hear of its end",
		Fix:   "add lifecycle: {preStop: {sleep: {seconds: 5}}}"}
	if ref := r.Spec.WorkloadRef; !known {
		p.Code, p.Field, p.Fix = UnknownWorkload, "spec.workloadRef", "pass its file too"
		p.Cause = fmt.Sprintf("%s %s is not among the manifests, so its labels, ports and preStop delay are not checked", ref.Kind, ref.Name)
	} else if slices.ContainsFunc(template.Containers, func(c rollout.Container) bool { return c.PreStop }) {
		return nil
	} else if ref != nil {
		p.Object.Kind, p.Object.Name = ref.Kind, ref.Name
	}
	return []rollout.Problem{p}
}

func checkSteps(r *rollout.Rollout, walk Walk) (problems []rollout.Problem) {
	fail := func(code rollout.Code, field, cause, fix string) {
		problems = append(problems, rollout.Problem{Code: code, Severity: rollout.Error, Object: r.Ref, Field: field, Cause: cause, Fix: fix})
	}
	steps := r.Steps()
	for i, step := range steps {
		at := fmt.Sprintf("spec.strategy.canary.steps[%d]", i)
		for field, name := range routesSetBy(step) {
			// A route lasts until another step names it. Row 0 is the stage before the first step.
			end := i + 1
			for end < len(steps) && !names(steps[end], name) {
				end++
			}
			rows := walk.Rows[i+1 : end+1]
			if find(rows[0], name) < 0 {
				continue
			}
			rows = slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return !row.Managed[find(row, name)].Live })
			if len(rows) == 0 {
				fail(NoCanaryPods, at+field, fmt.Sprintf("the canary has no pod for as long as route %q is set, so it never acts", name),
					"put setCanaryScale: {replicas: 1} before it")
				continue
			}
			for _, match := range rows[0].Managed[find(rows[0], name)].Matches {
				if !slices.ContainsFunc(rows, func(row Row) bool { return hider(row, name, match) == "" }) {
					fail(HiddenMatch, at+field+".match", fmt.Sprintf("route %q comes first and takes every request with %s", hider(rows[0], name, match), match.Describe()),
						"change their order in managedRoutes, or narrow the first")
				}
			}
		}
	}
	return problems
}

// routesSetBy yields the field and the name of each route that a step sets, if it has the last word on that name.
func routesSetBy(step rollout.Step) func(yield func(field, name string) bool) {
	return func(yield func(string, string) bool) {
		h, m := step.SetHeaderRoute, step.SetMirrorRoute
		if h != nil && len(h.Match) > 0 && (m == nil || m.Name != h.Name) && !yield(".setHeaderRoute", h.Name) {
			return
		}
		if m != nil && len(m.Match) > 0 {
			yield(".setMirrorRoute", m.Name)
		}
	}
}

func names(step rollout.Step, route string) bool {
	return step.SetHeaderRoute != nil && step.SetHeaderRoute.Name == route || step.SetMirrorRoute != nil && step.SetMirrorRoute.Name == route
}

func find(row Row, name string) int {
	return slices.IndexFunc(row.Managed, func(m rollout.ManagedRoute) bool { return m.Name == name })
}

// hider names the managed route before the named one that takes all of a match, if there is one.
func hider(row Row, name string, match rollout.Match) string {
	for _, earlier := range row.Managed[:find(row, name)] {
		if slices.ContainsFunc(earlier.Matches, func(m rollout.Match) bool { return covers(m, match) }) {
			return earlier.Name
		}
	}
	return ""
}

// hiddenRules finds the rules of Rollouts that no request reaches on any host.
func hiddenRules(s *scene) (problems []rollout.Problem) {
	type hidden struct{ route, by rollout.Route }
	var suspects []hidden
	reached, live := map[string]bool{}, map[rollout.ID]bool{}
	for _, g := range s.Gateways() {
		for _, table := range s.Plan(g.Name).Tables {
			for _, host := range table.Hosts {
				for i, route := range host.Routes {
					if route.Rollout.Name == "" {
						continue
					}
					if by := slices.IndexFunc(host.Routes[:i], func(earlier rollout.Route) bool { return covers(earlier.Match, route.Match) }); by >= 0 {
						suspects = append(suspects, hidden{route, host.Routes[by]})
					} else {
						reached[route.Name], live[route.Rollout] = true, true
					}
				}
			}
		}
	}
	for _, h := range suspects {
		if reached[h.route.Name] {
			continue
		}
		reached[h.route.Name] = true
		p := rollout.Problem{Code: HiddenRule, Severity: rollout.Warning, Object: h.route.Source,
			Cause: fmt.Sprintf("%s comes first and takes every request that %s would", h.by.Name, h.route.Name), Fix: "change their order, or narrow the first"}
		// A rule with no name is called by its field.
		if last := h.route.Name[strings.LastIndex(h.route.Name, "/")+1:]; strings.HasSuffix(last, "]") {
			p.Field = "spec." + last
		}
		if !live[h.route.Rollout] {
			p.Severity, p.Cause = rollout.Error, p.Cause+", so no request reaches Rollout "+h.route.Rollout.String()
		}
		problems = append(problems, p)
	}
	return problems
}
