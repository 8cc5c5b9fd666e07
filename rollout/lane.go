package rollout

import (
	"slices"
	"unique"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// laneSpec is one way for rules to lead to a Rollout. bind makes it, and rules with equal ones share a lane.
type laneSpec struct {
	side catalog.Side
	// stable and canary differ only where the lane joins two backends. With pingPong they are pong's and ping's.
	stable, canary backendPods
	pingPong       bool
	// reserved is the weight, out of routerWeight, of the rule's other backends. It comes out of stable's share.
	reserved uint32
	// excluded selects the pods that those other backends lead to. They get no share of this lane.
	excluded labelSets
}

// laneID is a laneSpec that is cheap to copy and to compare.
type laneID = unique.Handle[laneSpec]

// oneBackendLane is the lane of a backend that is not joined with another.
func oneBackendLane(side catalog.Side, pods backendPods) laneID {
	return unique.Make(laneSpec{side: side, stable: pods, canary: pods})
}

// backendPods is what one backend of a Rollout leads to.
type backendPods struct {
	filter podFilter
	// foreign may list endpoints that are not the Rollout's. It is zero where there can be none.
	foreign serviceBackend
	// broken makes the backend's share answer 500.
	broken bool
	// lacksTLS says that it is broken because the TLS that it asks for cannot be had.
	lacksTLS bool
}

func (p backendPods) overTCP() backendPods {
	p.filter.protocol = tcp
	p.foreign = p.foreign.overTCP()
	return p
}

// podFilter picks some of a revision's pods, and says how to reach them.
type podFilter struct {
	// port is a name, a number, or empty for the first that the template declares. Each revision resolves it for
	// itself, so an update may move it.
	port     string
	protocol protocol
	// labels are those that not every pod of the Rollout is bound to have.
	labels labelSet
	// family is the Service's IP family, if there is one.
	family string
	policy policyID
}

// lane is where the requests of a laneSpec go now. derive makes it.
type lane struct {
	shares []clusterShare
	// canary is where header routes send. It is empty while the canary has no ready endpoint.
	canary traffic.Cluster
	// copies has the same pods, for mirror routes. It is empty while there are none of those too.
	copies traffic.Cluster
	// stable is where a rescue sends. It is empty while stable has no ready endpoint.
	stable traffic.Cluster
	// reservedPart is the fraction of the lane's weight in its rule that goes to the reserved backends.
	reservedPart float64
}

// clusterShare is a Destination without its header edits, which depend on the rule.
type clusterShare struct {
	// cluster is empty for a share that answers 500.
	cluster traffic.Cluster
	weight  uint32
	// stable says that it gets the header edits of the stable backend, not of the canary's.
	stable bool
}

// scale makes the weights add up to total exactly, by rounding their running sum.
func scale(shares []clusterShare, total uint64) []clusterShare {
	var sum uint64
	for _, s := range shares {
		sum += uint64(s.weight)
	}
	scaled := slices.Clone(shares)
	var running, given uint64
	for i, s := range shares {
		running += uint64(s.weight)
		upTo := (running*total + sum/2) / sum
		scaled[i].weight = uint32(upTo - given)
		given = upTo
	}
	return scaled
}
