package rollout

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	dnsName    = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	labelValue = regexp.MustCompile(`^[-.0-9A-Za-z_]{1,253}$`)
	token      = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
)

func isDNSName(s string) bool { return len(s) <= 253 && dnsName.MatchString(s) }

// isHost accepts a name, "*.suffix" and "*".
func isHost(s string) bool { return s == "*" || isDNSName(strings.TrimPrefix(s, "*.")) }

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// isPort accepts a port's name or its number.
func isPort(s string) bool {
	if isNumber(s) {
		_, err := strconv.ParseUint(s, 10, 16)
		return err == nil && s[0] != '0'
	}
	return isDNSName(s)
}

// Nearest returns the candidate that name is most likely a misspelling of, or "" if none is close.
// The order of the candidates does not matter.
func Nearest(name string, candidates []string) string {
	best, least := "", 0
	for _, c := range candidates {
		a, b := strings.ToLower(name), strings.ToLower(c)
		if a == "" || b == "" || len(a) > 253 {
			continue
		}
		d := editDistance(a, b)
		near := d <= max(1, max(len(a), len(b))/3) || min(len(a), len(b)) > 2 && (strings.Contains(a, b) || strings.Contains(b, a))
		if near && (best == "" || d < least || d == least && c < best) {
			best, least = c, d
		}
	}
	return best
}

// didYouMean offers the nearest candidate as a fix, or else gives the general one.
func didYouMean(name string, candidates []string, otherwise string) string {
	if near := Nearest(name, candidates); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return otherwise
}

// editDistance counts insertions, deletions, changes, and swaps of neighbours.
func editDistance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			change := last[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
