package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxStepRegexes bounds the parseWork of all different regexes in a Rollout's steps, which are
// parsed each time that it is derived.
const maxStepRegexes = 32 << 10

var errTooManyRegexes = fmt.Errorf("the regexes of all steps are longer than the limit of %d KiB between them, where a range under (?i) counts as %d bytes",
	maxStepRegexes>>10, foldedClassBytes)

// matchChecker validates and weighs the matches of one Rollout's steps. It parses each regex once.
type matchChecker struct {
	work    int
	regexes map[string]checkedRegex
}

type checkedRegex struct {
	cost cost
	err  error
}

func (k *matchChecker) regex(pattern string) (cost, error) {
	if known, ok := k.regexes[pattern]; ok {
		return known.cost, known.err
	}
	if len(pattern) > maxText {
		return 0, validateText(pattern)
	}
	if k.work <= maxStepRegexes {
		k.work += parseWork(pattern)
	}
	if k.work > maxStepRegexes {
		return 0, errTooManyRegexes
	}
	re, err := parseRegex(pattern)
	checked := checkedRegex{err: err}
	if err == nil {
		checked.cost = parsedCost(pattern, re)
	}
	k.regexes[pattern] = checked
	return checked.cost, err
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
	// Beside a base route's own path, it becomes a route for each of these alternatives.
	var total cost
	for _, conditions := range pathConditions(path) {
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
