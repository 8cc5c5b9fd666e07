package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// A host's claims are tried by priority, the highest first. A config with a pathPrefix has the length of that prefix.
const (
	readerPriority = 0
	// wholeHostPriority is that of a config with no pathPrefix.
	wholeHostPriority = -1
)

func listenerHost(gateway string, port uint32, host string) readers.ListenerHost {
	return readers.ListenerHost{ListenerID: readers.ListenerID{Gateway: gateway, Port: port}, Host: host}
}

// claim is a readers.Claim with the summary of its rule set.
type claim struct {
	readers.Claim
	*ruleSetSummary
}

func (c claim) source() input.Ref { return c.Rules.Source }

func (c claim) age() age.Age { return age.Age{Ref: c.source(), Created: c.created} }

func compareClaims(x, y claim) int {
	return cmp.Or(
		// Even on a port of its own, an internal name gets only what the route objects leave.
		trueFirst(x.priority != wholeHostPriority, y.priority != wholeHostPriority),
		readers.CompareHostPorts(x.Claim, y.Claim),
		cmp.Compare(y.priority, x.priority),
		cmp.Compare(x.Reader, y.Reader),
		cmp.Compare(x.Position, y.Position),
		age.OldestFirst(x.age(), y.age()),
	)
}

// admitClaims is the stage that orders the claims on a host, and refuses those that may not have it.
func (b *binder) admitClaims(at readers.ListenerHost) {
	var claims []claim
	for _, c := range b.read.Claims.Get(at) {
		// A rule set has no summary if none of its rules is served.
		if summary := b.summaries.One(c.Rules); summary != nil {
			claims = append(claims, claim{c, summary})
		}
	}
	if len(claims) == 0 {
		return
	}
	if !hostname.Valid(at.Host) {
		for _, c := range claims {
			b.refuse(c, input.CodeUnservableRule, fmt.Sprintf("%q is not a valid host", at.Host), leftOutFix)
		}
		return
	}
	slices.SortFunc(claims, compareClaims)
	// On a reader's gateway, its API says who may use a host.
	if b.builtIn(at.Gateway) != nil {
		claims = withoutDefaultNames(b.keepOwnersClaims(at, claims))
	} else {
		b.warnIfExposed(at, claims)
	}
	claims = b.keepFirstOnPath(at, claims)
	if len(claims) == 0 {
		return
	}
	b.addHost(at, claims)
	if b.mesh.Is(at.Gateway) {
		b.noteMeshClaims(at, claims)
	}
}

func (b *binder) noteMeshClaims(at readers.ListenerHost, claims []claim) {
	for _, c := range claims {
		b.meshClaims.Add(at, c)
	}
	if hostname.IsWildcard(at.Host) {
		b.meshWildcards.Add(struct{}{}, struct{}{})
	}
}

func (b *binder) refuse(c claim, code input.Code, cause, fix string) {
	for _, field := range c.fields {
		b.report(input.Problem{Code: code, Severity: input.Error, Object: c.source(), Field: field, Cause: cause, Fix: fix})
	}
}

// keepFirstOnPath settles Rollouts whose configs ask for the same host and prefix.
func (b *binder) keepFirstOnPath(at readers.ListenerHost, claims []claim) []claim {
	type path struct{ hostPort, prefix string }
	first := map[path]input.Ref{}
	var kept []claim
	for _, c := range claims {
		key := path{c.HostPort, c.pathPrefix}
		if older, taken := first[key]; taken && c.priority != readerPriority {
			cause := fmt.Sprintf("%s already serves %s%s on gateway %s", older, at.Host, c.pathPrefix, at.Gateway)
			b.refuse(c, input.CodePathTaken, cause, "use another host or pathPrefix")
			continue
		}
		first[key] = c.source()
		kept = append(kept, c)
	}
	return kept
}
