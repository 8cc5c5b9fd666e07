package snapshot

import (
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	priorityv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/router/cluster_specifiers/priority_group/v3"
	"google.golang.org/protobuf/types/known/durationpb"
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
func (b *builder) rescueRoute(r traffic.Route, hostPolicy traffic.Policy) *routev3.Route {
	out := b.route(r, hostPolicy)
	out.Match.Headers = append(out.Match.Headers, headerMatcher(traffic.Condition{
		Name: ":method",
		Text: traffic.Text{Op: traffic.Regex, Value: strings.Join(r.Rescue.Methods, "|")},
	}))
	action := out.GetRoute()
	action.RetryPolicy = rescuePolicy(r.Policy, r.Rescue.After)
	if r.Rescue.After > max(streamIdleTimeout, action.GetIdleTimeout().AsDuration()) {
		action.IdleTimeout = durationpb.New(r.Rescue.After)
	}

	// A priority group has no header edits, so the route makes them. All of its clusters have the same.
	split := action.GetWeightedClusters().GetClusters()
	edits := split[0]
	out.RequestHeadersToAdd = joinEdits(edits.RequestHeadersToAdd, out.RequestHeadersToRemove, out.RequestHeadersToAdd)
	out.RequestHeadersToRemove = slices.Concat(edits.RequestHeadersToRemove, out.RequestHeadersToRemove)
	out.ResponseHeadersToAdd = joinEdits(edits.ResponseHeadersToAdd, out.ResponseHeadersToRemove, out.ResponseHeadersToAdd)
	out.ResponseHeadersToRemove = slices.Concat(edits.ResponseHeadersToRemove, out.ResponseHeadersToRemove)

	action.ClusterSpecifier = &routev3.RouteAction_InlineClusterSpecifierPlugin{
		InlineClusterSpecifierPlugin: &routev3.ClusterSpecifierPlugin{
			Extension: b.extension(Reserved+".rescue", b.priorityGroups(r, split)),
		},
	}
	return out
}

// joinEdits keeps Envoy's order: a cluster adds its headers, then the route removes some, and then it adds its own.
func joinEdits(cluster []*corev3.HeaderValueOption, removed []string, route []*corev3.HeaderValueOption) []*corev3.HeaderValueOption {
	kept := slices.DeleteFunc(cluster, func(h *corev3.HeaderValueOption) bool {
		return slices.ContainsFunc(removed, func(name string) bool { return strings.EqualFold(name, h.Header.Key) })
	})
	return append(kept, route...)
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
	groups := &priorityv3.PriorityGroupClusterSpecifier{
		PriorityGroups: []*priorityv3.PriorityGroup{first, {Name: "stable", Clusters: []*priorityv3.ClusterWeight{stable}}},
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
