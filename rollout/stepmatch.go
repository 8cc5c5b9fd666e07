package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxStepRegexes bounds the parseWork of all different regexes in a Rollout's steps.
const maxStepRegexes = 32 << 10

var errTooManyRegexes = fmt.Errorf("the regexes of all steps are over the limit of %d KiB between them, where an operator counts as %d bytes, and a range under (?i) as %d",
	maxStepRegexes>>10, operatorBytes, foldedRangeBytes)

// matchChecker validates and weighs the matches of one Rollout's steps.
type matchChecker struct {
	work    int
	regexes map[string]checkedRegex
	// alternatives holds the pathConditions of each path.
	alternatives map[Text][][]Condition
}

func newMatchChecker() *matchChecker {
	return &matchChecker{regexes: map[string]checkedRegex{}, alternatives: map[Text][][]Condition{}}
}

func (k *matchChecker) regex(pattern string) (cost, error) {
	checked, known := k.regexes[pattern]
	if known {
		return checked.cost, checked.err
	}
	if k.work <= maxStepRegexes && len(pattern) <= maxText {
		k.work += parseWork(pattern)
	}
	if k.work > maxStepRegexes {
		return 0, errTooManyRegexes
	}
	checked = checkRegex(pattern)
	k.regexes[pattern] = checked
	return checked.cost, checked.err
}

func (k *matchChecker) condition(c Condition) (cost, error) {
	if c.Op != Regex {
		return c.cost(), Match{Headers: []Condition{c}}.Validate()
	}
	if err := validateMatchedHeader(c.Name); err != nil {
		return 0, err
	}
	pattern, err := k.regex(c.Value)
	if err != nil {
		return 0, fmt.Errorf("header %s: %w", c.Name, err)
	}
	return itemCost + cost(len(c.Name)) + pattern, nil
}

func (k *matchChecker) header(name string, value StringMatch) (Condition, cost, error) {
	text, err := value.text()
	if err != nil {
		return Condition{}, 0, fmt.Errorf("header %.100q %w", name, err)
	}
	if len(name) > maxHeaderName {
		return Condition{}, 0, validateHeaderName(name)
	}
	condition := Condition{Name: strings.ToLower(name), Text: text}
	if condition.Name == "host" {
		condition.Name = ":authority"
	}
	c, err := k.condition(condition)
	return condition, c, err
}

// mirror gives the cost of a whole route.
func (k *matchChecker) mirror(block mirrorMatch) (Match, cost, error) {
	var match Match
	sum := routeCost
	add := func(name string, value StringMatch) error {
		condition, c, err := k.header(name, value)
		match.Headers = append(match.Headers, condition)
		sum += c
		return err
	}
	if block.Method != nil {
		if err := add(":method", *block.Method); err != nil {
			return Match{}, 0, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(block.Headers)) {
		if err := add(name, block.Headers[name]); err != nil {
			return Match{}, 0, err
		}
	}
	if block.Path == nil {
		return match, sum, nil
	}
	path, err := k.path(*block.Path)
	if err != nil {
		return Match{}, 0, fmt.Errorf("path: %w", err)
	}
	match.Path = path
	if k.alternatives[path] == nil {
		k.alternatives[path] = pathConditions(path)
	}
	// Beside a base route's own path, it becomes a route for each of these alternatives.
	var total cost
	for _, conditions := range k.alternatives[path] {
		total += sum
		for _, condition := range conditions {
			c, err := k.condition(condition)
			if err != nil {
				return Match{}, 0, err
			}
			total += c
		}
	}
	return match, total, nil
}

func (k *matchChecker) path(value StringMatch) (Text, error) {
	path, err := value.text()
	switch {
	case err != nil:
		return path, err
	case path.Op == Regex:
		_, err = k.regex(path.Value)
		return path, err
	}
	return path, path.validatePath()
}

var errOneTest = errors.New("needs exactly one of exact, prefix and regex")

func (s StringMatch) text() (Text, error) {
	set := slices.DeleteFunc([]Text{{Op: Exact, Value: s.Exact}, {Op: Prefix, Value: s.Prefix}, {Op: Regex, Value: s.Regex}},
		func(t Text) bool { return t.Value == "" })
	if len(set) != 1 {
		return Text{}, errOneTest
	}
	return set[0], nil
}
