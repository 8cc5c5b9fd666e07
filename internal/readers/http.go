package readers

import (
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// IntersectHosts gives the narrower of two hosts, which is what both stand for. Either may be a wildcard.
func IntersectHosts(a, b string) (host string, overlap bool) {
	switch {
	case hostname.Covers(a, b):
		return b, true
	case hostname.Covers(b, a):
		return a, true
	}
	return "", false
}

// DefaultPort is the port that a URL with this scheme leaves out. It is 0 for any scheme but http and https.
func DefaultPort(scheme string) uint32 {
	switch scheme {
	case "http":
		return 80
	case "https":
		return 443
	}
	return 0
}

// Respond gives the Policy of a rule that only answers with a status.
func Respond(status uint32) traffic.Policy {
	return traffic.Policy{Respond: &traffic.Response{Status: status}}
}
