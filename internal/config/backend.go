package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var backendFields = []string{"balancer", "hash", "slowStart", "ejectAfter", "maxRequests", "idleTimeout"}

// setBackend reads how the proxies treat the pods. A wrong field has its default.
func (p *parser) setBackend(v value) error {
	p.Backend = traffic.ClusterPolicy{}
	given, err := p.members(v, backendFields)
	if err != nil {
		return err
	}
	b := &p.Backend
	readMember(p, given["balancer"], &b.Balancer.Algorithm, decodeAlgorithm, string(traffic.LeastRequest))
	readMember(p, given["slowStart"], &b.Balancer.SlowStart.Window, decodeDuration, "30s")
	readMember(p, given["ejectAfter"], &b.Ejection, decodeEjection, "5, or 0 for never")
	readMember(p, given["maxRequests"], &b.Pool.MaxRequests, decodeLimit, "200")
	readMember(p, given["idleTimeout"], &b.Pool.IdleTimeout, decodeIdleTimeout, "1s")
	if hash := given["hash"]; hash.data != nil {
		p.readHash(hash, given["balancer"], given["slowStart"])
	}
	return nil
}

// readHash takes the fields that cannot go with a hash too.
func (p *parser) readHash(v value, others ...value) {
	key, err := p.hashKey(v)
	if err != nil {
		p.failValue(v, err, "write it as in {header: x-user}, or {cookie: session}")
		return
	}
	p.Backend.Balancer = traffic.Balancer{Algorithm: traffic.RingHash, Key: key}
	for _, other := range others {
		if other.data != nil {
			p.problems.Fail(input.CodeInvalidConfig, other.field, "has no effect, as hash chooses the pod", "keep one of them")
		}
	}
}

func (p *parser) hashKey(v value) (traffic.HashKey, error) {
	user, err := p.headerOrCookie(v)
	if user.Cookie != "" {
		return traffic.HashKey{Cookie: traffic.HashCookie{Name: user.Cookie}}, err
	}
	return traffic.HashKey{Header: user.Header}, err
}

func decodeAlgorithm(data json.RawMessage) (traffic.Algorithm, error) {
	name, err := decode[string](data)
	switch {
	case err != nil:
		return "", err
	case name == "roundRobin":
		return traffic.RoundRobin, nil
	case name == string(traffic.LeastRequest):
		return traffic.LeastRequest, nil
	}
	return "", fmt.Errorf("%q is neither roundRobin nor leastRequest", name)
}

func decodeLimit(data json.RawMessage) (uint32, error) {
	n, err := decodeCount(data)
	if err == nil && (n == 0 || n > math.MaxInt32) {
		return 0, fmt.Errorf("%s is not from 1 to %d", data, math.MaxInt32)
	}
	return uint32(n), err
}

func decodeEjection(data json.RawMessage) (traffic.Ejection, error) {
	if string(data) == "0" {
		return traffic.Ejection{Off: true}, nil
	}
	failures, err := decodeLimit(data)
	ejection := traffic.DefaultEjection()
	ejection.GatewayErrors = failures
	return ejection, err
}

func decodeIdleTimeout(data json.RawMessage) (time.Duration, error) {
	d, err := decodeDuration(data)
	if err == nil && d == 0 {
		return 0, errors.New("must be more than 0s")
	}
	return d, err
}
