package xds

import "github.com/cespare/xxhash/v2"

// fingerprint is a hash of what a proxy holds. Only Survey relies on it, so a collision cannot end a step.
type fingerprint uint64

// The constants are those of 64-bit FNV-1a, which is applied to words here.
const (
	emptyFingerprint fingerprint = 14695981039346656037
	fingerprintPrime fingerprint = 1099511628211
)

func (f fingerprint) with(word uint64) fingerprint {
	f = (f ^ fingerprint(word)) * fingerprintPrime
	return f ^ (f >> 32)
}

// withAccepted skips inherited entries, which count as no ACK, and nil ones, whose number differs
// between equal proxies.
func (f fingerprint) withAccepted(accepted []*entry) fingerprint {
	for id, e := range accepted {
		if e != nil && !e.inherited {
			f = f.with((e.seq << 24) ^ uint64(id))
		}
	}
	return f
}

// fingerprint must cover all that describe reads.
func (p *proxy) fingerprint() fingerprint {
	f := emptyFingerprint
	for t := range numTypes {
		sub := &p.subs[t]
		// A sum does not depend on the order of the map.
		var rejections fingerprint
		for id, r := range sub.rejected {
			rejections += emptyFingerprint.with(uint64(id)).with(r.entry.version).with(xxhash.Sum64String(r.reason))
		}
		f = f.with(uint64(rejections)).withAccepted(sub.accepted)
	}
	for _, word := range p.subs[Endpoints].subscribed.Words() {
		f = f.with(word)
	}
	return f
}
