// Package hostname tests and compares hosts. A host is a lower-case DNS name, "*.suffix" or "*".
package hostname

import (
	"iter"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/valid"
)

// Any is the host that covers every other.
const Any = "*"

// Valid reports whether s is a host.
func Valid(s string) bool { return s == Any || valid.IsDNSName(strings.TrimPrefix(s, "*.")) }

// IsWildcard reports whether a host stands for more than one name.
func IsWildcard(host string) bool { return strings.HasPrefix(host, "*") }

// Covers reports whether every request for host is also one for pattern. Both may be wildcards.
func Covers(pattern, host string) bool {
	suffix, wildcard := strings.CutPrefix(pattern, "*")
	if wildcard {
		return strings.HasSuffix(host, suffix)
	}
	return pattern == host
}

// Widening yields a host and then each pattern that covers it: "a.b.c", "*.b.c", "*.c" and "*".
func Widening(host string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(host) && host != Any {
			_, parent, _ := strings.Cut(strings.TrimPrefix(host, "*."), ".")
			host = strings.TrimSuffix("*."+parent, ".")
		}
	}
}

// Precision ranks the patterns that cover one host. It is higher for a narrower one.
func Precision(pattern string) int { return len(slices.Collect(Widening(pattern))) }

// SplitPort takes a port number off an exact host. It returns anything else whole, with no port.
func SplitPort(s string) (host, port string) {
	host, port, _ = strings.Cut(s, ":")
	if !valid.IsPort(port) || !valid.IsNumber(port) || IsWildcard(host) {
		return s, ""
	}
	return host, port
}
