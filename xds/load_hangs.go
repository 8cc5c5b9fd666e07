package xds

import "time"

const (
	// hangSeconds is how long a request may go without a result.
	hangSeconds = 5
	// changeReports is for how many reports a change of endpoints may still be on its way to the proxy.
	changeReports = 4
)

// activity is what one report says of one cluster's requests.
type activity struct {
	issued, results, inProgress int64
	period                      time.Duration
}

// hangCounter finds the hangs of one cluster on one load stream: requests whose client gave up, or that have had
// no result for hangSeconds. Reports give only sums, so it counts as few as the sums allow.
type hangCounter struct {
	// pending is the requests that have no result, and are not known to have ended.
	// It may be too low, as a refused connection is an error that was never issued.
	pending int64
	// overdue is how many of those have been counted.
	overdue int64
	// others is how many requests were in progress beside those, in the two reports before.
	// A WebSocket is one, as it succeeds at its headers.
	others [2]int64
	// missing is how many pending requests were not in progress, in the two reports before.
	missing [2]int64

	// issued has the requests of each recent second, newest first. The seconds are Envoy's, as reports can be late.
	issued     [hangSeconds + 1]int64
	intoSecond time.Duration

	endpoints uint64 // their version
	// changing counts down the reports in which a pod may have left.
	changing int
}

// add takes the next report, and returns the number of new hangs.
func (h *hangCounter) add(a activity, endpoints uint64) uint64 {
	if endpoints != h.endpoints {
		h.endpoints = endpoints
		h.changing = changeReports
	}
	h.pending += a.issued - a.results
	if h.changing > 0 {
		h.changing--
		// A pod that leaves takes its results along. Keep only the requests that are surely still waiting.
		others := max(h.others[0], h.others[1]) + a.results
		h.pending = min(h.pending, a.inProgress-others)
	}
	h.pending = max(h.pending, 0)
	h.overdue = min(h.overdue, h.pending)
	h.noteIssued(a)

	hangs := h.countAbandoned(a.inProgress)
	hangs += h.countOverdue(a.inProgress)
	h.others = [2]int64{max(a.inProgress-h.pending, 0), h.others[0]}
	return uint64(hangs)
}

func (h *hangCounter) noteIssued(a activity) {
	elapsed := h.intoSecond + a.period
	h.intoSecond = elapsed % time.Second
	seconds := min(int(elapsed/time.Second), len(h.issued))
	copy(h.issued[seconds:], h.issued[:])
	clear(h.issued[:seconds])
	h.issued[0] += a.issued
}

// countAbandoned counts the requests that ended with no result. They must be missing from three reports in a row:
// Envoy reads its counters one by one while its workers go on, and a pod may leave it before this replica knows.
func (h *hangCounter) countAbandoned(inProgress int64) int64 {
	missing := max(h.pending-inProgress, 0)
	abandoned := min(missing, h.missing[0], h.missing[1])
	h.missing = [2]int64{missing - abandoned, h.missing[0] - abandoned}
	h.pending -= abandoned
	counted := min(abandoned, h.overdue)
	h.overdue -= counted
	return abandoned - counted
}

// countOverdue counts the waiting requests that are too many to have all been issued lately.
func (h *hangCounter) countOverdue(inProgress int64) int64 {
	old := min(h.pending, inProgress)
	for _, recent := range h.issued {
		old -= recent
	}
	added := max(old-h.overdue, 0)
	h.overdue += added
	return added
}
