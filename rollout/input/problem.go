package input

import (
	"fmt"
	"strings"
)

// Code names a kind of Problem. Codes are stable, and docs/problems.md lists them.
type Code string

// Severity says whether a Problem holds steps.
type Severity string

const (
	// Error means that traffic is not as asked. It holds the steps of the Rollouts that it touches.
	Error Severity = "error"
	// Warning holds nothing.
	Warning Severity = "warning"
)

// Problem is a fault in the user's input. Only the faulty part is left out.
type Problem struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Object   Ref      `json:"object,omitzero"`
	// Field is a path such as spec.ports[0].port.
	Field string `json:"field,omitempty"`
	Cause string `json:"cause"`
	Fix   string `json:"fix,omitempty"`
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
	// Rule is the field of the rule that a reader's Problem is in, whether or not that rule is served.
	// It limits the Problem to that rule's Rollouts. A Problem that is in no rule touches those of every rule.
	Rule string `json:"-"`
}

func (p Problem) String() string {
	var b strings.Builder
	switch {
	case p.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", p.File, p.Line)
	case p.File != "":
		b.WriteString(p.File + ": ")
	}
	fmt.Fprintf(&b, "%s %s: ", p.Severity, p.Code)
	if p.Object.Name != "" {
		b.WriteString(p.Object.String() + ": ")
	}
	if p.Field != "" {
		b.WriteString(p.Field + ": ")
	}
	b.WriteString(p.Cause)
	if p.Fix != "" {
		b.WriteString("; " + p.Fix)
	}
	return b.String()
}
