package guard

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/limit"
)

// A proxy reports a try that has not ended at each multiple of WaitingEvery, up to WaitingUntil.
const (
	WaitingEvery = time.Second
	WaitingUntil = 30 * time.Second
)

// Mark is what a guarded route gives each of its tries, and what the proxy reports them with. So a try counts for
// the trial that it began in, however late it ends, and whichever replica hears of it.
type Mark struct {
	Trials []string
	Route  Route
	// Timeout is the route's, or zero.
	Timeout time.Duration
}

// Encode gives text that is fit for a header. A proxy reports the tries whose request id, which is random hex,
// sorts before this text. So its first word picks the sample.
func (m Mark) Encode(sample float64) string {
	const ids = 1 << 16
	bound := "g"
	if below := math.Round(sample * ids); below < ids {
		bound = fmt.Sprintf("%04x", int(below))
	}
	kind := "base"
	if m.Route.Mirror {
		kind = "mirror"
	}
	trials := strings.Join(m.Trials, ",")
	return fmt.Sprintf("%s %s %s %d %s %s",
		bound, trials, kind, m.Timeout.Milliseconds(), escape(m.Route.Name), escape(m.Route.Match))
}

// escape leaves slashes, as most of the text is paths.
func escape(text string) string { return strings.ReplaceAll(url.PathEscape(text), "%2F", "/") }

// These bound what comes back from a proxy.
const (
	maxName   = 256
	maxTrials = 1024
)

// ParseMark gives a Mark of no trial for text that Encode did not write.
func ParseMark(text string) Mark {
	words := strings.SplitN(text, " ", 6)
	if len(words) != 6 {
		return Mark{}
	}
	timeout, timeoutErr := strconv.ParseUint(words[3], 10, 40)
	name, nameErr := url.PathUnescape(words[4])
	match, matchErr := url.PathUnescape(words[5])
	if errors.Join(timeoutErr, nameErr, matchErr) != nil {
		return Mark{}
	}
	return Mark{
		Trials:  strings.SplitN(words[1], ",", maxTrials),
		Route:   Route{Name: keep(name), Match: keep(match), Mirror: words[2] == "mirror"},
		Timeout: time.Duration(timeout) * time.Millisecond,
	}
}

// keep returns a short copy, which does not hold on to the text that it was cut from.
func keep(text string) string { return strings.Clone(limit.Clip(text, maxName)) }
