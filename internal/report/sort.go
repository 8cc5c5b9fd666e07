package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// MaxProblems is how many are listed for each object, code and severity, so that a flood of one kind hides no other.
const MaxProblems = 20

// kind is what MaxProblems applies to.
type kind struct {
	object   input.Ref
	code     input.Code
	severity input.Severity
}

// A summary is the one Problem that stands for those past the limit. Its count is a lower bound,
// because lists that were cut are merged, and may overlap.
const (
	summaryCause = "at least %d more Problems with this code are not listed"
	summaryFix   = "mend the listed ones first"
)

func (k kind) summary(unlisted int) input.Problem {
	cause := fmt.Sprintf(summaryCause, unlisted)
	return input.Problem{Code: k.code, Severity: k.severity, Object: k.object, Cause: cause, Fix: summaryFix}
}

func isSummary(p input.Problem) bool { return p.Fix == summaryFix }

// summarized is the count in a summary, or 0 for any other Problem.
func summarized(p input.Problem) int {
	n := 0
	if isSummary(p) {
		_, _ = fmt.Sscanf(p.Cause, summaryCause, &n) // It was written with this format.
	}
	return n
}

// Sort orders Problems in place and applies the limits. It also drops repeats, as a rule gives the same
// Problem on each of its hosts. The result does not depend on the order given, and may be sorted again.
func Sort(problems []input.Problem) []input.Problem {
	for i := range problems {
		clip(&problems[i])
	}
	slices.SortFunc(problems, compare)
	problems = slices.Compact(problems)
	if len(problems) <= MaxProblems {
		return problems
	}
	var kept []input.Problem
	found := map[kind]int{}
	unlisted := map[kind]int{}
	for _, p := range problems {
		k := kind{p.Object, p.Code, p.Severity}
		if n := summarized(p); n > 0 {
			unlisted[k] = max(unlisted[k], n)
			continue
		}
		found[k]++
		if found[k] <= MaxProblems {
			kept = append(kept, p)
		} else {
			unlisted[k] = max(unlisted[k], found[k]-MaxProblems)
		}
	}
	for k, n := range unlisted {
		kept = append(kept, k.summary(n))
	}
	slices.SortFunc(kept, compare)
	return kept
}

// compare orders by object, then by field. An object's summaries come last.
func compare(a, b input.Problem) int {
	switch {
	case a.Object != b.Object:
		return CompareRefs(a.Object, b.Object)
	case isSummary(a) && !isSummary(b):
		return 1
	case !isSummary(a) && isSummary(b):
		return -1
	case a.Field != b.Field:
		return cmp.Compare(a.Field, b.Field)
	}
	return cmp.Or(
		cmp.Compare(a.Code, b.Code),
		cmp.Compare(a.Cause, b.Cause),
		cmp.Compare(a.Fix, b.Fix),
		cmp.Compare(a.Severity, b.Severity),
		cmp.Compare(a.Rule, b.Rule),
	)
}

// CompareRefs orders objects by namespace, name and kind.
func CompareRefs(a, b input.Ref) int {
	return cmp.Or(a.Compare(b.ID), cmp.Compare(a.Kind, b.Kind))
}
