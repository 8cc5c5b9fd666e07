package spelling

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// tableDistance is the textbook form of editDistance.
func tableDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			d[i][j] = min(d[i-1][j], d[i][j-1], d[i-1][j-1]) + 1
			if a[i-1] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-1][j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}

func TestNearnessAgreesWithTheTable(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	word := func(longest int) string {
		letters := make([]byte, 1+rng.IntN(longest))
		for i := range letters {
			letters[i] = "abc"[rng.IntN(3)]
		}
		return string(letters)
	}
	for i := range 10_000 {
		longest := []int{4, 10, 64}[i%3]
		a := word(longest)
		b := word(longest)
		want := tableDistance(a, b)
		holds := min(len(a), len(b)) > 2 && (strings.Contains(a, b) || strings.Contains(b, a))
		got, near := nearness(a, b)
		if editDistance(a, b) != want || near != (holds || want <= max(1, max(len(a), len(b))/3)) || near && got != want {
			t.Fatalf("%s and %s: got %d and %v, but the distance is %d", a, b, got, near, want)
		}
	}
}

func TestNearestFindsATypoInALongName(t *testing.T) {
	long := strings.Repeat("abc", 40)
	want := long + "-primary-" + long
	if got := Nearest(long+"-prmiary-"+long, []string{long + "-other-" + long, want}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// BenchmarkNearest compares a name with 1,000 of the longest, which differ from it over 64 bytes.
func BenchmarkNearest(b *testing.B) {
	long := strings.Repeat("a", 185)
	var candidates []string
	for i := range 1000 {
		candidates = append(candidates, fmt.Sprintf("%s%064d", long, i))
	}
	for b.Loop() {
		Nearest(long+strings.Repeat("b", 64), candidates)
	}
}
