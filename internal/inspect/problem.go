package inspect

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// The fields of a Rollout that Problems often name.
const (
	blueGreenField = "spec.strategy.blueGreen"
	canaryField    = "spec.strategy.canary"
	routingField   = canaryField + ".trafficRouting"
	stepsField     = canaryField + ".steps"
)

// newError keeps its texts whole, where a report.List would clip them: they may quote a long match,
// or a flag that the user is to copy.
func newError(object input.Ref, code input.Code, field, cause, fix string) input.Problem {
	return input.Problem{Code: code, Severity: input.Error, Object: object, Field: field, Cause: cause, Fix: fix}
}

func newWarning(object input.Ref, code input.Code, field, cause, fix string) input.Problem {
	p := newError(object, code, field, cause, fix)
	p.Severity = input.Warning
	return p
}

// warningAt is a warning with its file and line. finishProblems finds those only for the kinds that are read.
func warningAt(e *manifest.Entry, code input.Code, field, cause, fix string) input.Problem {
	p := newWarning(e.Ref, code, field, cause, fix)
	p.File = e.File
	p.Line = e.Line(field)
	return p
}

// finishProblems makes the list that a command prints. It adds the Problems of reading, drops the ignored ones,
// gives each its file and line, and sorts by those.
func (in *Input) finishProblems(problems []input.Problem) []input.Problem {
	all := []input.Problem{} // In JSON an empty list, and not null.
	for _, p := range slices.Concat(in.problems, problems) {
		if slices.Contains(in.ignore, p.Code) {
			continue
		}
		if file := in.files[p.Object]; file != nil && p.File == "" {
			p.File = file.Name
			p.Line = file.Line(p.Object, p.Field)
		}
		all = append(all, p)
	}
	slices.SortStableFunc(all, func(a, b input.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return all
}

// Unread gives only the Problems of reading the manifests and the settings.
func (in *Input) Unread() []input.Problem { return in.finishProblems(nil) }

// appendNew appends those of the Problems that the list does not have yet.
func appendNew(list []input.Problem, problems ...input.Problem) []input.Problem {
	for _, p := range problems {
		if !slices.Contains(list, p) {
			list = append(list, p)
		}
	}
	return list
}
