package snapshot

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// setEjection writes Envoy's outlier detection, and the panic threshold below which ejections are ignored.
func setEjection(c *clusterv3.Cluster, e traffic.Ejection) {
	if e == (traffic.Ejection{}) {
		e = traffic.DefaultEjection()
	}
	atLeastOne := !e.Off && e.MaxPercent == 0
	if atLeastOne {
		// The one may be the last.
		e.MinHealthyPercent = max(e.MinHealthyPercent, 1)
	}
	c.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{
		HealthyPanicThreshold: &typev3.Percent{Value: float64(e.MinHealthyPercent)},
		// With a merge window, an ACK could precede the change that it confirms.
		UpdateMergeWindow: durationpb.New(0),
	}
	if e.Off {
		return
	}
	c.OutlierDetection = &clusterv3.OutlierDetection{
		ConsecutiveGatewayFailure:              countOrNil(e.GatewayErrors),
		EnforcingConsecutiveGatewayFailure:     enforcedIf(e.GatewayErrors > 0),
		Consecutive_5Xx:                        countOrNil(e.ServerErrors),
		EnforcingConsecutive_5Xx:               enforcedIf(e.ServerErrors > 0),
		SplitExternalLocalOriginErrors:         e.SplitLocal,
		ConsecutiveLocalOriginFailure:          countOrNil(e.LocalErrors),
		EnforcingConsecutiveLocalOriginFailure: enforcedIf(e.LocalErrors > 0),
		// Envoy enforces these two unless it is told not to.
		EnforcingSuccessRate:            enforcedIf(false),
		EnforcingLocalOriginSuccessRate: enforcedIf(false),

		BaseEjectionTime:   durationOrNil(e.Time),
		Interval:           durationOrNil(e.Interval),
		MaxEjectionPercent: countOrNil(e.MaxPercent),
	}
	if atLeastOne {
		c.OutlierDetection.AlwaysEjectOneHost = wrapperspb.Bool(true)
	}
}

// enforcedIf is the percentage of a kind's detections that eject.
func enforcedIf(on bool) *wrapperspb.UInt32Value {
	if on {
		return wrapperspb.UInt32(100)
	}
	return wrapperspb.UInt32(0)
}
