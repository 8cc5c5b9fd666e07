package valid

import (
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
