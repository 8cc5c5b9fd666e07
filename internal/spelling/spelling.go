// Package spelling finds the name that a user most likely meant.
package spelling

import (
	"fmt"
	"math"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/valid"
)

// Nearest returns the candidate that name is most likely a misspelling of, or "" if none is close.
// The order of the candidates does not matter. Its cost is linear in their length.
func Nearest(name string, candidates []string) string {
	if name == "" || len(name) > valid.MaxName {
		return ""
	}
	a := strings.ToLower(name)
	best := ""
	least := math.MaxInt
	for _, c := range candidates {
		if c == "" || len(c) > 2*valid.MaxName {
			continue
		}
		d, near := nearness(a, strings.ToLower(c))
		if !near {
			continue
		}
		winsTie := d == least && c < best
		if d < least || winsTie {
			best = c
			least = d
		}
	}
	return best
}

// DidYouMean words the nearest candidate as a fix. If none is close, it returns otherwise.
func DidYouMean(name string, candidates []string, otherwise string) string {
	if nearest := Nearest(name, candidates); nearest != "" {
		return Suggest(nearest)
	}
	return otherwise
}

// Suggest words a name as a fix.
func Suggest(name string) string { return fmt.Sprintf("did you mean %q?", name) }

// nearness is true if one name holds the other, or if at most a third of the longer one must be edited.
func nearness(a, b string) (distance int, near bool) {
	if len(a) > len(b) {
		a, b = b, a
	}
	if len(a) > 2 && strings.Contains(b, a) {
		return len(b) - len(a), true
	}
	most := max(1, len(b)/3)
	if len(b)-len(a) > most {
		return 0, false
	}
	for a != "" && a[0] == b[0] {
		a = a[1:]
		b = b[1:]
	}
	for a != "" && a[len(a)-1] == b[len(b)-1] {
		a = a[:len(a)-1]
		b = b[:len(b)-1]
	}
	// Names whose first and last differences are further apart than this are not taken for a typo.
	if len(a) > 64 {
		return 0, false
	}
	distance = editDistance(a, b)
	return distance, distance <= most
}

// editDistance counts insertions, deletions, changes, and swaps of neighbours. a has at most 64 bytes.
// It is Hyyrö's bit-vector algorithm: one word holds where a column of the usual table goes up by one,
// and another where it goes down.
func editDistance(a, b string) int {
	if a == "" {
		return len(b)
	}
	var places [256]uint64
	for i := range len(a) {
		places[a[i]] |= 1 << i
	}
	distance := len(a)
	lastRow := len(a) - 1
	up := ^uint64(0)
	var down, sameAsDiagonal, matchedBefore uint64
	for j := range len(b) {
		matched := places[b[j]]
		swapped := (matched &^ sameAsDiagonal) << 1 & matchedBefore
		sameAsDiagonal = ((matched&up + up) ^ up) | matched | down | swapped
		rowUp := down | ^(sameAsDiagonal | up)
		rowDown := sameAsDiagonal & up
		distance += int(rowUp>>lastRow&1) - int(rowDown>>lastRow&1)
		rowUp = rowUp<<1 | 1
		up = rowDown<<1 | ^(sameAsDiagonal | rowUp)
		down = rowUp & sameAsDiagonal
		matchedBefore = matched
	}
	return distance
}
