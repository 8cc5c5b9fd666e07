// Package cost estimates what one copy of a route costs to encode and for Envoy to load. The limits on routes
// count in it, so that a few huge routes are bounded as many plain ones are.
//
// A plain route costs 1, which is about 8 KiB and 0.2 ms of an Envoy. A route's cost is the sum of its Match's
// and its Policy's. Only a valid route has one.
package cost

import (
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Bytes is a part of a cost, counted in bytes of text. The ratios were measured on Envoy.
type Bytes int

const (
	// Route is the cost of a plain route.
	Route Bytes = 1024
	// Item is the cost of a condition, a header edit or an entry of a list, without its text.
	Item Bytes = 96

	regexBase      Bytes = 256
	perInstruction Bytes = 4
	// branchPairsPerByte covers RE2's flattening of a program, which is quadratic in the branches
	// that share an exit: [a-z]{0,1000}, written 16 times, takes Envoy a second.
	branchPairsPerByte = 32
)

// Routes rounds to a number of plain routes.
func (b Bytes) Routes() int { return int((b + Route/2) / Route) }

// Match includes the route itself, so it is at least 1.
func Match(m traffic.Match) int {
	sum := Route + text(m.Path)
	for _, c := range m.Headers {
		sum += Condition(c)
	}
	for _, c := range m.Query {
		sum += Condition(c)
	}
	return sum.Routes()
}

// Policy is what a policy adds to a route, so it is 0 for a plain one.
func Policy(p traffic.Policy) int {
	sum := Bytes(len(p.RewriteHost)) + rewrite(p.RewritePath) + Headers(p.Headers)
	if r := p.Respond; r != nil {
		sum += Bytes(len(r.Body))
	}
	if r := p.Redirect; r != nil {
		sum += Bytes(len(r.Scheme)+len(r.Host)) + rewrite(r.Path)
	}
	if r := p.Retry; r != nil {
		sum += list(r.On) + Item*Bytes(len(r.Codes))
	}
	if c := p.CORS; c != nil {
		sum += list(c.Methods) + list(c.Headers) + list(c.Expose)
		for _, origin := range c.Origins {
			sum += Item + text(origin)
		}
	}
	if p.Protects() {
		// A second route refuses the requests of a connection that lacks a filter.
		sum += Route + list(p.Named)
	}
	if a := p.Auth; a != nil {
		// Envoy builds a filter for each route, with a regex or two.
		sum += Route + Bytes(len(a.PathPrefix)) + list(a.RequestHeaders) + list(a.ResponseHeaders)
	}
	return sum.Routes()
}

// Headers is the cost of a route's or a backend's header edits.
func Headers(h traffic.Headers) Bytes { return edits(h.Request) + edits(h.Response) }

func edits(e traffic.HeaderEdits) Bytes {
	sum := list(e.Remove)
	for _, headers := range [][]traffic.Header{e.Set, e.Add} {
		for _, h := range headers {
			sum += Item + Bytes(len(h.Name)+len(h.Value))
		}
	}
	return sum
}

func list(values []string) Bytes {
	var sum Bytes
	for _, value := range values {
		sum += Item + Bytes(len(value))
	}
	return sum
}

// Condition is the cost of one test of a header or a query parameter.
func Condition(c traffic.Condition) Bytes { return Item + Bytes(len(c.Name)) + text(c.Text) }

func text(t traffic.Text) Bytes {
	if t.Op != traffic.Regex {
		return Bytes(len(t.Value))
	}
	size, _ := Regex(t.Value) // Validation reports an invalid one.
	return size
}

// rewrite counts a regex even for a prefix, as Envoy is sent one.
func rewrite(w *traffic.PathRewrite) Bytes {
	switch {
	case w == nil:
		return 0
	case w.Pattern != "":
		return text(traffic.Text{Op: traffic.Regex, Value: w.Pattern}) + Bytes(len(w.With))
	}
	return regexBase + perInstruction*Bytes(len(w.Prefix.Value)) + Bytes(len(w.With))
}

// Regex is the cost of a regex, or why Envoy would refuse it.
func Regex(pattern string) (Bytes, error) {
	re, err := valid.CheckRegex(pattern)
	if err != nil {
		return 0, err
	}
	flattening := Bytes(re.Branches * re.Branches / branchPairsPerByte)
	return regexBase + Bytes(len(pattern)) + perInstruction*Bytes(re.Instructions) + flattening, nil
}
