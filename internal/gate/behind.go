package gate

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Lacks reports whether a stream's proxy may be serving something older than what was asked about.
func Lacks(p xds.ProxyState) bool {
	if !p.Connected {
		return !p.Keeps && p.Unserved == ""
	}
	return p.Behind > 0 || len(p.Rejected) > 0
}

// streamsBehind lists the fleet's streams that are on the Rollout's gateways and may lack its state, each once.
func streamsBehind(f Facts, state *traffic.State) []Stream {
	var streams []Stream
	for _, replica := range f.Replicas {
		for _, s := range replica.Streams {
			// A replica that has not seen the version cannot have sent it to any proxy.
			if replica.Rollout == nil && s.StaleReplica == "" {
				s.StaleReplica = replica.Address
			}
			isBehind := s.StaleReplica != "" || Lacks(s.ProxyState)
			if !isBehind || !ServedOn(state, s.Gateway) {
				continue
			}
			if _, inFleet := f.Fleet.Index(s.ProxyState); inFleet {
				streams = append(streams, s)
			}
		}
	}
	slices.SortStableFunc(streams, func(a, b Stream) int { return compareStreams(a.ProxyState, b.ProxyState) })
	return slices.CompactFunc(streams, func(a, b Stream) bool { return sameStream(a.ProxyState, b.ProxyState) })
}

// Symptom is how a proxy is behind. All proxies with one Symptom share a Reason.
// The zero value is a connected proxy that has not sent its ACK.
type Symptom struct {
	staleReplica string
	lost         bool
	rejection    xds.Rejection
}

// SymptomOf says how a stream is behind, given that it is.
func SymptomOf(s Stream) Symptom {
	switch {
	case s.StaleReplica != "":
		return Symptom{staleReplica: s.StaleReplica}
	case !s.Connected:
		return Symptom{lost: true}
	case len(s.Rejected) > 0:
		return Symptom{rejection: s.Rejected[0]}
	}
	return Symptom{}
}

// Reason words the Symptom for the streams that have it.
func (s Symptom) Reason(streams []Stream) Reason {
	switch {
	case s.staleReplica != "":
		return replicaStale(s.staleReplica, streams)
	case s.lost:
		return proxyLost(streams)
	case s.rejection != xds.Rejection{}:
		return rejected(s.rejection, streams)
	}
	return unacknowledged(streams)
}

// behindReasons gives a Reason for each Symptom, in the order of its first stream.
func behindReasons(behind []Stream) []Reason {
	var symptoms []Symptom
	streams := map[Symptom][]Stream{}
	for _, s := range behind {
		symptom := SymptomOf(s)
		if streams[symptom] == nil {
			symptoms = append(symptoms, symptom)
		}
		streams[symptom] = append(streams[symptom], s)
	}
	var reasons []Reason
	for _, symptom := range symptoms {
		reasons = append(reasons, symptom.Reason(streams[symptom]))
	}
	return reasons
}
