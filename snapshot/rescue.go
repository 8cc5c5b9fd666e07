package snapshot

import (
	"slices"
	"strings"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	priorityv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/router/cluster_specifiers/priority_group/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// grpcFailure matches a response that is only a gRPC status, and one that stands for a 5xx.
var grpcFailure = headerMatcher(traffic.Condition{
	Name: "grpc-status",
	Text: traffic.Text{Op: traffic.Regex, Value: "2|4|12|13|14|15"},
})

// rescueRoute goes before r, and takes its safe requests. They need a route of their own: a retry policy that
// tested the method would also end the retries of the other methods' requests that were never sent.
func (b *builder) rescueRoute(r traffic.Route, host hostDefaults) *routev3.Route {
	// A priority group has no header edits, so the route makes them. All of its clusters have the same.
	own := r.Split[0].Headers
	r.Policy.Headers.Request = joinEdits(own.Request, r.Policy.Headers.Request)
	r.Policy.Headers.Response = joinEdits(own.Response, r.Policy.Headers.Response)

	out := b.route(r, host)
	out.Match.Headers = append(out.Match.Headers, headerMatcher(traffic.Condition{
		Name: ":method",
		Text: traffic.Text{Op: traffic.Regex, Value: strings.Join(r.Rescue.Methods, "|")},
	}))
	action := out.GetRoute()
	action.RetryPolicy = rescuePolicy(r.Policy, r.Rescue.After)
	waiting := r.Policy
	waiting.TryTimeout = max(waiting.TryTimeout, r.Rescue.After)
	action.IdleTimeout = host.idleTimeoutOf(waiting)

	split := action.GetWeightedClusters().GetClusters()
	action.ClusterSpecifier = &routev3.RouteAction_InlineClusterSpecifierPlugin{
		InlineClusterSpecifierPlugin: &routev3.ClusterSpecifierPlugin{
			Extension: b.extension(Reserved+".rescue", b.priorityGroups(r, split)),
		},
	}
	return out
}

// joinEdits gives the effect of a cluster's edits, and then its route's. Within one list Envoy removes, then sets, and
// then adds. So what the route removes or sets must be left out of what the cluster writes.
func joinEdits(cluster, route traffic.HeaderEdits) traffic.HeaderEdits {
	undone := map[string]bool{}
	for _, name := range route.Remove {
		undone[strings.ToLower(name)] = true
	}
	for _, h := range route.Set {
		undone[strings.ToLower(h.Name)] = true
	}
	lasting := func(headers []traffic.Header) []traffic.Header {
		isUndone := func(h traffic.Header) bool { return undone[strings.ToLower(h.Name)] }
		return slices.DeleteFunc(slices.Clone(headers), isUndone)
	}
	return traffic.HeaderEdits{
		Set:    append(lasting(cluster.Set), route.Set...),
		Add:    append(lasting(cluster.Add), route.Add...),
		Remove: slices.Concat(cluster.Remove, route.Remove),
	}
}

// priorityGroups sends the first try by the split, and every later one to stable.
func (b *builder) priorityGroups(
	r traffic.Route, split []*routev3.WeightedCluster_ClusterWeight,
) *priorityv3.PriorityGroupClusterSpecifier {
	first := &priorityv3.PriorityGroup{Name: "split"}
	for _, c := range split {
		first.Clusters = append(first.Clusters, &priorityv3.ClusterWeight{ClusterName: c.Name, Weight: c.Weight})
	}
	stable := &priorityv3.ClusterWeight{ClusterName: b.needCluster(r.Rescue.To), Weight: wrapperspb.UInt32(1)}
	later := &priorityv3.PriorityGroup{Name: "stable", Clusters: []*priorityv3.ClusterWeight{stable}}
	groups := &priorityv3.PriorityGroupClusterSpecifier{
		PriorityGroups: []*priorityv3.PriorityGroup{first, later},
	}
	if r.Sticky != (traffic.Sticky{}) {
		groups.RandomValueSpecifier = &priorityv3.PriorityGroupClusterSpecifier_UseHashPolicy{
			UseHashPolicy: wrapperspb.Bool(true),
		}
	}
	return groups
}

// rescuePolicy adds every failure to the conditions of the rule's own retries.
func rescuePolicy(p traffic.Policy, after time.Duration) *routev3.RetryPolicy {
	// One more try, so that an outage of both revisions at most doubles the load. Stable needs no time to recover.
	retry := ptr.Deref(p.Retry, traffic.Retry{Attempts: 1, Backoff: time.Millisecond})
	// Envoy's 5xx covers resets, refused connections and the time-out of a try.
	retry.On = slices.Concat(retry.On, []string{"5xx", "retriable-headers"})
	p.Retry = &retry
	if after > 0 && (p.TryTimeout == 0 || after < p.TryTimeout) {
		p.TryTimeout = after
	}
	out := retryPolicy(p)
	out.RetriableHeaders = []*routev3.HeaderMatcher{grpcFailure}
	out.RefreshClusterOnRetry = true
	return out
}
