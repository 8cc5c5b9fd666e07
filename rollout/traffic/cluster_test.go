package traffic

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func TestTheSeventhPartOfAName(t *testing.T) {
	const (
		stem    = "rollout/ns/shop/abc/http/h1"
		variant = "0123456789ab"
		policy  = "ba9876543210"
	)
	for name, want := range map[Cluster]ClusterParts{
		stem:                                {},
		stem + "/" + variant:                {Variant: variant},
		stem + "/+" + policy:                {Policy: policy},
		stem + "/" + variant + "+" + policy: {Variant: variant, Policy: policy},
	} {
		want.Owner = input.Ref{Kind: input.KindRollout, ID: input.ID{Namespace: "ns", Name: "shop"}}
		want.Group = "abc"
		want.Port = "http"
		if got, ok := name.Parts(); !ok || got != want {
			t.Errorf("%s: got %+v, %t", name, got, ok)
		}
	}
	for _, end := range []Cluster{"/", "/+", "/" + variant + "+", "/+short", "/" + variant + "/" + policy} {
		if _, ok := (stem + end).Parts(); ok {
			t.Errorf("%s was taken for ours", stem+end)
		}
	}
}

// Another hash would replace every cluster with a policy, on every proxy.
func TestThePolicyHashIsFixed(t *testing.T) {
	policy := ClusterPolicy{
		TLS:      BackendTLS{Mode: OwnTLS, SNI: "a", Names: NewNames("b", "a", "b", ""), CA: "ca"},
		Balancer: Balancer{Algorithm: RingHash, Key: HashKey{Cookie: HashCookie{Name: "c"}}},
		Ejection: DefaultEjection(),
		Pool:     Pool{IdleTimeout: time.Second},
	}
	if got := policy.Hash(); got != "41b0b274f854" {
		t.Errorf("got %s", got)
	}
}

func TestPoliciesThatEnvoyWouldReject(t *testing.T) {
	byCookie := func(c HashCookie) Balancer { return Balancer{Algorithm: RingHash, Key: HashKey{Cookie: c}} }
	byIP := HashKey{SourceIP: true}
	for want, policy := range map[string]ClusterPolicy{
		"has no CA":                  {TLS: BackendTLS{Mode: OwnTLS}},
		"the SNI has 256 bytes":      {TLS: BackendTLS{SNI: strings.Repeat("a", 256)}},
		"consistent hashing needs":   {Balancer: Balancer{Algorithm: Maglev}},
		"must be a prime":            {Balancer: Balancer{Algorithm: Maglev, Key: byIP, Size: 1000}},
		"over the limit of 65537":    {Balancer: Balancer{Algorithm: RingHash, Key: byIP, Size: 1 << 23}},
		"name for a cookie":          {Balancer: byCookie(HashCookie{Name: "a;b"})},
		"cannot be part of a cookie": {Balancer: byCookie(HashCookie{Name: "a", Path: "/; Domain=x"})},
		"aggression":                 {Balancer: Balancer{SlowStart: SlowStart{Aggression: math.NaN()}}},
		"over 100%":                  {Ejection: Ejection{MaxPercent: 101}},
		"the interval 1ms":           {Ejection: Ejection{Interval: time.Millisecond}},
		"0s is over the limit":       {Pool: Pool{ConnectTimeout: 2562047 * time.Hour}},
		"1s is over the limit":       {Ejection: Ejection{Time: 2562047*time.Hour + time.Second}},
		"under 1ms":                  {Pool: Pool{ConnectTimeout: -time.Second}},
	} {
		if err := policy.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", policy, err, want)
		}
	}
}
