package xds

import "google.golang.org/grpc/mem"

// clusterList names the clusters that a gateway's proxies must report on.
//
// Envoy discards what a cluster served before the first period that included it. With send_all_clusters that is
// the period after the cluster came, and only the replica with the ADS stream knows when that was. A name counts
// even before its cluster exists, so any replica can give it ahead of the first request.
type clusterList struct {
	// version grows with each new cluster. One that goes is left in the list until then.
	version uint64
	// encoded holds the names as fields of a LoadStatsResponse, for all proxies. It is nil until one needs it.
	encoded mem.SliceBuffer
}

// clustersToReport is empty for a gateway that does not exist.
func (s *Server) clustersToReport(gateway string) clusterList {
	const clustersField = 1 // of a LoadStatsResponse
	g := s.findGateway(gateway)
	if g == nil {
		return clusterList{}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.toReport.encoded != nil {
		return g.toReport
	}
	for _, cluster := range g.index[Cluster].slots {
		if cluster != nil && g.isCounted(cluster) {
			g.toReport.encoded = appendField(g.toReport.encoded, clustersField, cluster.Name)
		}
	}
	return g.toReport
}

// isCounted is true of a retired cluster too: its last requests may end after it was renamed.
func (g *gateway) isCounted(cluster *slot) bool {
	if g.isRetired(cluster) {
		return !g.retirees[cluster.Name].cluster.unreported
	}
	return !cluster.current.absent && !cluster.current.unreported
}

// servedCluster is what it takes to read a cluster's load reports.
type servedCluster struct {
	// endpoints is their version.
	endpoints uint64
	copies    bool
}

// findCluster reports whether the gateway has the cluster.
func (g *gateway) findCluster(name string) (served servedCluster, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	cluster := g.find(Key{Cluster, name})
	if cluster == nil || !g.isCounted(cluster) {
		return served, false
	}
	served.copies = cluster.current.copies
	if s := g.find(Key{Endpoints, name}); s != nil {
		served.endpoints = s.current.version
	}
	return served, true
}

func (g *gateway) hasCluster(name string) bool {
	_, ok := g.findCluster(name)
	return ok
}
