package telemetry

import "time"

// maxWindow is how far back a history reaches. It fixes the memory for each revision with traffic.
const maxWindow = 10 * time.Minute

// slots leaves room for the second that is still being filled.
const slots = int64(maxWindow/time.Second) + 1

// history is one revision's recent requests.
type history struct {
	// newest is the latest second that has a slot. Seconds count from the start of the Meter.
	newest                  int64
	requests, errors, hangs ring
}

// ring has a slot for each second. It is nil until the first count, as many revisions never have an error or a hang.
type ring []uint32

func (r *ring) add(second int64, n uint64) {
	if n == 0 {
		return
	}
	if *r == nil {
		*r = make(ring, slots)
	}
	(*r)[second%slots] += uint32(n)
}

func (r *ring) at(second int64) uint64 {
	if *r == nil {
		return 0
	}
	return uint64((*r)[second%slots])
}

func (r *ring) reset(second int64) {
	if *r != nil {
		(*r)[second%slots] = 0
	}
}

// spread shares a report's counts evenly among the seconds that it covers, up to last.
func (h *history) spread(last, seconds int64, c Count) {
	last = max(last, 0)
	n := uint64(max(min(seconds, last+1), 1))
	first := last - int64(n-1)
	tooOld := n - min(n, uint64(slots))
	for i := tooOld; i < n; i++ {
		successes := evenPart(c.Requests-c.Errors, i, n)
		errors := evenPart(c.Errors, i, n)
		h.add(first+int64(i), Count{Requests: successes + errors, Errors: errors, Hangs: evenPart(c.Hangs, i, n)})
	}
}

// evenPart is part i of a total that is cut into n whole parts, which differ by at most one.
func evenPart(total, i, n uint64) uint64 { return total*(i+1)/n - total*i/n }

func (h *history) add(second int64, c Count) {
	if second <= h.newest-slots {
		return
	}
	// Clear the slots that the rings are about to use again.
	for s := max(h.newest+1, second-slots+1); s <= second; s++ {
		h.requests.reset(s)
		h.errors.reset(s)
		h.hangs.reset(s)
	}
	h.newest = max(h.newest, second)
	h.requests.add(second, c.Requests)
	h.errors.add(second, c.Errors)
	h.hangs.add(second, c.Hangs)
}

// sum covers the seconds from first up to, but not including, end.
func (h *history) sum(first, end int64) (c Count) {
	oldest := max(h.newest-slots+1, 0)
	for s := max(first, oldest); s < min(end, h.newest+1); s++ {
		c.add(Count{Requests: h.requests.at(s), Errors: h.errors.at(s), Hangs: h.hangs.at(s)})
	}
	return c
}
