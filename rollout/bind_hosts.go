package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const codeHostContested input.Code = "HostContested"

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
		claims = b.keepOwnersClaims(at, claims)
	}
	claims = b.keepFirstOnPath(at, claims)
	if len(claims) > 0 {
		b.addHost(at, claims)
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

// hostOwners are the namespaces that may use a host of a built-in gateway.
type hostOwners struct {
	namespaces []string
	// reason completes "host H ...". It is worded only for a refusal.
	reason func() string
}

func (b *binder) keepOwnersClaims(at readers.ListenerHost, claims []claim) []claim {
	owners := b.ownersOf(at, claims)
	var kept []claim
	for _, c := range claims {
		namespace := c.source().Namespace
		if slices.Contains(owners.namespaces, namespace) {
			kept = append(kept, c)
			continue
		}
		cause := fmt.Sprintf("on gateway %s, host %s %s", at.Gateway, at.Host, owners.reason())
		fix := "use another host, or have the operator assign this one to namespace " + namespace
		b.refuse(c, input.CodeHostTaken, cause, fix)
	}
	return kept
}

// ownersOf goes by the settings, else by whose internal name the host is, else by who claimed it first.
func (b *binder) ownersOf(at readers.ListenerHost, claims []claim) hostOwners {
	if namespaces, ok := b.assignedNamespaces(at); ok {
		return hostOwners{namespaces, func() string { return fmt.Sprintf("is assigned to the namespaces %v", namespaces) }}
	}
	if p := b.rolloutWithInternalName(at); p != nil {
		namespaces := []string{p.Ref.Namespace}
		for _, c := range claims {
			if b.objects.Trusts(p, c.source()) {
				namespaces = append(namespaces, c.source().Namespace)
			}
		}
		return hostOwners{namespaces, func() string { return "is an internal name of " + p.Ref.String() }}
	}
	first := b.firstClaimed(at, claims)
	return hostOwners{[]string{first.Namespace}, func() string {
		return fmt.Sprintf("belongs to namespace %s, where %s claimed it", first.Namespace, first)
	}}
}

// assignedNamespaces finds the most specific entry of the setting hostOwners that fits a host.
func (b *binder) assignedNamespaces(at readers.ListenerHost) ([]string, bool) {
	b.hostOwnersChange.Read(struct{}{})
	for pattern := range hostname.Widening(at.Host) {
		if namespaces, ok := b.hostOwners[at.Gateway][pattern]; ok {
			return namespaces, true
		}
	}
	return nil, false
}

// rolloutWithInternalName finds only a Rollout that has our config. It need not be served under that name.
func (b *binder) rolloutWithInternalName(at readers.ListenerHost) *catalog.Profile {
	if at.Gateway != b.options.MeshGateway {
		return nil
	}
	name, namespace, _ := strings.Cut(shortName(at.Host), ".")
	id := input.ID{Namespace: namespace, Name: name}
	p := cmp.Or(b.objects.NamedBy(id), b.objects.Profile(id))
	if p == nil || !p.Config.Exists() {
		return nil
	}
	return p
}

// firstClaimed gives the oldest object among the claims. For an internal name, one of the namespace in the name
// goes before any other.
func (b *binder) firstClaimed(at readers.ListenerHost, claims []claim) input.Ref {
	inOwnNamespace := func(c claim) bool {
		return at.Gateway == b.options.MeshGateway && strings.HasSuffix(shortName(at.Host), "."+c.source().Namespace)
	}
	first := slices.MinFunc(claims, func(x, y claim) int {
		return cmp.Or(trueFirst(inOwnNamespace(x), inOwnNamespace(y)), age.OldestFirst(x.age(), y.age()))
	})
	if inOwnNamespace(first) {
		return first.source()
	}
	// The older object may have added the host only now, and so taken it from one that was serving it.
	for _, other := range claims {
		if other.source().Namespace == first.source().Namespace {
			continue
		}
		cause := fmt.Sprintf("on gateway %s, this takes host %s from %s, only because it is the older object",
			at.Gateway, at.Host, other.source())
		b.report(input.Problem{
			Code:     codeHostContested,
			Severity: input.Warning,
			Object:   first.source(),
			Field:    first.fields[0],
			Cause:    cause,
			Fix:      "remove the host if it is not yours, or have the operator assign it with hostOwners",
		})
	}
	return first.source()
}
