package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/valid"
)

const (
	// maxHashSize bounds the memory of a cluster's ring or table, in every proxy. It is Maglev's default.
	maxHashSize = 65_537
	// maxSNI is Envoy's limit, and maxCount its limit for streams.
	maxSNI   = 255
	maxCount = 1<<31 - 1
	// maxNamesBytes bounds what one policy adds to each of its clusters.
	maxNamesBytes = 16 << 10
	// minInterval keeps one cluster's timer from busying every proxy.
	minInterval = 100 * time.Millisecond
)

// Validate reports the first thing in the policy that Envoy would reject, or that is past a limit.
func (p ClusterPolicy) Validate() error {
	pool := p.Pool
	tooLong := validateLongest(p.Balancer.SlowStart.Window, p.Balancer.Key.Cookie.TTL, p.Ejection.Time,
		p.Ejection.Interval, pool.ConnectTimeout, pool.IdleTimeout, pool.MaxAge)
	return cmp.Or(p.TLS.validate(), p.Balancer.validate(), p.Ejection.validate(), pool.validate(), tooLong)
}

func (t BackendTLS) validate() error {
	switch {
	case t.Mode == OwnTLS && t.CA == "" && !t.SkipVerify:
		return errors.New("TLS to the pods has no CA")
	case len(t.SNI) > maxSNI:
		return fmt.Errorf("the SNI has %d bytes, over the limit of %d", len(t.SNI), maxSNI)
	case len(t.Names) > maxNamesBytes:
		return fmt.Errorf("the names to verify have %d bytes, over the limit of %d", len(t.Names), maxNamesBytes)
	}
	return valid.CheckText(append(t.Names.List(), t.SNI)...)
}

func (b Balancer) validate() error {
	hashes := b.Algorithm == RingHash || b.Algorithm == Maglev
	switch {
	case hashes && b.Key == HashKey{}:
		return errors.New("consistent hashing needs a header, a cookie, a query parameter or the source IP")
	case b.Size > maxHashSize:
		return fmt.Errorf("the hash table's size %d is over the limit of %d", b.Size, maxHashSize)
	case b.Algorithm == Maglev && b.Size != 0 && !big.NewInt(int64(b.Size)).ProbablyPrime(0):
		return fmt.Errorf("the size of Maglev's table must be a prime, and %d is not", b.Size)
	}
	return cmp.Or(b.Key.validate(), b.SlowStart.validate())
}

func (k HashKey) validate() error {
	if k.Header != "" {
		return valid.CheckMatchedHeader(k.Header)
	}
	if k.Cookie == (HashCookie{}) {
		return valid.CheckText(k.Query)
	}
	if valid.CheckHeaderName(k.Cookie.Name) != nil {
		return fmt.Errorf("%q is not a valid name for a cookie", k.Cookie.Name)
	}
	if k.Cookie.TTL < 0 || len(k.Cookie.Attributes) > maxNamesBytes {
		return errors.New("the cookie's lifetime is negative, or its attributes are too long")
	}
	for _, attribute := range k.Cookie.Attributes.List() {
		if name, _, _ := strings.Cut(attribute, "="); valid.CheckHeaderName(name) != nil {
			return fmt.Errorf("%q is not a valid name for a cookie's attribute", name)
		}
	}
	for _, text := range append(k.Cookie.Attributes.List(), k.Cookie.Path) {
		if valid.CheckHeaderValue(text) != nil || strings.Contains(text, ";") {
			return fmt.Errorf("%q cannot be part of a cookie", text)
		}
	}
	return nil
}

func (s SlowStart) validate() error {
	// Written so that NaN fails.
	aggressionFits := s.Aggression >= 0 && s.Aggression <= 1000
	if s.Window < 0 || !aggressionFits {
		return errors.New("slow start needs a positive duration, and an aggression of at most 1000")
	}
	return valid.CheckPercent("slow start", s.MinPercent)
}

func (e Ejection) validate() error {
	switch {
	case e.MaxPercent > 100 || e.MinHealthyPercent > 100:
		return errors.New("a share of the pods cannot be over 100%")
	case e.Time != 0 && e.Time < time.Millisecond:
		return fmt.Errorf("the time of an ejection, %s, is under 1ms", e.Time)
	case e.Interval != 0 && e.Interval < minInterval:
		return fmt.Errorf("the interval %s is under the limit of %s", e.Interval, minInterval)
	}
	return nil
}

func (p Pool) validate() error {
	for _, d := range []time.Duration{p.ConnectTimeout, p.IdleTimeout, p.MaxAge, p.Keepalive.Time, p.Keepalive.Interval} {
		if d != 0 && d < time.Millisecond {
			return fmt.Errorf("the duration %s is under 1ms", d)
		}
	}
	if p.MaxStreams > maxCount {
		return fmt.Errorf("%d streams are over the limit of %d", p.MaxStreams, maxCount)
	}
	return nil
}
