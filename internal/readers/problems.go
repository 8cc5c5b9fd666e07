package readers

import (
	"regexp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Problems can be searched by field, which is how a reader decides what it must refuse.
type Problems []input.Problem

// At returns the Problems that are Within a field, and not within any of the exceptions.
func (problems Problems) At(field string, except ...string) Problems {
	var found Problems
	for _, p := range problems {
		if withinExcept(p.Field, field, except) {
			found = append(found, p)
		}
	}
	return found
}

// Failed reports whether At would return an error.
func (problems Problems) Failed(field string, except ...string) bool {
	return slices.ContainsFunc(problems, func(p input.Problem) bool {
		return report.IsError(p) && withinExcept(p.Field, field, except)
	})
}

// Collector makes the Problems of one object, and says in each which rule it is in. It drops repeats, as
// a rule may be read once for each of its matches.
//
// Unlike report.List it does not shorten a long field, which Failed would then miss.
type Collector struct {
	Object input.Ref
	// RuleField matches the start of a field that is in a rule. What it matches becomes Problem.Rule.
	RuleField *regexp.Regexp
	List      Problems

	seen map[input.Problem]bool
}

// New makes a Problem of the object, and does not add it.
func (c *Collector) New(severity input.Severity, code input.Code, field, cause, fix string) input.Problem {
	return input.Problem{
		Code:     code,
		Severity: severity,
		Object:   c.Object,
		Field:    field,
		Cause:    cause,
		Fix:      fix,
		Rule:     c.RuleField.FindString(field),
	}
}

// Fail adds an error.
func (c *Collector) Fail(code input.Code, field, cause, fix string) {
	c.Add(c.New(input.Error, code, field, cause, fix))
}

// Warn adds a warning.
func (c *Collector) Warn(code input.Code, field, cause, fix string) {
	c.Add(c.New(input.Warning, code, field, cause, fix))
}

// Add takes Problems as they are, so they may be another object's.
func (c *Collector) Add(problems ...input.Problem) {
	for _, p := range problems {
		if c.seen[p] {
			continue
		}
		if c.seen == nil {
			c.seen = map[input.Problem]bool{}
		}
		c.seen[p] = true
		c.List = append(c.List, p)
	}
}

// Failed is Problems.Failed, for those that have been added so far.
func (c *Collector) Failed(field string, except ...string) bool {
	return c.List.Failed(field, except...)
}
