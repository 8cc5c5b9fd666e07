package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

// The Problems that only all replicas together can see.
const (
	DuplicateProxyID    rollout.Code = "DuplicateProxyID"
	GatewayWithoutProxy rollout.Code = "GatewayWithoutProxy"
)

// twinOverlap is how long two streams must both have been alive to be two proxies. It allows for
// the replicas' clocks.
const twinOverlap = 2 * time.Second

// proxyKey is a proxy's name across replicas.
type proxyKey struct{ gateway, id string }

func keyOf(p xds.ProxyState) proxyKey { return proxyKey{p.Gateway, p.ID} }

func (k proxyKey) compare(other proxyKey) int {
	return cmp.Or(cmp.Compare(k.gateway, other.gateway), cmp.Compare(k.id, other.id))
}

// streamKey is the same wherever one stream is reported. Older replicas give no time of opening.
type streamKey struct {
	proxyKey
	opened    int64
	connected bool
}

func streamOf(p xds.ProxyState) streamKey {
	return streamKey{keyOf(p), p.Opened.UnixNano(), p.Connected}
}

// compareStreams puts a proxy's newest stream first, and of two reports of one stream the worse.
func compareStreams(a, b xds.ProxyState) int {
	rank := func(p xds.ProxyState) int {
		switch {
		case !p.Connected:
			return 3
		case len(p.Rejected) > 0:
			return 0
		case !p.UpToDate():
			return 1
		}
		return 2
	}
	return cmp.Or(keyOf(a).compare(keyOf(b)), b.Opened.Compare(a.Opened), rank(a)-rank(b), b.Since.Compare(a.Since))
}

// Fleet is the proxies of all replicas. The zero value has none.
type Fleet struct {
	// Proxies has a stream for each proxy, sorted.
	Proxies []xds.ProxyState

	places    map[streamKey]int
	connected map[string]int
	// twins are the streams of one id that several proxies share, by gateway.
	twins map[string][]xds.ProxyState
}

// NewFleet finds the streams that speak for the proxies. Reports of one stream may be repeated.
func NewFleet(streams []xds.ProxyState) Fleet {
	f := Fleet{Proxies: []xds.ProxyState{}, places: map[streamKey]int{}, connected: map[string]int{}, twins: map[string][]xds.ProxyState{}}
	streams = slices.Clone(streams)
	slices.SortFunc(streams, compareStreams)
	streams = slices.CompactFunc(streams, func(a, b xds.ProxyState) bool { return streamOf(a) == streamOf(b) })
	for len(streams) > 0 {
		n := 1
		for n < len(streams) && keyOf(streams[n]) == keyOf(streams[0]) {
			n++
		}
		f.add(streams[:n])
		streams = streams[n:]
	}
	return f
}

// add takes the streams of one id, newest first.
func (f *Fleet) add(streams []xds.ProxyState) {
	newest := streams[0]
	var open []xds.ProxyState
	for i, s := range streams {
		// Envoy has one stream at a time, so one that is silent since a newer began is half open.
		halfOpen := i > 0 && !s.Heard.IsZero() && s.Heard.Before(newest.Opened)
		if s.Connected && !halfOpen {
			open = append(open, s)
		}
	}
	if open == nil {
		f.speak(newest)
		return
	}
	proxies := 1
	for i, s := range open {
		f.speak(s)
		if i > 0 && s.Heard.After(open[0].Opened.Add(twinOverlap)) && !open[0].Opened.IsZero() {
			proxies++
		}
	}
	f.connected[newest.Gateway] += proxies
	if proxies > 1 {
		f.twins[newest.Gateway] = open
	}
}

func (f *Fleet) speak(s xds.ProxyState) {
	f.places[streamOf(s)] = len(f.Proxies)
	f.Proxies = append(f.Proxies, s)
}

// Place finds a stream in Proxies, if it speaks for its proxy.
func (f Fleet) Place(s xds.ProxyState) (place int, speaks bool) {
	place, speaks = f.places[streamOf(s)]
	return place, speaks
}

// Connected counts a gateway's proxies.
func (f Fleet) Connected(gateway string) int { return f.connected[gateway] }

func (f Fleet) has(key proxyKey) bool {
	_, found := slices.BinarySearchFunc(f.Proxies, key, func(p xds.ProxyState, key proxyKey) int { return keyOf(p).compare(key) })
	return found
}

// Lapsed picks, of the reasons that held a step, those that only ran out: their proxy never turned up.
func (f Fleet) Lapsed(held []Reason) (lapsed []Reason) {
	for _, r := range held {
		repeat := slices.ContainsFunc(lapsed, func(known Reason) bool { return known.Cause == r.Cause })
		if !repeat && slices.ContainsFunc(r.proxies, func(key proxyKey) bool { return !f.has(key) }) {
			lapsed = append(lapsed, r)
		}
	}
	return lapsed
}

// warnings are for a gateway that serves a Rollout.
func (f Fleet) warnings(gateway string) (problems []rollout.Problem) {
	if f.connected[gateway] == 0 {
		problems = append(problems, rollout.Problem{
			Code: GatewayWithoutProxy, Severity: rollout.Warning,
			Cause: "gateway " + gateway + " has no connected proxy",
			Fix:   "start one whose bootstrap has that --gateway, and name the gateway in minProxies if steps should wait for it",
		})
	}
	if twins := f.twins[gateway]; twins != nil {
		problems = append(problems, rollout.Problem{
			Code: DuplicateProxyID, Severity: rollout.Warning,
			Cause: fmt.Sprintf("the proxies of gateway %s at %s and %s share the id %s, so one that is lost may not be missed",
				gateway, twins[0].Address, twins[1].Address, twins[0].ID),
			Fix: "give each bootstrap its own --id",
		})
	}
	return problems
}

// IsWarning reports whether a Problem is one of a Verdict's Warnings, which a merge must find anew.
func IsWarning(p rollout.Problem) bool {
	return p.Code == GatewayWithoutProxy || p.Code == DuplicateProxyID
}
