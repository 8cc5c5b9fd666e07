package traffic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Describe puts into words what differs from the default. It leaves out Copies, and is empty if nothing else differs.
func (p ClusterPolicy) Describe() string {
	return joinParts("; ", p.TLS.describe(), p.Balancer.describe(), p.Ejection.describe(), p.Pool.describe())
}

func joinParts(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// unlessZero formats one value.
func unlessZero[T comparable](format string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func (t BackendTLS) describe() string {
	names := strings.Join(t.Names.List(), " or ")
	if t.IsIstio() {
		text := "Istio's mutual TLS"
		if t.Mode == SidecarTLS {
			text += " to pods with a sidecar"
		}
		return joinParts(", ", text, unlessZero("verified as %s", names))
	}
	if t.Mode != OwnTLS {
		return ""
	}
	check := "verified as " + names
	switch {
	case t.SkipVerify:
		check = "not verified"
	case names == "" && t.ByHost:
		check = "verified as the request's Host"
	case names == "":
		check = "verified by its CA alone"
	}
	if t.Client != "" {
		return "TLS with a client certificate, " + check
	}
	return "TLS, " + check
}

func (b Balancer) describe() string {
	var choice string
	switch {
	case b.Algorithm == LeastRequest:
		choice = "least request"
	case b.Algorithm == Random:
		choice = "a random pod"
	case b.Key != HashKey{}:
		choice = "a pod by the " + cmp.Or(
			unlessZero("header %s", b.Key.Header),
			unlessZero("cookie %s", b.Key.Cookie.Name),
			unlessZero("query parameter %s", b.Key.Query),
			"client's address")
	}
	return joinParts(", ", choice, unlessZero("slow start over %s", b.SlowStart.Window))
}

func (e Ejection) describe() string {
	if e == (Ejection{}) {
		return ""
	}
	counts := joinParts(" or ",
		unlessZero("%d of 502 to 504", e.GatewayErrors),
		unlessZero("%d of any 5xx", e.ServerErrors),
		unlessZero("%d failed connections", e.LocalErrors))
	return cmp.Or(unlessZero("ejection after %s in a row", counts), "no ejection")
}

func (p Pool) describe() string {
	limits := joinParts(", ",
		unlessZero("%d connections", p.MaxConnections),
		unlessZero("%d requests", p.MaxRequests),
		unlessZero("%d waiting", p.MaxPending),
		unlessZero("%d retries", p.MaxRetries))
	text := joinParts(", ",
		unlessZero("from each proxy at most %s", limits),
		unlessZero("connects within %s", p.ConnectTimeout),
		unlessZero("closes idle connections after %s", p.IdleTimeout))
	if p == (Pool{}) {
		return ""
	}
	return cmp.Or(text, "its own connection settings")
}
