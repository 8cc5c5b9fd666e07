package istio

import (
	"net/http"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// A Gateway's server may answer by itself, ahead of a host's routes: with a refusal, or a redirect to HTTPS.

func refusal() rollout.Policy {
	return rollout.Policy{Respond: &rollout.Response{Status: http.StatusInternalServerError}}
}

// httpsRedirect lets through what a balancer took over TLS, which would otherwise be redirected for ever.
// Envoy overwrites the header of a peer that it does not trust.
func httpsRedirect(gateway rollout.Ref, field string) *rollout.BaseRoute {
	notHTTPS := rollout.Condition{Name: "x-forwarded-proto", Text: rollout.Text{Op: rollout.Exact, Value: "https"}, Invert: true}
	return &rollout.BaseRoute{
		Source: gateway,
		Field:  field,
		Match:  rollout.Match{Headers: []rollout.Condition{notHTTPS}},
		Policy: rollout.Policy{Redirect: &rollout.Redirect{Status: http.StatusMovedPermanently, Scheme: "https"}},
	}
}

// redirect puts a server's redirect, if it has one, on a host. Then it holds for the routes of other servers too.
func (r *reading) redirect(s *server, at hostKey) {
	if s.redirect == nil || r.redirected[at] {
		return
	}
	r.redirected[at] = true
	r.guard(at)
	r.redirects = append(r.redirects, at.put(*s.redirect))
}

// guard refuses a host if the server that fits it best is refused. So a host that asks for client
// certificates is not served through a wildcard server that does not. It reports whether the port is open at all.
func (r *reading) guard(at hostKey) bool {
	servers := r.serversAt[at.listenerKey]
	if len(servers) == 0 || r.guarded[at] {
		return len(servers) > 0
	}
	r.guarded[at] = true
	var best *server
	fit := func(s *server) int { return 4*len(s.host) + 2*btoi(s.host == at.host) + btoi(s.refusal != nil) }
	for _, s := range servers {
		if covers(s.host, at.host) && (best == nil || fit(s) > fit(best)) {
			best = s
		}
	}
	if best != nil && best.refusal != nil {
		r.refusals = append(r.refusals, at.put(*best.refusal))
	}
	return true
}

func (at hostKey) put(route rollout.BaseRoute) rollout.BaseRoute {
	route.Gateway = at.gateway
	route.Port = at.port
	route.Host = at.host
	return route
}
