package istio

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/readers"
)

// listenerKey is a port of one of our gateways.
type listenerKey struct {
	gateway string
	port    uint32
}

// hostKey is a host on a listener.
type hostKey struct {
	listenerKey
	host string
}

// attachment is what one object puts on a host: a server's own answer, or a VirtualService's rules.
type attachment struct {
	// server is nil for a VirtualService.
	server *serverHost

	rules readers.RulesID
	order mergeOrder
}

// serveHost is the stage that places all that is attached to one host: a server's refusal, then its
// redirect to HTTPS, then the VirtualServices' rules, and last a server's 404.
func (r *reader) serveHost(at hostKey) {
	attached := r.attached.Get(at)
	if len(attached) == 0 {
		return
	}
	redirect := firstRedirect(attached)
	notFound := firstNotFound(attached)
	virtualServices := slices.DeleteFunc(attached, func(a attachment) bool { return a.server != nil })
	slices.SortFunc(virtualServices, func(a, b attachment) int { return a.order.compare(b.order) })
	var rules []readers.RulesID
	for _, a := range virtualServices {
		rules = append(rules, a.rules)
	}
	r.Place(at.gateway, at.port, at.host,
		readers.Tier{Rules: r.refusalAt(at)},
		readers.Tier{Rules: redirect},
		readers.Tier{Rules: rules},
		readers.Tier{Rules: notFound},
	)
}
