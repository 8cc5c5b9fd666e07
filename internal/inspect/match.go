package inspect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// passes tests a string as Envoy does.
func passes(t rollout.Text, s string) bool {
	if t.IgnoreCase && t.Op != rollout.Regex {
		t.Value, s = strings.ToLower(t.Value), strings.ToLower(s)
	}
	switch t.Op {
	case rollout.Exact:
		return s == t.Value
	case rollout.Prefix:
		return strings.HasPrefix(s, t.Value)
	case rollout.Segment:
		return t.Value == "/" || s == t.Value || strings.HasPrefix(s, t.Value+"/")
	case rollout.Regex:
		re, err := regexp.Compile(t.Value)
		if err != nil {
			return false
		}
		re.Longest()
		s = byteRunes(s)
		return slices.Equal(re.FindStringIndex(s), []int{0, len(s)})
	}
	return true
}

// byteRunes makes each byte a character, as it is to Envoy's regexes.
func byteRunes(s string) string {
	runes := make([]rune, len(s))
	for i := range len(s) {
		runes[i] = rune(s[i])
	}
	return string(runes)
}

func passesAll(t rollout.Text) bool {
	return t.Op == "" || t.Op == rollout.Present || t.Op == rollout.Regex && t.Value == ".*"
}

// covers reports whether every request that fits narrow fits wide too. In doubt it says no.
func covers(wide, narrow rollout.Match) bool {
	implied := func(wanted, given []rollout.Condition) bool {
		return !slices.ContainsFunc(wanted, func(w rollout.Condition) bool {
			return !slices.ContainsFunc(given, func(g rollout.Condition) bool {
				return w == g || w.Name == g.Name && !w.Invert && !g.Invert && coversText(w.Text, g.Text)
			})
		})
	}
	anyPath := rollout.Text{Op: rollout.Prefix, Value: "/"}
	if wide.Path.Op == rollout.Segment && wide.Path.Value == "/" {
		wide.Path = anyPath
	}
	return (wide.Path == anyPath || coversText(wide.Path, narrow.Path)) && implied(wide.Headers, narrow.Headers) && implied(wide.Query, narrow.Query)
}

func coversText(wide, narrow rollout.Text) bool {
	switch {
	case wide == narrow || passesAll(wide):
		return true
	case passesAll(narrow) || narrow.Op == rollout.Regex || narrow.IgnoreCase && !wide.IgnoreCase:
		return false
	case narrow.Op == rollout.Exact || wide.Op == rollout.Prefix:
		return passes(wide, narrow.Value)
	}
	return wide.Op == rollout.Segment && passes(wide, narrow.Value) && (narrow.Op == rollout.Segment || len(narrow.Value) > len(wide.Value))
}

func describe(what string, c rollout.Condition) string {
	c.Name = what
	return c.Describe()
}

// rewritten applies a rewrite to a path that has no query.
func rewritten(w *rollout.PathRewrite, path string) string {
	if w == nil {
		return path
	}
	if w.Pattern != "" {
		re, err := regexp.Compile(w.Pattern)
		if err != nil {
			return path
		}
		return re.ReplaceAllString(path, groupRefs.ReplaceAllStringFunc(w.With, func(ref string) string {
			return cmp.Or(map[string]string{`\\`: `\`, "$": "$$"}[ref], "${"+ref[1:]+"}")
		}))
	}
	with, rest := w.With, ""
	switch w.Prefix.Op {
	case rollout.Segment:
		with, rest = strings.TrimRight(with, "/"), path[min(len(path), len(strings.TrimSuffix(w.Prefix.Value, "/"))):]
	case rollout.Prefix:
		rest = path[min(len(path), len(w.Prefix.Value)):]
	}
	if with == "" {
		return "/" + strings.TrimPrefix(rest, "/")
	}
	return with + rest
}

var groupRefs = regexp.MustCompile(`\\.|\$`)
