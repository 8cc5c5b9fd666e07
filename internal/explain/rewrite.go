package explain

import (
	"regexp"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// rewritePath applies a rewrite, if there is one, to a path that has no query.
func rewritePath(rewrite *traffic.PathRewrite, path string) string {
	switch {
	case rewrite == nil:
		return path
	case rewrite.Pattern != "":
		return replaceRegex(path, rewrite.Pattern, rewrite.With)
	}
	return replacePrefix(path, rewrite.Prefix, rewrite.With)
}

// replacePrefix replaces the whole path, unless the test is for a prefix or for leading segments.
func replacePrefix(path string, prefix traffic.Text, with string) string {
	replaced := len(path)
	switch prefix.Op {
	case traffic.Segment:
		with = strings.TrimRight(with, "/")
		replaced = len(strings.TrimSuffix(prefix.Value, "/"))
	case traffic.Prefix:
		replaced = len(prefix.Value)
	}
	rest := path[min(replaced, len(path)):]
	if with == "" {
		return "/" + strings.TrimPrefix(rest, "/")
	}
	return with + rest
}

func replaceRegex(path, pattern, substitution string) string {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return path
	}
	return re.ReplaceAllString(path, goTemplate(substitution))
}

var escapeOrDollar = regexp.MustCompile(`\\.|\$`)

// goTemplate turns an RE2 substitution, where a group is \1, into a template of package regexp, where it is ${1}.
func goTemplate(substitution string) string {
	return escapeOrDollar.ReplaceAllStringFunc(substitution, func(token string) string {
		switch token {
		case `\\`:
			return `\`
		case "$":
			return "$$"
		}
		return "${" + token[1:] + "}"
	})
}
