package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/xds"
)

// The Problems that only all replicas together can see.
const (
	DuplicateProxyID    input.Code = "DuplicateProxyID"
	GatewayWithoutProxy input.Code = "GatewayWithoutProxy"
)

// duplicateOverlap is how long two streams with one id must both have been alive to be two proxies.
// It allows for skew between the replicas' clocks.
const duplicateOverlap = 2 * time.Second

// proxyKey is a proxy's name across replicas.
type proxyKey struct{ gateway, id string }

func keyOf(p xds.ProxyState) proxyKey { return proxyKey{p.Gateway, p.ID} }

func (k proxyKey) compare(other proxyKey) int {
	return cmp.Or(cmp.Compare(k.gateway, other.gateway), cmp.Compare(k.id, other.id))
}

// streamKey identifies a stream, whichever report it is in. Replicas of an older release leave opened zero.
type streamKey struct {
	proxyKey
	opened    int64
	connected bool
}

func streamKeyOf(p xds.ProxyState) streamKey {
	return streamKey{proxyKey: keyOf(p), opened: p.Opened.UnixNano(), connected: p.Connected}
}

func sameStream(a, b xds.ProxyState) bool { return streamKeyOf(a) == streamKeyOf(b) }

// compareStreams sorts by proxy, and puts a proxy's newest stream first. Of two reports of one stream,
// the worse comes first.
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
	return cmp.Or(
		keyOf(a).compare(keyOf(b)),
		b.Opened.Compare(a.Opened),
		rank(a)-rank(b),
		b.Since.Compare(a.Since),
	)
}

// Fleet is the proxies of all replicas. The zero value has none.
type Fleet struct {
	// Proxies has the streams that count, sorted.
	Proxies []xds.ProxyState

	// indexes point into Proxies.
	indexes map[streamKey]int
	// connected is the number of proxies, by gateway.
	connected map[string]int
	// duplicates are the streams of an id that several proxies share, by gateway.
	duplicates map[string][]xds.ProxyState
}

// NewFleet picks the streams that count. One stream may be given several times.
func NewFleet(streams []xds.ProxyState) Fleet {
	f := Fleet{
		Proxies:    []xds.ProxyState{},
		indexes:    map[streamKey]int{},
		connected:  map[string]int{},
		duplicates: map[string][]xds.ProxyState{},
	}
	streams = slices.Clone(streams)
	slices.SortFunc(streams, compareStreams)
	streams = slices.CompactFunc(streams, sameStream)
	for len(streams) > 0 {
		n := 1
		for n < len(streams) && keyOf(streams[n]) == keyOf(streams[0]) {
			n++
		}
		f.addProxy(streams[:n])
		streams = streams[n:]
	}
	return f
}

// addProxy takes all the streams of one id, newest first.
func (f *Fleet) addProxy(streams []xds.ProxyState) {
	newest := streams[0]
	var open []xds.ProxyState
	for i, s := range streams {
		// Envoy has one stream at a time, so one that has been silent since a newer one began is half open.
		halfOpen := i > 0 && !s.Heard.IsZero() && s.Heard.Before(newest.Opened)
		if s.Connected && !halfOpen {
			open = append(open, s)
		}
	}
	if open == nil {
		f.addStream(newest)
		return
	}
	proxies := 1
	latestOpening := open[0].Opened
	for i, s := range open {
		f.addStream(s)
		isAnotherProxy := i > 0 && !latestOpening.IsZero() && s.Heard.After(latestOpening.Add(duplicateOverlap))
		if isAnotherProxy {
			proxies++
		}
	}
	f.connected[newest.Gateway] += proxies
	if proxies > 1 {
		f.duplicates[newest.Gateway] = open
	}
}

func (f *Fleet) addStream(s xds.ProxyState) {
	f.indexes[streamKeyOf(s)] = len(f.Proxies)
	f.Proxies = append(f.Proxies, s)
}

// Index finds a stream in Proxies. One that does not count is not found.
func (f Fleet) Index(s xds.ProxyState) (index int, found bool) {
	index, found = f.indexes[streamKeyOf(s)]
	return index, found
}

// Connected counts a gateway's proxies.
func (f Fleet) Connected(gateway string) int { return f.connected[gateway] }

func (f Fleet) has(key proxyKey) bool {
	_, found := slices.BinarySearchFunc(f.Proxies, key, func(p xds.ProxyState, key proxyKey) int {
		return keyOf(p).compare(key)
	})
	return found
}

// Lapsed picks, of the reasons that held a step earlier, those that name a proxy that is no longer in the Fleet.
// They ended because --grace ran out, not because that proxy has the state.
func (f Fleet) Lapsed(held []Reason) (lapsed []Reason) {
	isGone := func(key proxyKey) bool { return !f.has(key) }
	for _, r := range held {
		if !hasCause(lapsed, r.Cause) && slices.ContainsFunc(r.proxies, isGone) {
			lapsed = append(lapsed, r)
		}
	}
	return lapsed
}

// warnings finds the Problems of a gateway that serves a Rollout.
func (f Fleet) warnings(gateway string) (problems []input.Problem) {
	if f.connected[gateway] == 0 {
		problems = append(problems, input.Problem{
			Code:     GatewayWithoutProxy,
			Severity: input.Warning,
			Cause:    "gateway " + gateway + " has no connected proxy",
			Fix: "start one whose bootstrap has that --gateway, " +
				"and name the gateway in minProxies if steps should wait for it",
		})
	}
	if streams := f.duplicates[gateway]; streams != nil {
		problems = append(problems, input.Problem{
			Code:     DuplicateProxyID,
			Severity: input.Warning,
			Cause: fmt.Sprintf(
				"the proxies of gateway %s at %s and %s share the id %s, so one that is lost may not be missed",
				gateway, streams[0].Address, streams[1].Address, streams[0].ID),
			Fix: "give each bootstrap its own --id",
		})
	}
	return problems
}

// IsWarning reports whether a Problem is one of a Verdict's Warnings. These depend on the whole Fleet, so
// whoever merges reports must drop them and judge again.
func IsWarning(p input.Problem) bool {
	return p.Code == GatewayWithoutProxy || p.Code == DuplicateProxyID
}
