package guard

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Histogram counts durations by bucket. Each bucket ends 9% above the one before.
type Histogram map[int]uint64

const (
	firstBucketEnd     = 100 * time.Microsecond
	bucketsPerDoubling = 8
	// lastBucket ends at about half an hour.
	lastBucket = 24 * bucketsPerDoubling
)

func (h Histogram) observe(d time.Duration) {
	doublings := math.Log2(float64(max(d, firstBucketEnd)) / float64(firstBucketEnd))
	h[min(int(math.Ceil(doublings*bucketsPerDoubling)), lastBucket)]++
}

func (h Histogram) add(other Histogram) {
	for bucket, n := range other {
		h[bucket] += n
	}
}

func (h Histogram) count() uint64 {
	var sum uint64
	for _, n := range h {
		sum += n
	}
	return sum
}

// quantile is the end of the bucket that holds it, or 0 if there is none.
func (h Histogram) quantile(q float64) time.Duration {
	wanted := q * float64(h.count())
	var below uint64
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		below += h[bucket]
		if float64(below) >= wanted {
			return time.Duration(float64(firstBucketEnd) * math.Exp2(float64(bucket)/bucketsPerDoubling))
		}
	}
	return 0
}

func (h Histogram) latency() *Latency {
	if len(h) == 0 {
		return nil
	}
	ms := func(q float64) float64 {
		return float64(h.quantile(q).Round(10*time.Microsecond).Microseconds()) / 1000
	}
	return &Latency{P50: ms(0.5), P95: ms(0.95), P99: ms(0.99)}
}
