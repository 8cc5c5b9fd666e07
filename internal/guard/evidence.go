package guard

import (
	"math"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// The test is the sequential one for counts of Lindon and Malek (NeurIPS 2022), with the share taken afresh in each
// slice. It asks whether the canary's rate of bad tries lies beyond a boundary: Ratio times stable's, plus Plus.
//
// Each guess m, "the rate is m times the boundary", has a likelihood ratio. While the rate is on the other side of the
// boundary, the expected value of that ratio never grows. So by Ville's inequality the mean of the ratios ever
// reaches x with a chance of at most 1/x. Their logarithms are sums over slices, and so those of replicas add.
var (
	failGuesses = [...]float64{1.25, 1.5, 2, 4, 10, 50}
	passGuesses = [...]float64{0.8, 0.5, 0.25, 0.05}
)

// Sums is the evidence of one signal: the logarithm of each guess's likelihood ratio.
type Sums struct {
	Fail [len(failGuesses)]float64 `json:"fail"`
	Pass [len(passGuesses)]float64 `json:"pass"`
	Compared
}

// boundaries are those that a canary must be over to fail, and under to pass. The gap lets a canary that is a little
// worse get an answer in finite time.
type boundaries struct{ fail, pass traffic.Margin }

// absolute compares the canary's rate with a fixed one.
func absolute(rate float64) boundaries {
	return boundaries{fail: traffic.Margin{Plus: rate}, pass: traffic.Margin{Plus: rate}}
}

func sumsOf(slice Compared, b boundaries) Sums {
	s := Sums{Compared: slice}
	for i, m := range failGuesses {
		s.Fail[i] = logRatio(slice, b.fail, m)
	}
	for i, m := range passGuesses {
		s.Pass[i] = logRatio(slice, b.pass, m)
	}
	return s
}

func logRatio(slice Compared, boundary traffic.Margin, m float64) float64 {
	canaryTries := float64(slice.Canary.Tries)
	stableTries := float64(slice.Stable.Tries)
	// Each bad try of the canary multiplies the ratio by a, and each of stable by b. They are chosen so that
	// stable's own rate, which is unknown, cancels out.
	b := 1.0
	if boundary.Ratio > 0 {
		b = (boundary.Ratio*canaryTries + stableTries) / (m*boundary.Ratio*canaryTries + stableTries)
	}
	a := m * b
	allowed := canaryTries * boundary.Plus * (a - 1)
	return float64(slice.Canary.Bad)*math.Log(a) + float64(slice.Stable.Bad)*math.Log(b) - allowed
}

func (s *Sums) add(other Sums) {
	for i := range s.Fail {
		s.Fail[i] += other.Fail[i]
	}
	for i := range s.Pass {
		s.Pass[i] += other.Pass[i]
	}
	s.Canary.add(other.Canary)
	s.Stable.add(other.Stable)
}

// toFail and toPass are logarithms of the evidence.
func (s *Sums) toFail() float64 { return logMean(s.Fail[:]) }
func (s *Sums) toPass() float64 { return logMean(s.Pass[:]) }

func logMean(logs []float64) float64 {
	sum := math.Inf(-1)
	for _, l := range logs {
		sum = logSum(sum, l)
	}
	return sum - math.Log(float64(len(logs)))
}

// logSum is ln(e^x + e^y), for numbers whose powers would overflow. One of them may be -Inf.
func logSum(x, y float64) float64 {
	return max(x, y) + math.Log1p(math.Exp(-math.Abs(x-y)))
}
