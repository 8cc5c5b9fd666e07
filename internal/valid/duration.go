package valid

import (
	"errors"
	"strconv"
	"time"
)

// ParsePause reads a pause's duration as Argo does: a whole number is seconds.
func ParsePause(text string) (time.Duration, error) {
	if seconds, err := strconv.ParseInt(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, nil
	}
	return time.ParseDuration(text)
}

// ParseDuration reads one of our own config or settings. Its error follows the text in a sentence.
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	switch {
	case err != nil:
		return 0, errors.New("is not a duration with a unit, which is ms, s, m or h")
	case d < 0 || d > 24*time.Hour:
		return 0, errors.New("is not from 0s to 24h")
	case d > 0 && d < time.Millisecond:
		return 0, errors.New("is under 1ms, which Envoy reads as none")
	}
	return d, nil
}
