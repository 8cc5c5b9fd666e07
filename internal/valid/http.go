package valid

import (
	"fmt"
	"strings"
)

// Limits that keep one route from getting its whole table rejected.
const (
	MaxText       = 4096
	MaxHeaderName = 256
	// maxHeaderValue is Envoy's limit.
	maxHeaderValue = 16384
)

// CheckText is for any short value of a route.
func CheckText(values ...string) error {
	for _, s := range values {
		if len(s) > MaxText {
			return fmt.Errorf("a value has %d bytes, over the limit of %d", len(s), MaxText)
		}
		if err := checkPrintable(s); err != nil {
			return err
		}
	}
	return nil
}

func checkPrintable(s string) error {
	for i := range len(s) {
		isControl := s[i] < ' ' || s[i] == 0x7f
		if isControl && s[i] != '\t' {
			return fmt.Errorf("%.200q holds a control character", s)
		}
	}
	return nil
}

// CheckPath tests the form of a literal path or prefix. CheckText has the rest.
func CheckPath(path string) error {
	if !strings.HasPrefix(path, "/") {
		return fmt.Errorf("%.300q does not start with a slash", path)
	}
	if strings.ContainsAny(path, "?# ") {
		return fmt.Errorf("%.300q holds a '?', '#' or space, which no path does", path)
	}
	return nil
}

var tokenLetters = newAlphabet("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-!#$%&'*+.^_`|~")

// IsToken accepts the form of a method, and of a header's name.
func IsToken(s string) bool { return tokenLetters.spells(s) }

// GuardHeader makes a proxy report a request to the guard, as a mirror's copy. No client or rule may write it.
const GuardHeader = "x-rollout-guard"

// CheckHeaderName refuses a pseudo-header.
func CheckHeaderName(name string) error {
	if len(name) > MaxHeaderName || !IsToken(name) {
		return fmt.Errorf("%.300q is not a valid header name", name)
	}
	return nil
}

// CheckMatchedHeader also accepts the pseudo-headers that a match may test.
func CheckMatchedHeader(name string) error {
	switch name {
	case ":method", ":authority", ":scheme", ":path":
		return nil
	}
	return CheckHeaderName(name)
}

// CheckHeaderValue is for a value that a route sets.
func CheckHeaderValue(value string) error {
	// Envoy is sent each % as %%.
	if size := len(value) + strings.Count(value, "%"); size > maxHeaderValue {
		return fmt.Errorf("the value has %d bytes, where each %% counts twice, over the limit of %d", size, maxHeaderValue)
	}
	return checkPrintable(value)
}

// CheckPercent names the percentage by what it is of, such as "mirror".
func CheckPercent(what string, percent float64) error {
	if percent >= 0 && percent <= 100 {
		return nil
	}
	return fmt.Errorf("the %s percentage %v is not between 0 and 100", what, percent)
}
