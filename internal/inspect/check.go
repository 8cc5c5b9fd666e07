package inspect

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Report is the result of a check.
type Report struct {
	// Objects counts those of the kinds that are read.
	Objects int `json:"objects"`
	// Checked are the Rollouts that ask to be served or that a route object leads to; Ignored are the others.
	Checked  []input.ID      `json:"checked"`
	Ignored  []input.ID      `json:"ignored"`
	Problems []input.Problem `json:"problems"`
	// IgnoredProblems have a code that CheckOptions name, and are not among Problems.
	IgnoredProblems []input.Problem `json:"ignoredProblems,omitempty"`
	// Settings is the file that the settings were read from, if that is a rendered chart.
	Settings string `json:"chartSettings,omitempty"`
}

// CheckOptions are what a check needs beside the Input.
type CheckOptions struct {
	// IstioGateways are those that the Istio reader was given.
	IstioGateways []istio.Workload
	// Ignore are the codes of the Problems to leave out.
	Ignore []input.Code
}

// Check finds what a server would report, what Argo would refuse, steps that can never act, and what is not served.
func (in *Input) Check(o CheckOptions) Report {
	result := in.runChecks(o)
	ignored := o.ignoredAmong(result.Problems)
	if withSecrets := in.withStandInSecrets(ignored, o.IstioGateways); withSecrets != nil {
		// This time the routes behind those Secrets are checked too.
		result = withSecrets.runChecks(o)
		ignored = appendNew(ignored, o.ignoredAmong(result.Problems)...)
	}
	result.Objects = len(in.objects)
	result.Problems = foldAlike(slices.DeleteFunc(result.Problems, o.ignores))
	result.IgnoredProblems = ignored
	return result
}

// runChecks gives a Report whose Problems still include the ignored ones.
func (in *Input) runChecks(o CheckOptions) Report {
	sim := in.simulateBefore()
	c := newChecker(sim, o.IstioGateways)
	result := Report{Checked: []input.ID{}, Ignored: []input.ID{}, Settings: in.settingsChart}
	for _, r := range in.rollouts {
		if c.isOurs(r) {
			result.Checked = append(result.Checked, r.ID)
		} else {
			result.Ignored = append(result.Ignored, r.ID)
		}
	}
	problems := slices.Concat(
		c.checkServed(),
		c.checkHiddenRules(),
		c.checkArgo(),
		c.checkHeaders(),
		c.checkNewPaths(),
		c.checkPorts(),
		c.checkForwardedPorts(),
		c.checkAliases(),
		in.checkTrustedRanges(),
	)
	// The checks above need the simulation at Before, and the walk moves it on.
	walks := sim.walk()
	for i, r := range in.rollouts {
		// A misspelling may be the very reason why a Rollout is not ours.
		problems = append(problems, in.checkSpelling(r)...)
		if c.isOurs(r) {
			problems = append(problems, in.checkPods(r)...)
			problems = append(problems, checkSteps(r, walks[i])...)
		}
	}
	result.Problems = in.finishProblems(problems)
	failsCheck := func(p input.Problem) bool { return report.IsError(p) && !o.ignores(p) }
	if !slices.ContainsFunc(result.Problems, failsCheck) {
		result.Problems = append(result.Problems, c.checkAnythingServed()...)
	}
	return result
}
