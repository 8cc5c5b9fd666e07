package rollout

import "regexp/syntax"

// A weight estimates what one copy of a route costs to encode and for Envoy to load. A plain route
// weighs 1, which is about 8 KiB and 0.2 ms of an Envoy. A route's weight is the sum of its Match's
// and its Policy's. Only a valid route has one.

// cost is a part of a weight, counted in bytes of text. The ratios were measured on Envoy.
type cost int

const (
	routeCost cost = 1024
	// itemCost is that of a condition, a header edit or an entry of a list, without its text.
	itemCost        cost = 96
	regexCost       cost = 256
	instructionCost cost = 4
	// branchPairsPerCost covers RE2's flattening of a program, which is quadratic in the branches
	// that share an exit: [a-z]{0,1000}, written 16 times, takes Envoy a second.
	branchPairsPerCost = 32
)

func (c cost) weight() int { return int((c + routeCost/2) / routeCost) }

// weight includes the route itself, so it is at least 1.
func (m Match) weight() int {
	sum := routeCost + m.Path.cost()
	for _, c := range m.Headers {
		sum += c.cost()
	}
	for _, c := range m.Query {
		sum += c.cost()
	}
	return sum.weight()
}

// weight is what the policy adds to a route, so it is 0 for a plain one.
func (p Policy) weight() int {
	sum := cost(len(p.RewriteHost)) + p.RewritePath.cost() + p.Headers.cost()
	if r := p.Respond; r != nil {
		sum += cost(len(r.Body))
	}
	if r := p.Redirect; r != nil {
		sum += cost(len(r.Scheme)+len(r.Host)) + r.Path.cost()
	}
	if r := p.Retry; r != nil {
		sum += listCost(r.On) + itemCost*cost(len(r.Codes))
	}
	if c := p.CORS; c != nil {
		sum += listCost(c.Methods) + listCost(c.Headers) + listCost(c.Expose)
		for _, origin := range c.Origins {
			sum += itemCost + origin.cost()
		}
	}
	return sum.weight()
}

func (h Headers) cost() cost { return h.Request.cost() + h.Response.cost() }

func (e HeaderEdits) cost() cost {
	sum := listCost(e.Remove)
	for _, headers := range [][]Header{e.Set, e.Add} {
		for _, h := range headers {
			sum += itemCost + cost(len(h.Name)+len(h.Value))
		}
	}
	return sum
}

func listCost(values []string) cost {
	var sum cost
	for _, value := range values {
		sum += itemCost + cost(len(value))
	}
	return sum
}

func (c Condition) cost() cost { return itemCost + cost(len(c.Name)) + c.Text.cost() }

func (t Text) cost() cost {
	if t.Op == Regex {
		return checkRegex(t.Value).cost
	}
	return cost(len(t.Value))
}

// cost counts a regex even for a prefix, as Envoy is sent one.
func (w *PathRewrite) cost() cost {
	switch {
	case w == nil:
		return 0
	case w.Pattern != "":
		return checkRegex(w.Pattern).cost + cost(len(w.With))
	}
	return regexCost + instructionCost*cost(len(w.Prefix.Value)) + cost(len(w.With))
}

func parsedCost(pattern string, re *syntax.Regexp) cost {
	n := branches(re)
	return regexCost + cost(len(pattern)) + instructionCost*cost(programSize(re)) + cost(n*n/branchPairsPerCost)
}

// branches counts the places where the compiled regex may skip ahead.
func branches(re *syntax.Regexp) int {
	n := 0
	for _, sub := range re.Sub {
		n += branches(sub)
	}
	switch re.Op {
	case syntax.OpQuest, syntax.OpStar:
		return n + 1
	case syntax.OpAlternate:
		return n + len(re.Sub) - 1
	case syntax.OpRepeat:
		return n*max(1, re.Min, re.Max) + max(0, re.Max-re.Min)
	}
	return n
}
