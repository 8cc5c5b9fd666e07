package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// The limits on the listeners that sets add to one Gateway. Each HTTPS listener is a filter chain in every proxy.
const (
	maxSetListeners = 1_000
	// maxNamespaceListeners keeps one team from using up the rest. The Gateway's own namespace is exempt.
	maxNamespaceListeners = 200
	// chainBytesPerListener makes a long tls.crt count as several, as Envoy parses it anew for each filter chain.
	chainBytesPerListener = 16 << 10
)

// gatewayNamespace is a Gateway, and the namespace of some of its sets.
type gatewayNamespace struct {
	gateway   input.ID
	namespace string
}

// contender is a set's listener that can be served. Any other takes no host and no room from another team.
type contender struct {
	*listener
	set age.Age
}

// byPrecedence is the spec's order: the oldest set, then the first by "namespace/name".
func byPrecedence(a, b contender) int {
	if order := a.set.Created.Compare(b.set.Created); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.set.ID.String(), b.set.ID.String()), cmp.Compare(a.key.index, b.key.index))
}

// size is what a listener counts as towards the limits.
func (l *listener) size() int { return max(1, l.secretsSize) }

// limitNamespace is the stage that passes on as many of one namespace's listeners as it may have. So the rest cost
// nothing when another team edits its set.
func (r *reader) limitNamespace(at gatewayNamespace) {
	var all []contender
	for _, set := range r.setsByNamespace.Get(at) {
		for _, l := range set.listeners {
			if l.isServed() {
				all = append(all, contender{l, set.Age})
			}
		}
	}
	slices.SortFunc(all, byPrecedence)
	used := 0
	for _, c := range all {
		used += c.size()
		if used > maxNamespaceListeners && at.namespace != at.gateway.Namespace {
			r.losers.Add(c.key, tooManyFault(c.listener, "the sets of one namespace", maxNamespaceListeners))
			continue
		}
		r.contenders.Add(at.gateway, c)
	}
}

// mergeSets gives the listeners of a Gateway's sets that are served.
func (r *reader) mergeSets(g *gateway) (served []*listener) {
	contenders := r.contenders.Get(g.ID)
	slices.SortFunc(contenders, byPrecedence)
	taken := map[portHost]*listener{}
	used := 0
	for _, c := range contenders {
		at := portHost{g.ID, c.Port, c.host}
		switch {
		case taken[at] != nil:
			r.losers.Add(c.key, c.conflictWith(taken[at]))
		case used+c.size() > maxSetListeners:
			r.losers.Add(c.key, tooManyFault(c.listener, "all sets together", maxSetListeners))
		default:
			taken[at] = c.listener
			used += c.size()
			served = append(served, c.listener)
		}
	}
	return served
}

func tooManyFault(l *listener, who string, limit int) *fault {
	cause := fmt.Sprintf("%s may add %d listeners or certificates to a Gateway, and older sets go first", who, limit)
	const fix = "remove some, shorten a tls.crt of 16 KiB or more, use a wildcard hostname, or use another Gateway"
	f := newFault(l.field, cause, fix)
	return withReason(gw.ListenerEntryReasonTooManyListeners, f)
}

// settleListenerSet is the stage that refuses the listeners of a set that have lost to others.
func (r *reader) settleListenerSet(id input.ID) {
	unsettled := r.unsettledSets.One(id)
	if unsettled == nil {
		return
	}
	// The values in an Index must not change, so edit copies.
	set := *unsettled
	set.listeners = slices.Clone(set.listeners)
	for i, l := range set.listeners {
		f := r.losers.One(l.key)
		if f == nil {
			continue
		}
		r.fail(ListenerRefused, set.Ref, f)
		loser := *l
		loser.refused = f
		if f.reason != string(gw.ListenerEntryReasonTooManyListeners) {
			loser.conflict = f
		}
		set.listeners[i] = &loser
	}
	r.sets.Add(id, &set)
	if g := r.gateways.One(set.gateway); g != nil && g.refused == nil && set.servesAny() {
		r.attachedSets.Add(g.ID, struct{}{})
	}
}
