package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/rollout-xds/rollout-xds/internal/valid"
)

// MaxNamedPolicies is how many one rule may choose.
const MaxNamedPolicies = 16

// NamedPolicy is what the Planner knows of a policy in a gateway's settings. Envoy's config for it is not part of
// a Plan.
type NamedPolicy struct {
	// Filters are the names of those that it is for, and Lacks is one of them that the gateway does not have.
	Filters []string
	Lacks   string
	// Namespaces may choose it. If it is nil, all may.
	Namespaces []string
	// Bytes is the size of the config that it adds to each route.
	Bytes int
}

// ExternalAuth asks a server about each request, before any backend or mirror gets it.
type ExternalAuth struct {
	// Cluster is the server's. It is set in a Route; a BaseRoute has AuthServer instead.
	Cluster Cluster `json:"cluster,omitempty"`
	GRPC    bool    `json:"grpc,omitempty"`
	// PathPrefix goes before the path in an HTTP question.
	PathPrefix string `json:"pathPrefix,omitempty"`
	// RequestHeaders go to the server. With none, a gRPC server gets all, and an HTTP server only a fixed few.
	RequestHeaders []string `json:"requestHeaders,omitempty"`
	// ResponseHeaders of an HTTP server are copied to the request. With none, all are.
	ResponseHeaders []string `json:"responseHeaders,omitempty"`
	// MaxBody is the longest body that is accepted, and sent to the server. If it is zero, the server gets none.
	MaxBody uint32 `json:"maxBody,omitempty"`
}

// Protects reports whether a request must pass a named policy or an external server.
func (p Policy) Protects() bool { return len(p.Named) > 0 || p.Auth != nil }

var authPath = regexp.MustCompile(`^(/([-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})*)?$`)

func (a *ExternalAuth) validate() error {
	if a == nil {
		return nil
	}
	if !authPath.MatchString(a.PathPrefix) {
		return fmt.Errorf("%q is not a path for the authorisation server", a.PathPrefix)
	}
	return cmp.Or(validateHeaderNames(a.RequestHeaders), validateHeaderNames(a.ResponseHeaders))
}

func validateHeaderNames(names []string) error {
	for _, name := range names {
		if err := valid.CheckHeaderName(name); err != nil {
			return err
		}
	}
	return nil
}

func (r BaseRoute) validateAccess() error {
	switch {
	case len(r.Policy.Named) > MaxNamedPolicies:
		return fmt.Errorf("it has %d policies, past the limit of %d", len(r.Policy.Named), MaxNamedPolicies)
	case r.AuthServer != nil:
		return cmp.Or(r.Policy.Auth.validate(), r.AuthServer.Policy.Validate())
	case r.Policy.Auth != nil:
		return errors.New("external authorisation needs a server")
	}
	return nil
}
