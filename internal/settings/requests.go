package settings

import (
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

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
	d, err := valid.ParseDuration(text)
	if err != nil {
		n.fail("write it as in 30m, or 0s for no limit", "%q %v", text, err)
	}
	g.StreamIdleTimeout = &d
}
