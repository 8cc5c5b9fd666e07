package settings

import (
	"time"

	"github.com/rollout-xds/rollout-xds/snapshot"
)

const maxStreamIdleTimeout = 24 * time.Hour

// handling reads keep, reject, or the word for the default.
func (n node) handling(usual string) snapshot.Handling {
	word, ok := n.text()
	h := snapshot.Handling(word)
	if h == snapshot.Keep || h == snapshot.Reject {
		return h
	}
	if ok && word != usual {
		known := []string{usual, string(snapshot.Keep), string(snapshot.Reject)}
		n.fail(n.d.didYouMean(word, known, "use "+usual+", keep or reject"), "unknown value %q", word)
	}
	return ""
}

func (g *gateway) readStreamIdleTimeout(n node) {
	text, ok := n.text()
	if !ok {
		return
	}
	const fix = "write it as in 30m, or 0s for no limit"
	d, err := time.ParseDuration(text)
	switch {
	case err != nil:
		n.fail(fix, "%q is not a duration with a unit, which is ms, s, m or h", text)
	case d < 0 || d > maxStreamIdleTimeout:
		n.fail(fix, "%s is not from 0s to 24h", text)
	case d > 0 && d < time.Millisecond:
		n.fail(fix, "%s is under 1ms, which Envoy reads as none", text)
	}
	g.StreamIdleTimeout = &d
}
