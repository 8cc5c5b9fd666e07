package xds

import (
	"math"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
)

// loadCounter is the receiving side of a load stream.
type loadCounter struct {
	server         *Server
	gateway        string
	seesAllResults bool
	// hangs has those of the gateway's clusters that were busy in the last report, or have pending requests.
	hangs map[string]*hangCounter
}

// count passes a report on to Options.Load. It keeps only the gateway's own clusters, so that a proxy
// cannot sway the analysis of a Rollout that it does not serve. Envoy reports only on clusters that this
// replica has named, so a replica that lags drops nothing here.
func (c *loadCounter) count(busy []*endpointv3.ClusterStats, sinceShortened time.Duration) {
	if c.server.options.Load == nil || len(busy)+len(c.hangs) == 0 {
		return
	}
	g := c.server.findGateway(c.gateway)
	if g == nil {
		return
	}
	var loads []Load
	kept := map[string]*hangCounter{}
	for _, cluster := range append(busy, c.idleButPending(busy)...) {
		served, ok := g.findCluster(cluster.GetClusterName())
		if !ok {
			continue
		}
		countDroppedOnce(cluster)
		if served.copies {
			cluster.TotalDroppedRequests = 0
		}
		load := loadOf(cluster, sinceShortened)
		h := c.hangs[load.Cluster]
		if h == nil {
			h = &hangCounter{endpoints: served.endpoints}
		}
		kept[load.Cluster] = h
		a := activityOf(cluster)
		if !c.seesAllResults && len(cluster.GetUpstreamLocalityStats()) == 0 {
			// The cluster had only dropped requests. It was full all along, so those that were pending still are.
			a.inProgress = h.pending
		}
		load.Hangs = h.add(a, served.endpoints)
		if load.Success+load.Errors+load.Hangs > 0 {
			loads = append(loads, load)
		}
	}
	c.hangs = kept
	if len(loads) > 0 {
		c.server.options.Load(loads)
	}
}

// idleButPending gives empty stats for each cluster whose last requests have ended with no result.
func (c *loadCounter) idleButPending(busy []*endpointv3.ClusterStats) (idle []*endpointv3.ClusterStats) {
	if !c.seesAllResults {
		return nil
	}
	isBusy := map[string]bool{}
	for _, cluster := range busy {
		isBusy[cluster.GetClusterName()] = true
	}
	for name, h := range c.hangs {
		if h.pending > 0 && !isBusy[name] {
			idle = append(idle, &endpointv3.ClusterStats{ClusterName: name})
		}
	}
	return idle
}

// countDroppedOnce is for the requests that were over a cluster's limit. Envoy reports each as dropped,
// and also as an error of the pod that it had chosen.
func countDroppedOnce(cluster *endpointv3.ClusterStats) {
	dropped := cluster.GetTotalDroppedRequests()
	for _, locality := range cluster.GetUpstreamLocalityStats() {
		unsent := min(dropped, locality.GetTotalErrorRequests())
		locality.TotalErrorRequests -= unsent
		dropped -= unsent
	}
}

func loadOf(cluster *endpointv3.ClusterStats, sinceShortened time.Duration) Load {
	load := Load{
		Cluster: cluster.GetClusterName(),
		Errors:  cluster.GetTotalDroppedRequests(),
		Period:  cluster.GetLoadReportInterval().AsDuration(),
	}
	// If an update cut a long period short, date the counts before the update, so that it is blamed for no old request.
	if load.Period > sinceShortened+shortPeriod/2 {
		load.Period -= sinceShortened
		load.Age = sinceShortened
	}
	for _, locality := range cluster.GetUpstreamLocalityStats() {
		load.Success += locality.GetTotalSuccessfulRequests()
		load.Errors += locality.GetTotalErrorRequests()
	}
	return load
}

// activityOf cuts each number down to a range in which no sum overflows.
func activityOf(cluster *endpointv3.ClusterStats) activity {
	var issued, results, inProgress uint64
	for _, locality := range cluster.GetUpstreamLocalityStats() {
		issued += locality.GetTotalIssuedRequests()
		results += locality.GetTotalSuccessfulRequests() + locality.GetTotalErrorRequests()
		inProgress += locality.GetTotalRequestsInProgress()
	}
	period := cluster.GetLoadReportInterval().AsDuration()
	return activity{
		issued:     int64(min(issued, math.MaxInt32)),
		results:    int64(min(results, math.MaxInt32)),
		inProgress: int64(min(inProgress, math.MaxInt32)),
		period:     min(max(period, 0), time.Hour),
	}
}
