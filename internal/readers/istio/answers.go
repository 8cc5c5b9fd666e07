package istio

import (
	"net/http"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// A Gateway's server may answer by itself, ahead of a host's routes: with a refusal, or a redirect to HTTPS.

func refusal() traffic.Policy { return readers.Respond(http.StatusInternalServerError) }

func (s *serverHost) notFoundRoute() traffic.BaseRoute {
	source := input.Ref{Kind: input.KindIstioGateway, ID: s.declaredBy}
	return traffic.BaseRoute{Source: source, Field: s.field, Policy: readers.Respond(http.StatusNotFound)}
}

// firstNotFound picks the earliest server's, if any has one.
func firstNotFound(attached []attachment) []readers.RulesID {
	var first *serverHost
	for _, a := range attached {
		if a.server != nil && a.server.notFound != nil && (first == nil || a.server.index < first.index) {
			first = a.server
		}
	}
	if first == nil {
		return nil
	}
	return []readers.RulesID{*first.notFound}
}

// httpsRedirect skips a request whose TLS ended at a load balancer, which would otherwise be redirected for ever.
// A client cannot forge the header: Envoy overwrites it for a peer that it does not trust.
func httpsRedirect(gateway input.Ref, field string) traffic.BaseRoute {
	notHTTPS := traffic.Condition{
		Name:   "x-forwarded-proto",
		Text:   traffic.Text{Op: traffic.Exact, Value: "https"},
		Invert: true,
	}
	return traffic.BaseRoute{
		Source: gateway,
		Field:  field,
		Match:  traffic.Match{Headers: []traffic.Condition{notHTTPS}},
		Policy: traffic.Policy{Redirect: &traffic.Redirect{Status: http.StatusMovedPermanently, Scheme: "https"}},
	}
}

// addAnswer makes a server's own answer a list of one rule, which serveHost can place.
func (r *reader) addAnswer(w *Workload, route traffic.BaseRoute) *readers.RulesID {
	id := readers.RulesID{Source: route.Source, Variant: w.String() + " " + route.Field}
	r.AddRules(id, []readers.Rule{{BaseRoute: route}})
	return &id
}

// refusalAt refuses a host if the server that fits it best is refused. So a host that asks for client
// certificates is not served through a wildcard server that does not.
func (r *reader) refusalAt(at hostKey) []readers.RulesID {
	for _, s := range r.narrowestServers(at) {
		if s.refusal != nil {
			return []readers.RulesID{*s.refusal}
		}
	}
	return nil
}

// narrowestServers are those that a host belongs to.
func (r *reader) narrowestServers(at hostKey) []*serverHost {
	for pattern := range hostname.Widening(at.host) {
		if servers := r.serversByHost.Get(hostKey{at.listenerKey, pattern}); len(servers) > 0 {
			return servers
		}
	}
	return nil
}

// firstRedirect picks one redirect from a host's servers. It holds for the whole host, so also for the
// routes of servers that ask for none.
func firstRedirect(attached []attachment) []readers.RulesID {
	var first *serverHost
	for _, a := range attached {
		if a.server == nil || a.server.redirect == nil {
			continue
		}
		if first == nil || a.server.redirectsBefore(first) {
			first = a.server
		}
	}
	if first == nil {
		return nil
	}
	return []readers.RulesID{*first.redirect}
}

// redirectsBefore prefers a server that admits every namespace, and then the earlier one.
func (s *serverHost) redirectsBefore(other *serverHost) bool {
	if s.admitsAll() != other.admitsAll() {
		return s.admitsAll()
	}
	return s.index < other.index
}
