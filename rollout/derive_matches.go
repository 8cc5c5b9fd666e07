package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/argo"
	"github.com/rollout-xds/rollout-xds/internal/cost"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// maxStepRegexes bounds the valid.ParseWork of all different regexes in a Rollout's steps.
const maxStepRegexes = 32 << 10

var errTooManyRegexes = fmt.Errorf(
	"the regexes of all steps are over the limit of %d KiB between them, "+
		"where an operator counts as %d bytes, and a range under (?i) as %d",
	maxStepRegexes>>10, valid.OperatorBytes, valid.FoldedRangeBytes)

// matchChecker turns the matches of one Rollout's steps into Matches, validates them and gives their cost.
type matchChecker struct {
	// parseWork is that of the regexes so far.
	parseWork int
	regexes   map[string]checkedRegex
	// paths holds the pathConditions of each path.
	paths map[traffic.Text][][]traffic.Condition
}

type checkedRegex struct {
	size cost.Bytes
	err  error
}

func newMatchChecker() *matchChecker {
	return &matchChecker{regexes: map[string]checkedRegex{}, paths: map[traffic.Text][][]traffic.Condition{}}
}

func (k *matchChecker) regex(pattern string) (cost.Bytes, error) {
	if checked, known := k.regexes[pattern]; known {
		return checked.size, checked.err
	}
	// One that is too long is refused without being parsed.
	if k.parseWork <= maxStepRegexes && len(pattern) <= valid.MaxText {
		k.parseWork += valid.ParseWork(pattern)
	}
	if k.parseWork > maxStepRegexes {
		return 0, errTooManyRegexes
	}
	size, err := cost.Regex(pattern)
	k.regexes[pattern] = checkedRegex{size, err}
	return size, err
}

func (k *matchChecker) condition(c traffic.Condition) (cost.Bytes, error) {
	if c.Op != traffic.Regex {
		return cost.Condition(c), traffic.Match{Headers: []traffic.Condition{c}}.Validate()
	}
	if err := valid.CheckMatchedHeader(c.Name); err != nil {
		return 0, err
	}
	size, err := k.regex(c.Value)
	if err != nil {
		return 0, fmt.Errorf("header %s: %w", c.Name, err)
	}
	return cost.Item + cost.Bytes(len(c.Name)) + size, nil
}

func (k *matchChecker) header(name string, value input.StringMatch) (traffic.Condition, cost.Bytes, error) {
	text, err := argo.TextOf(value)
	if err != nil {
		return traffic.Condition{}, 0, fmt.Errorf("header %.100q %w", name, err)
	}
	// This spares copying a huge name.
	if len(name) > valid.MaxHeaderName {
		return traffic.Condition{}, 0, valid.CheckHeaderName(name)
	}
	condition := traffic.Condition{Name: strings.ToLower(name), Text: text}
	if condition.Name == "host" {
		condition.Name = ":authority"
	}
	size, err := k.condition(condition)
	return condition, size, err
}

// mirror reads one entry of a mirror step's match. The cost includes that of the route itself.
func (k *matchChecker) mirror(
	method, path *input.StringMatch,
	headers map[string]input.StringMatch,
) (traffic.Match, cost.Bytes, error) {
	var match traffic.Match
	size := cost.Route
	addHeader := func(name string, value input.StringMatch) error {
		condition, conditionSize, err := k.header(name, value)
		match.Headers = append(match.Headers, condition)
		size += conditionSize
		return err
	}
	if method != nil {
		if err := addHeader(":method", *method); err != nil {
			return traffic.Match{}, 0, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if err := addHeader(name, headers[name]); err != nil {
			return traffic.Match{}, 0, err
		}
	}
	if path == nil {
		return match, size, nil
	}
	text, err := k.path(*path)
	if err != nil {
		return traffic.Match{}, 0, fmt.Errorf("path: %w", err)
	}
	match.Path = text
	size, err = k.costWithPath(text, size)
	return match, size, err
}

func (k *matchChecker) path(value input.StringMatch) (traffic.Text, error) {
	path, err := argo.TextOf(value)
	if err != nil {
		return traffic.Text{}, err
	}
	if path.Op == traffic.Regex {
		_, err := k.regex(path.Value)
		return path, err
	}
	return path, cmp.Or(valid.CheckPath(path.Value), valid.CheckText(path.Value))
}

// costWithPath assumes the worst: the base route has a path of its own, so the match becomes a route for each of the
// path's alternatives.
func (k *matchChecker) costWithPath(path traffic.Text, withoutPath cost.Bytes) (cost.Bytes, error) {
	if k.paths[path] == nil {
		k.paths[path] = pathConditions(path)
	}
	var total cost.Bytes
	for _, alternative := range k.paths[path] {
		total += withoutPath
		for _, condition := range alternative {
			size, err := k.condition(condition)
			if err != nil {
				return 0, err
			}
			total += size
		}
	}
	return total, nil
}
