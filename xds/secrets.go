package xds

import (
	"slices"
	"time"
)

// A secret may name files, which only the proxy can see. Its rejection of such a secret, or of a cluster that it
// built while the files did not fit each other, holds only until they change. So these two are sent again.
const (
	firstResendDelay = 250 * time.Millisecond
	maxResendDelay   = 4 * time.Second
)

// resend is the state of a rejection that may pass.
type resend struct {
	delay time.Duration
	// at is zero until push has seen the rejection.
	at  time.Time
	due bool
}

// next follows one more rejection.
func (r resend) next() resend {
	return resend{delay: min(max(2*r.delay, firstResendDelay), maxResendDelay)}
}

func (e *entry) dependsOnFiles() bool { return e.reword != nil || len(e.secrets) > 0 }

// scheduleResends marks the rejections whose time has come, and returns the time of the next, or zero.
func (p *proxy) scheduleResends(now time.Time) (next time.Time) {
	for _, t := range []Type{Secret, Cluster} {
		rejected := p.subs[t].rejected
		for id, r := range rejected {
			if !r.entry.dependsOnFiles() {
				continue
			}
			if r.resend.at.IsZero() {
				r.resend.at = now.Add(r.resend.delay)
			}
			r.resend.due = !r.resend.at.After(now)
			rejected[id] = r
			if !r.resend.due {
				next = earliest(next, r.resend.at)
			}
		}
	}
	return next
}

func (sub *subscription) hasResendDue() bool {
	for _, r := range sub.rejected {
		if r.resend.due && r.entry.sameVersion(r.entry.slot.current) {
			return true
		}
	}
	return false
}

func (sub *subscription) hasRejected(e *entry, reason string) bool {
	r, found := sub.rejected[e.slot.id]
	return found && r.entry.sameVersion(e) && r.reason == reason
}

// earliest takes zero for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// reworded gives a secret of files bytes that the proxy has not seen. Envoy acknowledges a secret that is
// the same as the last without reading its files, even if it rejected that one, and on a new stream too.
func reworded(secrets []*entry, nonce uint64) []*entry {
	out := slices.Clone(secrets)
	for i, e := range out {
		if e.reword != nil {
			own := *e
			own.delta, own.sotw = encodeResource(Resource{Key: e.slot.Key, Version: e.version, Bytes: e.reword(nonce)})
			out[i] = &own
		}
	}
	return out
}

// awaitsSecrets reports whether the proxy has yet to answer for a secret of the cluster. A rejection is an answer:
// the table must then go out, or the old one would go on sending plain text where TLS is now asked for.
func (p *proxy) awaitsSecrets(cluster *entry) bool {
	sub := &p.subs[Secret]
	return slices.ContainsFunc(cluster.secrets, func(name string) bool {
		s := p.gateway.find(Key{Secret, name})
		if s == nil || s.current.absent {
			return false
		}
		_, rejected := sub.rejected[s.id]
		return !rejected && sub.acceptedAt(s.id) == nil
	})
}

// addRejectedSecrets adds those that keep the proxy from connecting to these endpoints.
func (p *proxy) addRejectedSecrets(endpoints *entry, state *ProxyState) {
	for _, name := range endpoints.secrets {
		s := p.gateway.find(Key{Secret, name})
		if s == nil {
			continue
		}
		r, rejected := p.subs[Secret].rejectionOf(s)
		isListed := slices.ContainsFunc(state.Rejected, func(other Rejection) bool { return other.Resource == s.String() })
		if rejected && !isListed {
			state.addRejection(r)
		}
	}
}
