package flow

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// library counts the words of some texts, but for those that the text "stop" lists.
type library struct {
	graph  Graph
	texts  map[string]string
	change *Signal[string]
	counts map[string]int
}

func newLibrary() *library {
	l := &library{texts: map[string]string{}, counts: map[string]int{}}
	g := &l.graph
	l.change = NewSignal[string](g)
	uses, stopped := NewIndex[string, string](g), NewIndex[string, struct{}](g)
	// This stage reads what a later one adds, which costs runs but must not change the result.
	Each(g, func(word string) {
		delete(l.counts, word)
		if n := uses.Len(word); n > 0 && !stopped.Has(word) {
			l.counts[word] = n
		}
	}, uses)
	Each(g, func(name string) {
		for word := range strings.FieldsSeq(l.texts[name]) {
			uses.Add(word, name)
		}
	}, l.change)
	Once(g, func() {
		l.change.Read("stop")
		for word := range strings.FieldsSeq(l.texts["stop"]) {
			stopped.Add(word, struct{}{})
		}
	})
	return l
}

// write returns the number of jobs that it took.
func (l *library) write(name, text string) int {
	before := l.graph.Runs()
	l.texts[name] = text
	l.change.Touch(name)
	l.graph.Run()
	return l.graph.Runs() - before
}

func TestOnlyValuesThatDifferWakeJobs(t *testing.T) {
	l := newLibrary()
	l.write("a", "x y z")
	l.write("stop", "y")
	for _, c := range []struct {
		what, name, text string
		runs             int
	}{
		{"the same words", "a", "z x y", 1},
		{"one more word", "a", "z x y w", 2},
		{"a word in another text", "b", "w", 2},
	} {
		if runs := l.write(c.name, c.text); runs != c.runs {
			t.Errorf("%s: %d jobs ran, want %d", c.what, runs, c.runs)
		}
	}
}

func TestAnyHistoryEndsAsAFreshGraphDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	l := newLibrary()
	for range 2000 {
		var words []string
		for range r.IntN(4) {
			words = append(words, string(rune('a'+r.IntN(5))))
		}
		l.write([]string{"one", "two", "three", "stop"}[r.IntN(4)], strings.Join(words, " "))

		want := map[string]int{}
		for _, text := range l.texts {
			for word := range strings.FieldsSeq(text) {
				if !slices.Contains(strings.Fields(l.texts["stop"]), word) {
					want[word]++
				}
			}
		}
		if !maps.Equal(l.counts, want) {
			t.Fatalf("the texts %q give %v, want %v", l.texts, l.counts, want)
		}
	}
	for name := range l.texts {
		l.write(name, "")
	}
	if size := l.graph.Size(); size != 1 {
		t.Errorf("%d things are read, want only the text of stopped words", size)
	}
}
