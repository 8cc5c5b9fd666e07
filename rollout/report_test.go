package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestProblemsOfOneKindAreBounded(t *testing.T) {
	rep := report{object: Ref{KindRollout, ID{"ns", "app"}}}
	for i := range 1000 {
		rep.warn(CodeMissingPort, fmt.Sprint("a", i), "cause", "fix")
	}
	rep.fail(CodeMissingPort, "z", "an error", "fix")
	all := slices.Concat(rep.problems, rep.problems, []Problem{{Code: CodeNotServed, Object: rep.object, Cause: "start" + strings.Repeat("é", 1<<20) + "end"}})

	got := sortProblems(slices.Clone(all))
	equal(t, "number", len(got), maxProblems+3)
	equal(t, "the error", got[len(got)-2].Cause, "an error")
	equal(t, "the rest", got[len(got)-1].String(),
		"warning MissingPort: "+rep.object.String()+": at least 980 more Problems with this code are not listed; mend the listed ones first")
	if long := got[0].Cause; len(long) > maxMessage || !utf8.ValidString(long) || !strings.HasPrefix(long, "start") || !strings.HasSuffix(long, "end") {
		t.Errorf("the long cause is %.2000q", long)
	}

	equal(t, "merged with itself", sortProblems(slices.Concat(got, got)), got)
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	equal(t, "shuffled", sortProblems(all), got)
}

func TestSeriesBoundsItsSuggestions(t *testing.T) {
	for candidates, want := range map[int]int{10: maxProblems, 250: 2, 50_000: 1} {
		var rep report
		s := rep.series(CodeUnknownRule)
		for i := range 1000 {
			if s.next() {
				s.fail(fmt.Sprint(i), "cause", s.didYouMean("primray", slices.Repeat([]string{"primary"}, candidates), "otherwise"))
			}
		}
		s.end()
		equal(t, "suggestions", strings.Count(fmt.Sprint(rep.problems), "did you mean"), want)
		equal(t, "the rest", sortProblems(rep.problems)[maxProblems].standsFor(), 980)
	}
}
