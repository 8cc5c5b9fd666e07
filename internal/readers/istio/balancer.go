package istio

import (
	"errors"
	"fmt"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// algorithms lacks PASSTHROUGH, which sends a request to the address that its client dialled.
var algorithms = map[networking.LoadBalancerSettings_SimpleLB]traffic.Algorithm{
	networking.LoadBalancerSettings_UNSPECIFIED:   traffic.LeastRequest,
	networking.LoadBalancerSettings_LEAST_REQUEST: traffic.LeastRequest,
	networking.LoadBalancerSettings_LEAST_CONN:    traffic.LeastRequest, //nolint:staticcheck // Istio still reads it.
	networking.LoadBalancerSettings_ROUND_ROBIN:   traffic.RoundRobin,
	networking.LoadBalancerSettings_RANDOM:        traffic.Random,
}

func (t tuner) readBalancer(spec *networking.LoadBalancerSettings) {
	algorithm, known := algorithms[spec.GetSimple()]
	switch {
	case spec.GetConsistentHash() != nil:
		t.readHash(spec.GetConsistentHash())
	case known:
		t.policy.Balancer.Algorithm = algorithm
	default:
		t.warn("simple", fmt.Sprintf("%s is not applied", spec.GetSimple()), ignoredFix)
	}
	t.readWarmup(spec)

	locality := spec.LocalityLbSetting
	turnedOff := locality.GetEnabled() != nil && !locality.Enabled.Value
	if locality != nil && !turnedOff {
		t.warn("localityLbSetting", "this setting is not applied, so the pods of all zones get requests", ignoredFix)
	}
}

func (t tuner) readHash(spec *networking.LoadBalancerSettings_ConsistentHashLB) {
	balancer := &t.policy.Balancer
	key := traffic.HashKey{
		Header:   strings.ToLower(spec.GetHttpHeaderName()),
		Query:    spec.GetHttpQueryParameterName(),
		Cookie:   traffic.HashCookie{Name: spec.GetHttpCookie().GetName()},
		SourceIP: spec.GetUseSourceIp(),
	}
	if !set(t, "consistentHash", balancer, traffic.Balancer{Algorithm: traffic.RingHash, Key: key}) {
		return
	}
	// As in Istio, only a cookie with a ttl is created. Its path and attributes count only then.
	if spec.GetHttpCookie().GetTtl() != nil {
		t.readCreatedCookie(spec.GetHttpCookie())
	}
	switch {
	case spec.GetMaglev() != nil:
		balancer.Algorithm = traffic.Maglev
		set(t, "consistentHash.maglev.tableSize", &balancer.Size, spec.GetMaglev().TableSize)
	case spec.GetRingHash() != nil:
		set(t, "consistentHash.ringHash.minimumRingSize", &balancer.Size, spec.GetRingHash().MinimumRingSize)
	default:
		size := spec.MinimumRingSize //nolint:staticcheck // Deprecated, but Istio still reads it.
		set(t, "consistentHash.minimumRingSize", &balancer.Size, size)
	}
}

// readCreatedCookie takes all of it or nothing, so that no cookie is set without its Secure.
func (t tuner) readCreatedCookie(spec *networking.LoadBalancerSettings_ConsistentHashLB_HTTPCookie) {
	const field = "consistentHash.httpCookie"
	var attributes []string
	for _, attribute := range spec.Attributes {
		text := attribute.Name
		if attribute.Value != "" {
			text += "=" + attribute.Value
		}
		if strings.Contains(text, "\n") {
			t.warnOfValue(field, errors.New("an attribute has a line break"))
			return
		}
		attributes = append(attributes, text)
	}
	set(t, field, &t.policy.Balancer.Key.Cookie, traffic.HashCookie{
		Name:       spec.Name,
		Create:     true,
		TTL:        spec.Ttl.AsDuration(),
		Path:       spec.Path,
		Attributes: traffic.NewNames(attributes...),
	})
}

// leastWarmupPercent stands for a minimumPercent of 0. In a SlowStart, zero is the default.
const leastWarmupPercent = 0.01

func (t tuner) readWarmup(spec *networking.LoadBalancerSettings) {
	field := "warmup"
	warmup := spec.Warmup
	old := spec.WarmupDurationSecs //nolint:staticcheck // Deprecated, but Istio still reads it.
	if warmup == nil && old != nil {
		field = "warmupDurationSecs"
		warmup = &networking.WarmupConfiguration{Duration: old}
	}
	algorithm := t.policy.Balancer.Algorithm
	switch {
	case warmup == nil:
		return
	case algorithm != traffic.RoundRobin && algorithm != traffic.LeastRequest:
		t.warn(field, "this has no effect but with ROUND_ROBIN or LEAST_REQUEST", "use one of those, or remove this")
		return
	case warmup.Duration.AsDuration() == 0:
		t.warn(field, "this has no effect without a duration", "give one, or remove this")
		return
	}
	slowStart := &t.policy.Balancer.SlowStart
	slowStart.Window = warmup.Duration.AsDuration()
	set(t, "warmup.aggression", &slowStart.Aggression, warmup.Aggression.GetValue())
	percent := warmup.MinimumPercent.GetValue()
	if warmup.MinimumPercent != nil && percent == 0 {
		percent = leastWarmupPercent
	}
	set(t, "warmup.minimumPercent", &slowStart.MinPercent, percent)
}
