package istio

import (
	"net/http"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// A Gateway's server may answer by itself, ahead of a host's routes: with a refusal, or a redirect to HTTPS.

func refusal() rollout.Policy {
	return rollout.Policy{Respond: &rollout.Response{Status: http.StatusInternalServerError}}
}

// httpsRedirect lets through what a balancer took over TLS, which would otherwise be redirected for ever.
// Envoy overwrites the header of a peer that it does not trust.
func httpsRedirect(gateway rollout.Ref, field string) rollout.BaseRoute {
	notHTTPS := rollout.Condition{Name: "x-forwarded-proto", Text: rollout.Text{Op: rollout.Exact, Value: "https"}, Invert: true}
	return rollout.BaseRoute{
		Source: gateway,
		Field:  field,
		Match:  rollout.Match{Headers: []rollout.Condition{notHTTPS}},
		Policy: rollout.Policy{Redirect: &rollout.Redirect{Status: http.StatusMovedPermanently, Scheme: "https"}},
	}
}

// answer is a host that a server with an answer of its own has offered to a VirtualService.
type answer struct {
	server *server
	at     hostKey
}

func (r *reader) addAnswer(w Workload, route rollout.BaseRoute) *rollout.RulesID {
	id := rollout.RulesID{Source: route.Source, Variant: w.String() + " " + route.Field}
	r.AddRules(id, []rollout.Rule{{BaseRoute: route}})
	return &id
}

// refusalAt refuses a host if the server that fits it best is refused. So a host that asks for client
// certificates is not served through a wildcard server that does not.
func (r *reader) refusalAt(at hostKey) []rollout.RulesID {
	for pattern := range rollout.Widening(at.host) {
		servers := r.serversAt.Get(hostKey{at.listenerKey, pattern})
		for _, s := range servers {
			if s.refusal != nil {
				return []rollout.RulesID{*s.refusal}
			}
		}
		if len(servers) > 0 {
			break
		}
	}
	return nil
}

// redirectOf puts the first redirect among a host's servers on it. Then it holds for the routes of the others too.
func redirectOf(wishes []wish) []rollout.RulesID {
	var first *server
	order := func(s *server) []int { return []int{btoi(s.admits != "*"), s.index} }
	for _, w := range wishes {
		if s := w.server; s != nil && s.redirect != nil && (first == nil || slices.Compare(order(s), order(first)) < 0) {
			first = s
		}
	}
	if first == nil {
		return nil
	}
	return []rollout.RulesID{*first.redirect}
}
