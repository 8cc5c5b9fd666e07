package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/limit"
)

// Problems reach logs, Events and every answer of the admin API, so their number and size are bounded.
const (
	// maxProblems is for each object, code and severity, so that a flood of one kind hides no other.
	maxProblems = 20
	maxField    = 512
	maxMessage  = 1024
	// maxCandidates bounds the names that one series compares, after its first suggestion.
	maxCandidates = 500
)

// report collects the Problems of one object.
type report struct {
	object   Ref
	problems []Problem
}

func (r *report) fail(code Code, field, cause, fix string) {
	p := Problem{Code: code, Severity: Error, Object: r.object, Field: field, Cause: cause, Fix: fix}
	p.clip()
	r.problems = append(r.problems, p)
}

func (r *report) warn(code Code, field, cause, fix string) {
	r.fail(code, field, cause, fix)
	r.problems[len(r.problems)-1].Severity = Warning
}

func (p *Problem) clip() {
	p.Field = limit.Clip(p.Field, maxField)
	p.Cause = limit.Clip(p.Cause, maxMessage)
	p.Fix = limit.Clip(p.Fix, maxMessage)
}

func isError(p Problem) bool { return p.Severity == Error }

// series reports the errors of one code that a loop finds, and past maxProblems only counts them.
// The loop's order must be fixed, or the Problems would differ from run to run.
type series struct {
	rep      *report
	code     Code
	found    int
	compared int
}

func (r *report) series(code Code) *series { return &series{rep: r, code: code} }

// next counts a fault, and reports whether it is to be listed.
func (s *series) next() bool {
	s.found++
	return s.found <= maxProblems
}

func (s *series) fail(field, cause, fix string) { s.rep.fail(s.code, field, cause, fix) }

func (s *series) didYouMean(name string, candidates []string, otherwise string) string {
	if s.compared >= maxCandidates {
		return otherwise
	}
	s.compared += len(candidates)
	return didYouMean(name, candidates, otherwise)
}

// end says how many faults were only counted.
func (s *series) end() {
	if s.found > maxProblems {
		s.rep.problems = append(s.rep.problems, problemKind{s.rep.object, s.code, Error}.rest(s.found-maxProblems))
	}
}

// problemKind is what maxProblems applies to.
type problemKind struct {
	object   Ref
	code     Code
	severity Severity
}

// The count is a lower bound, as lists that were cut are merged and may overlap.
const (
	restCause = "at least %d more Problems with this code are not listed"
	restFix   = "mend the listed ones first"
)

// rest is the Problem that stands for those past the limit.
func (k problemKind) rest(n int) Problem {
	return Problem{Code: k.code, Severity: k.severity, Object: k.object, Cause: fmt.Sprintf(restCause, n), Fix: restFix}
}

// standsFor is the n that rest was given, or 0 for any other Problem.
func (p Problem) standsFor() int {
	n := 0
	if p.Fix == restFix {
		_, _ = fmt.Sscanf(p.Cause, restCause, &n) // rest wrote it
	}
	return n
}

// sortProblems also drops repeats, as a rule gives the same Problem on each of its hosts, and
// applies the limits. Its result does not depend on the order given, and may be given to it again.
func sortProblems(problems []Problem) []Problem {
	for i := range problems {
		problems[i].clip()
	}
	slices.SortFunc(problems, compareProblems)
	problems = slices.Compact(problems)
	if len(problems) <= maxProblems {
		return problems
	}
	var kept []Problem
	found := map[problemKind]int{}
	unlisted := map[problemKind]int{}
	for _, p := range problems {
		kind := problemKind{p.Object, p.Code, p.Severity}
		if n := p.standsFor(); n > 0 {
			unlisted[kind] = max(unlisted[kind], n)
			continue
		}
		found[kind]++
		if found[kind] <= maxProblems {
			kept = append(kept, p)
		} else {
			unlisted[kind] = max(unlisted[kind], found[kind]-maxProblems)
		}
	}
	for kind, n := range unlisted {
		kept = append(kept, kind.rest(n))
	}
	slices.SortFunc(kept, compareProblems)
	return kept
}

// compareProblems puts last, for each object, those that only give a count.
func compareProblems(a, b Problem) int {
	if a.Object != b.Object {
		return a.Object.compare(b.Object)
	}
	switch {
	case a.Fix == restFix && b.Fix != restFix:
		return 1
	case a.Fix != restFix && b.Fix == restFix:
		return -1
	case a.Field != b.Field:
		return cmp.Compare(a.Field, b.Field)
	}
	return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Fix, b.Fix),
		cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Rule, b.Rule))
}

func (r Ref) compare(other Ref) int {
	return cmp.Or(r.Compare(other.ID), cmp.Compare(r.Kind, other.Kind))
}
