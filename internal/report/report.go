// Package report collects, bounds and sorts Problems.
//
// Problems reach logs, Events and every answer of the admin API, so their number and size are limited.
package report

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// List collects the Problems of one object.
type List struct {
	Object   input.Ref
	Problems []input.Problem
}

// Fail adds an error.
func (l *List) Fail(code input.Code, field, cause, fix string) {
	l.add(input.Error, code, field, cause, fix)
}

// Warn adds a warning.
func (l *List) Warn(code input.Code, field, cause, fix string) {
	l.add(input.Warning, code, field, cause, fix)
}

func (l *List) add(severity input.Severity, code input.Code, field, cause, fix string) {
	p := input.Problem{Code: code, Severity: severity, Object: l.Object, Field: field, Cause: cause, Fix: fix}
	clip(&p)
	l.Problems = append(l.Problems, p)
}

// HasError reports whether any of the Problems is an error.
func HasError(problems []input.Problem) bool { return slices.ContainsFunc(problems, IsError) }

// IsError tells an error from a warning.
func IsError(p input.Problem) bool { return p.Severity == input.Error }

func clip(p *input.Problem) {
	p.Field = limit.Clip(p.Field, limit.MaxField)
	p.Cause = limit.Clip(p.Cause, limit.MaxMessage)
	p.Fix = limit.Clip(p.Fix, limit.MaxMessage)
}
