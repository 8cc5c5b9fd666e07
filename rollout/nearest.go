package rollout

import "github.com/rollout-xds/rollout-xds/internal/spelling"

// Nearest returns the candidate that name is most likely a misspelling of, or "" if none is close.
func Nearest(name string, candidates []string) string { return spelling.Nearest(name, candidates) }

var didYouMean = spelling.DidYouMean
