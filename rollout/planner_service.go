package rollout

import (
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// renamedClusters is by Service, and then by the name that bind gave a cluster. With Istio's mutual TLS, the name
// depends on the accounts of the pods, which only derive sees.
type renamedClusters map[input.ID]map[traffic.Cluster]traffic.Cluster

// clusterOf takes a backend that is not a Rollout's.
func (r renamedClusters) clusterOf(backend ruleBackend) traffic.Cluster {
	if backend.cluster == "" || len(r) == 0 {
		return backend.cluster
	}
	if name, ok := r[backend.service.Value().service][backend.cluster]; ok {
		return name
	}
	return backend.cluster
}

// deriveService finds the endpoints of a Service that is a backend, and is not a Rollout's.
func (p *Planner) deriveService(ref input.Ref) {
	v := p.store.view(ref)
	byGateway := map[string][]traffic.Endpoints{}
	renamed := map[traffic.Cluster]traffic.Cluster{}
	for _, c := range p.services[ref.ID] {
		endpoints := c.backend.Value().endpoints(v)
		byGateway[c.gateway] = append(byGateway[c.gateway], endpoints)
		if endpoints.Cluster != c.cluster {
			renamed[c.cluster] = endpoints.Cluster
		}
		if renamed[c.cluster] != p.renamed[ref.ID][c.cluster] {
			for _, table := range c.tables {
				p.tablesToCompose[tableID{c.gateway, table}] = true
			}
		}
	}
	p.setClusters(ref, byGateway)
	delete(p.renamed, ref.ID)
	if len(renamed) > 0 {
		p.renamed[ref.ID] = renamed
	}
}
