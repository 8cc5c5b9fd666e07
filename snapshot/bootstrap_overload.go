package snapshot

import (
	"time"

	overloadv3 "github.com/envoyproxy/go-control-plane/envoy/config/overload/v3"
	connectionsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/downstream_connections/v3"
	heapv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/fixed_heap/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	heapMonitor    = "envoy.resource_monitors.fixed_heap"
	refuseRequests = "envoy.overload_actions.stop_accepting_requests"
)

// Shares of the memory limit. What is above them is for Envoy's code, stacks and socket buffers, which are not heap.
const (
	heapHigh = 0.7
	heapFull = 0.8
)

// smallestResetStream is a power of two. Envoy has eight sizes of streams from there, and resets the largest first:
// 512 KiB and more at heapHigh, 128 KiB at heapFull.
const smallestResetStream = 12

// overloadManager limits the connections and, if memoryLimit is not 0, the heap.
func (b *builder) overloadManager(memoryLimit uint64) *overloadv3.OverloadManager {
	connections := &connectionsv3.DownstreamConnectionsConfig{MaxActiveDownstreamConnections: maxLoad}
	out := &overloadv3.OverloadManager{ResourceMonitors: []*overloadv3.ResourceMonitor{
		b.resourceMonitor("envoy.resource_monitors.global_downstream_max_connections", connections),
	}}
	if memoryLimit == 0 {
		return out
	}
	heap := b.resourceMonitor(heapMonitor, &heapv3.FixedHeapConfig{MaxHeapSizeBytes: memoryLimit})
	out.ResourceMonitors = append(out.ResourceMonitors, heap)
	out.RefreshInterval = durationpb.New(100 * time.Millisecond)
	out.BufferFactoryConfig = &overloadv3.BufferFactoryConfig{MinimumAccountToTrackPowerOfTwo: smallestResetStream}
	out.Actions = []*overloadv3.OverloadAction{
		{Name: "envoy.overload_actions.shrink_heap", Triggers: heapAbove(heapHigh)},
		// Without this, one client's stalled streams would have everyone's requests refused until they time out.
		// Envoy resets some streams each time the trigger's value changes, so that must not saturate before the limit.
		{Name: "envoy.overload_actions.reset_high_memory_stream", Triggers: heapBetween(heapHigh, 1)},
		{Name: refuseRequests, Triggers: heapAbove(heapFull)},
	}
	return out
}

func (b *builder) resourceMonitor(name string, config message) *overloadv3.ResourceMonitor {
	return &overloadv3.ResourceMonitor{
		Name:       name,
		ConfigType: &overloadv3.ResourceMonitor_TypedConfig{TypedConfig: b.pack(config)},
	}
}

func heapAbove(share float64) []*overloadv3.Trigger {
	threshold := &overloadv3.ThresholdTrigger{Value: share}
	return []*overloadv3.Trigger{{Name: heapMonitor, TriggerOneof: &overloadv3.Trigger_Threshold{Threshold: threshold}}}
}

func heapBetween(from, to float64) []*overloadv3.Trigger {
	scaled := &overloadv3.ScaledTrigger{ScalingThreshold: from, SaturationThreshold: to}
	return []*overloadv3.Trigger{{Name: heapMonitor, TriggerOneof: &overloadv3.Trigger_Scaled{Scaled: scaled}}}
}
