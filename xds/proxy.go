package xds

import (
	"math/rand/v2"
	"slices"
	"time"
)

// proxy is the state of one ADS stream. Its gateway's mutex guards it.
type proxy struct {
	gateway     *gateway
	options     *Options
	id, address string
	conn        *connection
	delta       bool
	opened      time.Time
	// wake tells the stream's writer to call push.
	wake chan struct{}

	subs [numTypes]subscription
	// lastNonce is that of the last response of any type.
	lastNonce uint64
	// resuming holds until the proxy has told us all that it kept from an earlier stream. Envoy sends
	// that before it reads anything, so its first ACK or NACK ends this.
	resuming bool
	// everServed says that push has run while the gateway was Served.
	everServed bool
	// everAnswered says that the proxy has sent an ACK or a NACK.
	everAnswered bool
	// lingering lists what the proxy has replaced but a request under way may still use, oldest first.
	lingering []lingeringEntry

	// moves are the scopes that the proxy may still hold with another table. See move.go.
	moves []*slot
	// preloads are the preload scopes that those moves called for at the last push.
	preloads []*slot
	// inheritedPreload says that the proxy came with a preload scope from an earlier stream.
	inheritedPreload bool

	// unresponsive says that a Wait timed out on this proxy, and that it has sent nothing since.
	unresponsive bool
	// progress, when not nil, is closed at the next change of the proxy's state.
	progress chan struct{}
}

type lingeringEntry struct {
	*entry
	until time.Time
}

// node identifies an Envoy across its ADS and load streams.
type node struct{ gateway, id string }

func newProxy(options *Options, id string, delta bool, now time.Time) *proxy {
	return &proxy{
		options:  options,
		id:       id,
		delta:    delta,
		opened:   now,
		wake:     make(chan struct{}, 1),
		resuming: true,
		// Envoy may repeat a nonce from its last stream, which must not pass for an ACK on this one.
		lastNonce: rand.Uint64(),
	}
}

func (p *proxy) node() node { return node{gateway: p.gateway.name, id: p.id} }

// replaceAccepted records that the proxy has e in s, or nothing if e is nil. Whatever it had
// there, or may have had, starts to linger.
func (p *proxy) replaceAccepted(s *slot, e *entry, now time.Time) {
	sub := &p.subs[s.Type]
	p.linger(sub.acceptedAt(s.id), now)
	for _, old := range sub.uncertain[s.id] {
		p.linger(old, now)
	}
	sub.setAccepted(s.id, e)
	sub.inFlight.Clear(s.id)
	delete(sub.uncertain, s.id)
	delete(sub.rejected, s.id)
}

// linger keeps the clusters of a replaced entry in use for a little longer.
func (p *proxy) linger(e *entry, now time.Time) {
	if e != nil && e.usesClusters() {
		p.expireLingering(now)
		p.lingering = append(p.lingering, lingeringEntry{e, now.Add(p.options.linger)})
	}
}

func (p *proxy) expireLingering(now time.Time) {
	expired := 0
	for expired < len(p.lingering) && !p.lingering[expired].until.After(now) {
		expired++
	}
	p.lingering = slices.Delete(p.lingering, 0, expired)
	if len(p.lingering) == 0 {
		p.lingering = nil // Free the array.
	}
}
