// Package report collects, bounds and sorts Problems.
//
// Problems reach logs, Events and every answer of the admin API, so their number and size are limited.
package report

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// List collects the Problems of one object.
type List struct {
	Object   rollout.Ref
	Problems []rollout.Problem
}

// Fail adds an error.
func (l *List) Fail(code rollout.Code, field, cause, fix string) {
	l.add(rollout.Error, code, field, cause, fix)
}

// Warn adds a warning.
func (l *List) Warn(code rollout.Code, field, cause, fix string) {
	l.add(rollout.Warning, code, field, cause, fix)
}

func (l *List) add(severity rollout.Severity, code rollout.Code, field, cause, fix string) {
	p := rollout.Problem{Code: code, Severity: severity, Object: l.Object, Field: field, Cause: cause, Fix: fix}
	clip(&p)
	l.Problems = append(l.Problems, p)
}

// HasError reports whether any of the Problems is an error.
func HasError(problems []rollout.Problem) bool { return slices.ContainsFunc(problems, IsError) }

// IsError tells an error from a warning.
func IsError(p rollout.Problem) bool { return p.Severity == rollout.Error }

func clip(p *rollout.Problem) {
	p.Field = limit.Clip(p.Field, limit.MaxField)
	p.Cause = limit.Clip(p.Cause, limit.MaxMessage)
	p.Fix = limit.Clip(p.Fix, limit.MaxMessage)
}
