package telemetry

import "time"

// maxWindow is how far back a history reaches. It fixes the memory for each revision with traffic.
const maxWindow = 10 * time.Minute

// slots leaves room for the second that is still being filled.
const slots = int64(maxWindow/time.Second) + 1

// history is a ring of one revision's requests, a slot for each second.
type history struct {
	// newest is the latest second that has a slot. Seconds count from the start of the Meter.
	newest   int64
	requests [slots]uint32
	// errors is nil until the first, as many revisions never have one.
	errors *[slots]uint32
}

// spread shares a report's counts evenly among the seconds that it covers, up to last.
func (h *history) spread(last, seconds int64, successes, errors uint64) {
	last = max(last, 0)
	n := uint64(max(min(seconds, last+1), 1))
	first := last - int64(n-1)
	tooOld := n - min(n, uint64(slots))
	for i := tooOld; i < n; i++ {
		ownErrors := evenPart(errors, i, n)
		h.add(first+int64(i), evenPart(successes, i, n)+ownErrors, ownErrors)
	}
}

// evenPart is part i of a total that is cut into n whole parts, which differ by at most one.
func evenPart(total, i, n uint64) uint64 { return total*(i+1)/n - total*i/n }

func (h *history) add(second int64, requests, errors uint64) {
	if second <= h.newest-slots {
		return
	}
	if errors > 0 && h.errors == nil {
		h.errors = new([slots]uint32)
	}
	// Clear the slots that the ring is about to use again.
	for s := max(h.newest+1, second-slots+1); s <= second; s++ {
		h.requests[s%slots] = 0
		if h.errors != nil {
			h.errors[s%slots] = 0
		}
	}
	h.newest = max(h.newest, second)
	h.requests[second%slots] += uint32(requests)
	if errors > 0 {
		h.errors[second%slots] += uint32(errors)
	}
}

// sum covers the seconds from first up to, but not including, end.
func (h *history) sum(first, end int64) (c Count) {
	oldest := max(h.newest-slots+1, 0)
	for s := max(first, oldest); s < min(end, h.newest+1); s++ {
		c.Requests += uint64(h.requests[s%slots])
		if h.errors != nil {
			c.Errors += uint64(h.errors[s%slots])
		}
	}
	return c
}
