package snapshot

import (
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/common/v3"
	leastv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/least_request/v3"
	maglevv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/maglev/v3"
	randomv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/random/v3"
	ringv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/ring_hash/v3"
	roundv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/round_robin/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// balancer is nil for plain round robin, which is Envoy's default.
func (b *builder) balancer(given traffic.Balancer) *clusterv3.LoadBalancingPolicy {
	if given == (traffic.Balancer{}) {
		return nil
	}
	var size *wrapperspb.UInt64Value
	if given.Size > 0 {
		size = wrapperspb.UInt64(given.Size)
	}
	var config message
	switch given.Algorithm {
	case traffic.LeastRequest:
		config = &leastv3.LeastRequest{SlowStartConfig: slowStart(given.SlowStart)}
	case traffic.Random:
		config = &randomv3.Random{}
	case traffic.RingHash:
		config = &ringv3.RingHash{MinimumRingSize: size, ConsistentHashingLbConfig: hashing(given.Key)}
	case traffic.Maglev:
		config = &maglevv3.Maglev{TableSize: size, ConsistentHashingLbConfig: hashing(given.Key)}
	default:
		config = &roundv3.RoundRobin{SlowStartConfig: slowStart(given.SlowStart)}
	}
	return &clusterv3.LoadBalancingPolicy{Policies: []*clusterv3.LoadBalancingPolicy_Policy{{
		TypedExtensionConfig: b.extension(Reserved+".balancer", config),
	}}}
}

func slowStart(s traffic.SlowStart) *commonv3.SlowStartConfig {
	if s.Window == 0 {
		return nil
	}
	out := &commonv3.SlowStartConfig{SlowStartWindow: durationpb.New(s.Window)}
	if s.MinPercent > 0 {
		out.MinWeightPercent = &typev3.Percent{Value: s.MinPercent}
	}
	if s.Aggression > 0 {
		out.Aggression = &corev3.RuntimeDouble{DefaultValue: s.Aggression, RuntimeKey: Reserved + ".aggression"}
	}
	return out
}

// hashing puts the key in the cluster. A route's hash policy is for its sticky split, which may have another key.
func hashing(key traffic.HashKey) *commonv3.ConsistentHashingLbConfig {
	policy := &routev3.RouteAction_HashPolicy{}
	switch {
	case key.Header != "":
		policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_Header_{
			Header: &routev3.RouteAction_HashPolicy_Header{HeaderName: key.Header},
		}
	case key.Query != "":
		policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_QueryParameter_{
			QueryParameter: &routev3.RouteAction_HashPolicy_QueryParameter{Name: key.Query},
		}
	case key.SourceIP:
		policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_ConnectionProperties_{
			ConnectionProperties: &routev3.RouteAction_HashPolicy_ConnectionProperties{SourceIp: true},
		}
	default:
		policy.PolicySpecifier = &routev3.RouteAction_HashPolicy_Cookie_{Cookie: hashCookie(key.Cookie)}
	}
	return &commonv3.ConsistentHashingLbConfig{HashPolicy: []*routev3.RouteAction_HashPolicy{policy}}
}

func hashCookie(c traffic.HashCookie) *routev3.RouteAction_HashPolicy_Cookie {
	out := &routev3.RouteAction_HashPolicy_Cookie{Name: c.Name, Path: c.Path}
	if c.Create {
		out.Ttl = durationpb.New(c.TTL)
	}
	for _, attribute := range c.Attributes.List() {
		name, value, _ := strings.Cut(attribute, "=")
		out.Attributes = append(out.Attributes, &routev3.RouteAction_HashPolicy_CookieAttribute{Name: name, Value: value})
	}
	return out
}
