package inspect

import (
	"regexp/syntax"

	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// regexCovers reports whether a regex accepts every string that a Prefix or a Segment does. In doubt it says no.
func regexCovers(wide, narrow traffic.Text) bool {
	if narrow.Op == traffic.Prefix || narrow.Value == "/" {
		return acceptsAllFrom(wide.Value, narrow.Value)
	}
	return explain.Accepts(wide, narrow.Value) && acceptsAllFrom(wide.Value, narrow.Value+"/")
}

// acceptsAllFrom reports whether a regex accepts every string that starts with a prefix. In doubt it says no.
func acceptsAllFrom(pattern, prefix string) bool {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil || !endsOpen(re) {
		return false
	}
	failLookAheads(re)
	return explain.Accepts(traffic.Text{Op: traffic.Regex, Value: re.String()}, prefix)
}

// endsOpen reports whether a regex ends in ".*". That takes any rest, as no path or header has a line break.
func endsOpen(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpConcat, syntax.OpCapture:
		return endsOpen(re.Sub[len(re.Sub)-1])
	case syntax.OpStar:
		return re.Sub[0].Op == syntax.OpAnyCharNotNL || re.Sub[0].Op == syntax.OpAnyChar
	}
	return false
}

// failLookAheads makes "$" and its like match nothing, as they may hold for a prefix and not for a longer string.
func failLookAheads(re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpEndText, syntax.OpEndLine, syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		re.Op = syntax.OpNoMatch
	}
	for _, sub := range re.Sub {
		failLookAheads(sub)
	}
}
