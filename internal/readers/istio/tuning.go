package istio

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// tuner reads a connectionPool, a loadBalancer or an outlierDetection. These only tune, so a field that cannot be
// applied keeps its default and refuses no request.
type tuner struct {
	*destinationSettings
	rule    input.Ref
	section string
}

func (s *destinationSettings) tuner(p trafficPolicy, name string) tuner {
	t := tuner{s, p.rule.Ref, p.field + "." + name}
	for _, problem := range p.rule.problems.At(t.section) {
		// reportProblems gives the other errors as warnings. This field chooses the protocol.
		if !report.IsError(problem) || readers.Within(problem.Field, p.field+".connectionPool.http.h2UpgradePolicy") {
			s.problems = append(s.problems, problem)
		}
	}
	return t
}

// warn takes a field within the section.
func (t tuner) warn(field, cause, fix string) {
	problem := newCollector(t.rule).New(input.Warning, IgnoredIstioField, t.section+"."+field, cause, fix)
	t.problems = append(t.problems, problem)
}

func (t tuner) warnOfValue(field string, err error) {
	t.warn(field, fmt.Sprintf("%v, so this setting is not applied", err), "correct the value")
}

// set writes to a part of t.policy, unless that would make the policy invalid.
func set[T any](t tuner, field string, part *T, value T) bool {
	before := *part
	*part = value
	err := t.policy.Validate()
	if err != nil {
		*part = before
		t.warnOfValue(field, err)
	}
	return err == nil
}

func (t tuner) setCount(field string, part *uint32, n int32) {
	if n < 0 {
		t.warnOfValue(field, fmt.Errorf("%d is negative", n))
		return
	}
	set(t, field, part, uint32(n))
}

func (t tuner) readPool(spec *networking.ConnectionPoolSettings) {
	pool := &t.policy.Pool
	tcp := spec.Tcp
	t.setCount("tcp.maxConnections", &pool.MaxConnections, tcp.GetMaxConnections())
	set(t, "tcp.connectTimeout", &pool.ConnectTimeout, tcp.GetConnectTimeout().AsDuration())
	set(t, "tcp.maxConnectionDuration", &pool.MaxAge, tcp.GetMaxConnectionDuration().AsDuration())
	if keepalive := tcp.GetTcpKeepalive(); keepalive != nil {
		pool.Keepalive = traffic.Keepalive{On: true, Probes: keepalive.Probes}
		set(t, "tcp.tcpKeepalive.time", &pool.Keepalive.Time, keepalive.Time.AsDuration())
		set(t, "tcp.tcpKeepalive.interval", &pool.Keepalive.Interval, keepalive.Interval.AsDuration())
	}

	http := spec.Http
	t.setCount("http.http1MaxPendingRequests", &pool.MaxPending, http.GetHttp1MaxPendingRequests())
	t.setCount("http.http2MaxRequests", &pool.MaxRequests, http.GetHttp2MaxRequests())
	t.setCount("http.maxRetries", &pool.MaxRetries, http.GetMaxRetries())
	t.setCount("http.maxRequestsPerConnection", &pool.RequestsPerConnection, http.GetMaxRequestsPerConnection())
	t.setCount("http.maxConcurrentStreams", &pool.MaxStreams, http.GetMaxConcurrentStreams())
	switch {
	case http.GetIdleTimeout() != nil:
		set(t, "http.idleTimeout", &pool.IdleTimeout, idleTimeout(http.IdleTimeout))
	case tcp.GetIdleTimeout() != nil:
		set(t, "tcp.idleTimeout", &pool.IdleTimeout, idleTimeout(tcp.IdleTimeout))
	}
	if http.GetUseClientProtocol() {
		t.warn("http.useClientProtocol",
			"the Service's port decides the protocol, not the client, so gRPC calls fail unless that port says HTTP/2",
			"if the pods take HTTP/2, give the port the appProtocol kubernetes.io/h2c")
	}
}

// idleTimeout makes a year of 0s, which turns Istio's off. In a Pool, zero is the default.
func idleTimeout(written *durationpb.Duration) time.Duration {
	if written.AsDuration() == 0 {
		return 365 * 24 * time.Hour
	}
	return written.AsDuration()
}

// defaultFailures is how many in a row eject a pod, where Istio leaves that to Envoy.
const defaultFailures = 5

func (t tuner) readEjection(spec *networking.OutlierDetection) {
	ejection := &t.policy.Ejection
	ejection.ServerErrors = countOr(spec.Consecutive_5XxErrors, defaultFailures)
	ejection.GatewayErrors = countOr(spec.ConsecutiveGatewayErrors, 0)
	if spec.ConsecutiveErrors != 0 { //nolint:staticcheck // Old manifests still have it.
		t.warn("consecutiveErrors", "this deprecated setting is not applied", "use consecutiveGatewayErrors")
	}
	ejection.SplitLocal = spec.SplitExternalLocalOriginErrors
	localErrors := spec.ConsecutiveLocalOriginFailures.GetValue()
	switch {
	case ejection.SplitLocal && localErrors == 0:
		// Istio does not pass a zero on, so this kind cannot be turned off.
		ejection.LocalErrors = defaultFailures
	case ejection.SplitLocal:
		ejection.LocalErrors = localErrors
	case localErrors > 0:
		t.warn("consecutiveLocalOriginFailures", "this has no effect without splitExternalLocalOriginErrors",
			"set that to true, or remove this")
	}
	if *ejection == (traffic.Ejection{}) {
		ejection.Off = true
		return
	}
	set(t, "interval", &ejection.Interval, spec.Interval.AsDuration())
	set(t, "baseEjectionTime", &ejection.Time, spec.BaseEjectionTime.AsDuration())
	t.setCount("maxEjectionPercent", &ejection.MaxPercent, spec.MaxEjectionPercent)
	t.setCount("minHealthPercent", &ejection.MinHealthyPercent, spec.MinHealthPercent)
}

func countOr(n *wrapperspb.UInt32Value, otherwise uint32) uint32 {
	if n == nil {
		return otherwise
	}
	return n.Value
}
