package xds

import (
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

const never = math.MaxFloat64

// try is a request to a cluster. Its times are seconds.
type try struct{ issued, result, end float64 }

// stream gives evenly spaced tries from one second to another. Each has its result, and ends, so long after its start.
func stream(from, to, perSecond int, result, end float64) (tries []try) {
	for i := range (to - from) * perSecond {
		at := float64(from) + (float64(i)+0.5)/float64(perSecond)
		tries = append(tries, try{at, at + result, at + end})
	}
	return tries
}

// reportOf is what Envoy says of the tries in a period.
func reportOf(tries []try, from, to float64) activity {
	a := activity{period: time.Duration((to - from) * float64(time.Second))}
	for _, t := range tries {
		if from <= t.issued && t.issued < to {
			a.issued++
		}
		if from <= t.result && t.result < to {
			a.results++
		}
		if t.issued < to && to <= t.end {
			a.inProgress++
		}
	}
	return a
}

func TestHangsAreCountedOnce(t *testing.T) {
	fast := stream(0, 40, 20, 0.01, 0.01)
	webSockets := stream(0, 10, 20, 0.01, never)
	for name, c := range map[string]struct {
		tries [][]try
		// from is when the load stream begins.
		from float64
		want uint64
	}{
		"slow and busy":            {tries: [][]try{stream(0, 60, 500, 4.9, 4.9)}},
		"slow, on a new stream":    {tries: [][]try{stream(0, 60, 500, 3, 3)}, from: 10},
		"WebSockets":               {tries: [][]try{webSockets}},
		"clients that give up":     {tries: [][]try{fast, stream(0, 10, 3, never, 0.2)}, want: 30},
		"clients that wait":        {tries: [][]try{fast, stream(0, 10, 3, never, never)}, want: 30},
		"giving up once counted":   {tries: [][]try{stream(0, 10, 3, never, 20)}, want: 30},
		"hangs among WebSockets":   {tries: [][]try{webSockets, stream(0, 10, 3, never, 0.2)}, want: 30},
		"a burst hides old hangs":  {tries: [][]try{stream(0, 1, 7, never, never), stream(20, 25, 99, 1, 1)}, want: 7},
		"hangs of an older stream": {tries: [][]try{stream(0, 1, 7, never, never)}, from: 10},
		"late results leave no debt": {
			tries: [][]try{stream(0, 1, 7, 20, 20), stream(30, 31, 5, never, never)}, want: 12,
		},
		"results of an older stream leave no debt": {
			tries: [][]try{stream(0, 1, 7, 20, 20), stream(30, 31, 5, never, 1)}, from: 10, want: 5,
		},
		"refused connections leave no debt": {
			tries: [][]try{{{issued: never, result: 1}}, stream(30, 31, 5, never, 1)}, want: 5,
		},
	} {
		var tries []try
		for _, part := range c.tries {
			tries = append(tries, part...)
		}
		for _, period := range []float64{0.3, 1, 6} {
			var h hangCounter
			var got uint64
			for at := c.from; at < 100; at += period {
				got += h.add(reportOf(tries, at, at+period), 0)
			}
			if got != c.want {
				t.Errorf("%s, with a period of %v s: got %d hangs, want %d", name, period, got, c.want)
			}
		}
	}
}

func TestHangsAreNeverTooMany(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 300 {
		var tries []try
		var hangs uint64
		for range 1 + random.IntN(6) {
			from := random.IntN(40)
			took := 12 * random.Float64() * random.Float64()
			kinds := [][2]float64{{took, took}, {took, took}, {took, never}, {never, took}, {never, never}}
			kind := kinds[random.IntN(len(kinds))]
			part := stream(from, from+1+random.IntN(20), 1+random.IntN(10), kind[0], kind[1])
			tries = append(tries, part...)
			if kind[0] >= hangSeconds {
				hangs += uint64(len(part))
			}
		}
		var h hangCounter
		var got uint64
		for at := 0.0; at < 100; {
			next := at + 0.2 + 6*random.Float64()*random.Float64()
			got += h.add(reportOf(tries, at, next), 0)
			at = next
		}
		if got > hangs {
			t.Fatalf("round %d: got %d hangs of %d", round, got, hangs)
		}
	}
}

func TestResultsThatMissTheirReportAreNoHangs(t *testing.T) {
	var h hangCounter
	for i, results := range []int64{90, 100, 110, 95, 105, 100} {
		if got := h.add(activity{issued: 100, results: results, period: time.Second}, 0); got != 0 {
			t.Errorf("report %d gave %d hangs", i, got)
		}
	}
}

func TestAPodThatLeavesCausesNoHangsAndHidesNone(t *testing.T) {
	const leaves = 20
	leaving := stream(0, leaves, 50, 2, 2)
	for i, t := range leaving {
		if t.end > leaves {
			leaving[i] = try{t.issued, never, leaves}
		}
	}
	webSockets := stream(0, 10, 50, 0.01, never)
	for name, c := range map[string]struct {
		others []try
		want   uint64
	}{
		"alone":            {},
		"among WebSockets": {others: webSockets},
		"with later hangs": {others: stream(40, 41, 9, never, 1), want: 9},
	} {
		tries := append(c.others, leaving...)
		// This replica may hear of it before the proxy does, or after.
		for _, known := range []float64{leaves - 3, leaves - 1, leaves} {
			var h hangCounter
			var got, endpoints uint64
			for at := 0.5; at < 60; at++ {
				if at >= known {
					endpoints = 1
				}
				got += h.add(reportOf(tries, at, at+1), endpoints)
			}
			if got != c.want {
				t.Errorf("%s, known at %v s: got %d hangs, want %d", name, known, got, c.want)
			}
		}
	}
}

func TestEndpointsThatKeepChangingHideNoCanaryThatAlwaysHangs(t *testing.T) {
	tries := stream(0, 10, 3, never, never)
	var h hangCounter
	var got uint64
	for second := range uint64(30) {
		got += h.add(reportOf(tries, float64(second), float64(second+1)), second)
	}
	if got != 30 {
		t.Errorf("got %d hangs, want 30", got)
	}
}

func TestOnlyANewEnvoysSilenceMeansThatClientsGaveUp(t *testing.T) {
	for minor, want := range map[uint32]uint64{36: 0, 38: 0, 39: 3} {
		synctest.Test(t, func(t *testing.T) {
			build := &corev3.BuildVersion{Version: &typev3.SemanticVersion{MajorNumber: 1, MinorNumber: minor}}
			version := &corev3.Node_UserAgentBuildVersion{UserAgentBuildVersion: build}
			message, err := proto.Marshal(&corev3.Node{UserAgentVersionType: version})
			if err != nil {
				t.Fatal(err)
			}
			r := newLoadRig()
			r.counter.seesAllResults = reportsAllResults(message)
			r.addCluster("a")
			waiting := []*endpointv3.UpstreamLocalityStats{{TotalIssuedRequests: 3, TotalRequestsInProgress: 3}}
			r.report(
				&endpointv3.ClusterStats{ClusterName: "a", UpstreamLocalityStats: waiting},
				&endpointv3.ClusterStats{ClusterName: "foreign", UpstreamLocalityStats: waiting},
			)
			var got uint64
			for range 10 {
				r.report()
				for _, load := range r.loads {
					got += load.Hangs
				}
			}
			if got != want || len(r.counter.hangs) > 0 {
				t.Errorf("Envoy 1.%d: got %d hangs and %d clusters kept, want %d and none", minor, got, len(r.counter.hangs), want)
			}
		})
	}
}

func TestAbsurdReportsGiveBoundedHangs(t *testing.T) {
	var h hangCounter
	for _, seconds := range []int64{math.MinInt64, -1, 0, math.MaxInt64, math.MaxInt64, 1} {
		a := activityOf(&endpointv3.ClusterStats{
			LoadReportInterval:    &durationpb.Duration{Seconds: seconds},
			UpstreamLocalityStats: []*endpointv3.UpstreamLocalityStats{{TotalIssuedRequests: math.MaxUint64}},
		})
		if got := h.add(a, 0); got > math.MaxInt32 {
			t.Errorf("a period of %d s gave %d hangs", seconds, got)
		}
	}
}
