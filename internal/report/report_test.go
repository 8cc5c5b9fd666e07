package report

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func TestProblemsOfOneKindAreBounded(t *testing.T) {
	rep := List{Object: input.Ref{Kind: input.KindRollout, ID: input.ID{Namespace: "ns", Name: "app"}}}
	for i := range 1000 {
		rep.Warn(input.CodeMissingPort, fmt.Sprint("a", i), "cause", "fix")
	}
	rep.Fail(input.CodeMissingPort, "z", "an error", "fix")
	all := slices.Concat(
		rep.Problems,
		rep.Problems,
		[]input.Problem{{Code: input.CodeNotServed, Object: rep.Object, Cause: "start" + strings.Repeat("é", 1<<20) + "end"}},
	)

	got := Sort(slices.Clone(all))
	equal(t, "number", len(got), MaxProblems+3)
	equal(t, "the error", got[len(got)-2].Cause, "an error")
	equal(
		t,
		"the rest",
		got[len(got)-1].String(),
		"warning MissingPort: "+rep.Object.String()+": at least 980 more Problems with this code are not listed; mend the listed ones first",
	)
	if long := got[0].Cause; len(long) > limit.MaxMessage || !utf8.ValidString(long) ||
		!strings.HasPrefix(long, "start") ||
		!strings.HasSuffix(long, "end") {
		t.Errorf("the long cause is %.2000q", long)
	}

	equal(t, "merged with itself", Sort(slices.Concat(got, got)), got)
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	equal(t, "shuffled", Sort(all), got)
}

func TestSeriesBoundsItsSuggestions(t *testing.T) {
	for candidates, want := range map[int]int{10: MaxProblems, 250: 2, 50_000: 1} {
		var rep List
		s := rep.Series(input.CodeUnknownRule)
		for i := range 1000 {
			if s.Next() {
				s.Fail(fmt.Sprint(i), "cause", s.DidYouMean("primray", slices.Repeat([]string{"primary"}, candidates), "otherwise"))
			}
		}
		s.End()
		equal(t, "suggestions", strings.Count(fmt.Sprint(rep.Problems), "did you mean"), want)
		equal(t, "the rest", summarized(Sort(rep.Problems)[MaxProblems]), 980)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
