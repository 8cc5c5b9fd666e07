package valid

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"k8s.io/utils/lru"

	"github.com/rollout-xds/rollout-xds/internal/limit"
)

// MaxRegexProgram bounds a compiled regex, as Istio does.
const MaxRegexProgram = 32768

// Regex is all that is kept of a parsed regex.
type Regex struct {
	// Instructions estimates the size of RE2's program, and Branches counts the places where that may skip ahead.
	Instructions, Branches int
	// Groups counts the capturing groups.
	Groups int
}

type checkedRegex struct {
	regex Regex
	err   error
}

// checkedRegexes spares parsing a regex again for each host, status write and pod change. It changes no result.
var checkedRegexes = lru.New(4096)

// ForgetRegexes lets a benchmark time the first parse.
func ForgetRegexes() { checkedRegexes.Clear() }

// CheckRegex says why Envoy would refuse a regex, or else what it is made of.
func CheckRegex(pattern string) (Regex, error) {
	if len(pattern) > MaxText {
		return Regex{}, CheckText(pattern)
	}
	known, _ := checkedRegexes.Get(pattern)
	checked, ok := known.(checkedRegex)
	if ok {
		return checked.regex, checked.err
	}
	if re, err := parseRegex(pattern); err != nil {
		checked.err = errors.New(limit.Clip(err.Error(), limit.MaxMessage))
	} else {
		checked.regex = Regex{Instructions: programSize(re), Branches: branches(re), Groups: re.MaxCap()}
	}
	checkedRegexes.Add(pattern, checked)
	return checked.regex, checked.err
}

// parseRegex accepts what Go and Envoy read alike. Envoy's RE2 works on bytes, and Go on runes.
func parseRegex(pattern string) (*syntax.Regexp, error) {
	if pattern == "" {
		return nil, errors.New("the regex is empty")
	}
	if err := CheckText(pattern); err != nil {
		return nil, err
	}
	// This comes first, as Go takes milliseconds to fold the case of one Unicode range.
	if usesUnicode(pattern) {
		return nil, fmt.Errorf(`regex %q uses Unicode, but Envoy matches bytes: write them as \xNN`, pattern)
	}
	re, err := syntax.Parse(pattern, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("%q is not a valid RE2 regex: %s: %q", pattern, bad.Code, bad.Expr)
	}
	names := slices.DeleteFunc(re.CapNames(), func(name string) bool { return name == "" })
	slices.Sort(names)
	if len(slices.Compact(names)) < len(names) {
		return nil, fmt.Errorf("regex %q uses a group's name twice", pattern)
	}
	if size := programSize(re); size > MaxRegexProgram {
		return nil, fmt.Errorf("regex %q is too large: it needs about %d instructions, over the limit of %d",
			pattern, size, MaxRegexProgram)
	}
	return re, nil
}

// wideEscape matches, after a backslash, a Unicode class or a character above \xff.
var wideEscape = regexp.MustCompile(`^(?:[pP]|x\{0*[1-9a-fA-F][0-9a-fA-F]{2,}\}|[4-7][0-7]{2})`)

func usesUnicode(pattern string) bool {
	if strings.ContainsFunc(pattern, func(r rune) bool { return r > 0x7f }) {
		return true
	}
	for {
		_, escape, _ := strings.Cut(pattern, `\`)
		switch {
		case escape == "":
			return false
		case escape[0] == 'Q':
			_, pattern, _ = strings.Cut(escape, `\E`)
		case strings.Contains("pPx4567", escape[:1]) && wideEscape.MatchString(escape):
			return true
		default:
			pattern = escape[1:]
		}
	}
}

// programSize estimates RE2's count from above, where each range of a class is an instruction.
func programSize(re *syntax.Regexp) int {
	size := 1
	switch re.Op {
	case syntax.OpLiteral:
		size = len(re.Rune)
	case syntax.OpCharClass:
		size = len(re.Rune) / 2
	case syntax.OpAnyCharNotNL:
		size = 2
	}
	for _, sub := range re.Sub {
		size += programSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(1, re.Min, re.Max)
	}
	return size
}

// branches counts the places where the compiled regex may skip ahead.
func branches(re *syntax.Regexp) int {
	n := 0
	for _, sub := range re.Sub {
		n += branches(sub)
	}
	switch re.Op {
	case syntax.OpQuest, syntax.OpStar:
		return n + 1
	case syntax.OpAlternate:
		return n + len(re.Sub) - 1
	case syntax.OpRepeat:
		return n*max(1, re.Min, re.Max) + max(0, re.Max-re.Min)
	}
	return n
}

// An operator, and a range whose case is folded, take as long to parse as this many letters.
const (
	OperatorBytes    = 5
	FoldedRangeBytes = 100
)

var operators = newAlphabet(`\.?*+|([{^$`)

var foldFlag = regexp.MustCompile(`\(\?[msU]*i`)

// ParseWork estimates, from above and in bytes, what a regex costs to parse.
func ParseWork(pattern string) int {
	work := 0
	for i := range len(pattern) {
		if operators[pattern[i]] {
			work += OperatorBytes
		} else {
			work++
		}
	}
	if !foldFlag.MatchString(pattern) {
		return work
	}
	_, classes, _ := strings.Cut(pattern, "[")
	ranges := strings.Count(classes, "-") + strings.Count(classes, "[:")
	ranges += strings.Count(pattern, `\w`) + strings.Count(pattern, `\W`)
	return work + FoldedRangeBytes*ranges
}
