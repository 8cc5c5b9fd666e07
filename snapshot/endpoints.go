package snapshot

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// endpoints encodes a cluster's ready addresses. With none it is Empty, which xds sends only
// once the proxy's tables have stopped using the cluster.
func endpoints(e traffic.Endpoints) (xds.Resource, error) {
	all := make([]*endpointv3.LbEndpoint, len(e.Ready))
	isIstio := e.Policy != nil && e.Policy.TLS.IsIstio()
	for i, ready := range e.Ready {
		all[i] = lbEndpoint(address(ready.IP, uint32(ready.Port)))
		if ready.Pod != "" || ready.Version != "" {
			all[i].Metadata = metadata(Reserved, label{"pod", ready.Pod}, label{"version", ready.Version})
		}
		if isIstio {
			all[i].Metadata = joinMetadata(all[i].Metadata, socketMetadata(ready))
		}
	}
	name := string(e.Cluster)
	r, err := new(builder).finish(xds.Endpoints, name, loadAssignment(name, all...))
	r.Secrets = secretsToReach(e)
	r.Empty = len(all) == 0
	r.Lineage = lineage(e)
	return r, err
}

func lbEndpoint(a *corev3.Address) *endpointv3.LbEndpoint {
	return &endpointv3.LbEndpoint{
		HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: a}},
	}
}

func loadAssignment(cluster string, all ...*endpointv3.LbEndpoint) *endpointv3.ClusterLoadAssignment {
	a := &endpointv3.ClusterLoadAssignment{ClusterName: cluster}
	if len(all) > 0 {
		a.Endpoints = []*endpointv3.LocalityLbEndpoints{{Locality: &corev3.Locality{}, LbEndpoints: all}}
	}
	return a
}
