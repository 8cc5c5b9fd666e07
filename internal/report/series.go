package report

import (
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// maxCandidates bounds the names that one Series compares, after its first suggestion.
const maxCandidates = 500

// Series reports the errors of one code that a loop finds. Past MaxProblems it only counts them, which
// spares wording them. The loop's order must be fixed, or the Problems would differ from run to run.
//
//	for ... {
//		if isWrong && series.Next() {
//			series.Fail(field, cause, fix)
//		}
//	}
//	series.End()
type Series struct {
	list     *List
	code     input.Code
	found    int
	compared int
}

// Series starts one that adds to this List.
func (l *List) Series(code input.Code) *Series { return &Series{list: l, code: code} }

// Next counts a fault, and reports whether it is to be listed.
func (s *Series) Next() bool {
	s.found++
	return s.found <= MaxProblems
}

// Found is the number of faults so far.
func (s *Series) Found() int { return s.found }

// Fail lists the fault that Next has just counted.
func (s *Series) Fail(field, cause, fix string) { s.list.Fail(s.code, field, cause, fix) }

// DidYouMean is spelling.DidYouMean, until the Series has compared too many names.
func (s *Series) DidYouMean(name string, candidates []string, otherwise string) string {
	if s.compared >= maxCandidates {
		return otherwise
	}
	s.compared += len(candidates)
	return spelling.DidYouMean(name, candidates, otherwise)
}

// End adds a summary of the faults that were only counted.
func (s *Series) End() {
	if s.found > MaxProblems {
		k := kind{s.list.Object, s.code, input.Error}
		s.list.Problems = append(s.list.Problems, k.summary(s.found-MaxProblems))
	}
}
