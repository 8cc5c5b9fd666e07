package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	codeHostContested       input.Code = "HostContested"
	codeInternalNameExposed input.Code = "InternalNameExposed"
)

// hostOwners are the namespaces that may use a host of a built-in gateway.
type hostOwners struct {
	namespaces []string
	// reason completes "host H ...". It is worded only for a refusal.
	reason func(refusedNamespace string) string
}

// within leaves the namespaces that are among the others too.
func (o hostOwners) within(others hostOwners) hostOwners {
	isLeftOut := func(namespace string) bool { return !slices.Contains(others.namespaces, namespace) }
	return hostOwners{slices.DeleteFunc(slices.Clone(o.namespaces), isLeftOut), func(refused string) string {
		if isLeftOut(refused) {
			return others.reason(refused)
		}
		return o.reason(refused)
	}}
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
		cause := fmt.Sprintf("on gateway %s, host %s %s", at.Gateway, at.Host, owners.reason(namespace))
		fix := "use another host, or have the operator assign this one to namespace " + namespace
		b.refuse(c, input.CodeHostTaken, cause, fix)
	}
	return kept
}

// ownersOf goes by the settings, else by whose internal name the host is, else by who claimed it first.
func (b *binder) ownersOf(at readers.ListenerHost, claims []claim) hostOwners {
	namespaces, pattern := b.assignedNamespaces(at)
	assigned := hostOwners{namespaces, func(string) string {
		return fmt.Sprintf("is assigned to the namespaces %v", namespaces)
	}}
	// An entry for "*" says who may use the gateway, and not that they may have each other's internal names.
	if pattern != "" && pattern != hostname.Any {
		return assigned
	}
	if b.isExposed(at) {
		return hostOwners{nil, func(string) string { return "is an internal name, which is for gateway " + b.mesh.Name }}
	}
	if named, isInternal := b.internalName(at); isInternal {
		owners := hostOwners{b.ownersOfInternalName(named, claims), func(string) string {
			return "is an internal name of namespace " + named.Namespace
		}}
		if pattern == "" {
			return owners
		}
		return owners.within(assigned)
	}
	if pattern != "" {
		return assigned
	}
	first := b.firstClaimed(at, claims)
	return hostOwners{[]string{first.Namespace}, func(string) string {
		return fmt.Sprintf("belongs to namespace %s, where %s claimed it", first.Namespace, first)
	}}
}

// assignedNamespaces finds the most specific entry of the setting hostOwners that fits a host. The pattern is its key,
// and is empty if there is none.
func (b *binder) assignedNamespaces(at readers.ListenerHost) (namespaces []string, pattern string) {
	b.hostOwnersChange.Read(struct{}{})
	for pattern := range hostname.Widening(at.Host) {
		if namespaces, ok := b.hostOwners[at.Gateway][pattern]; ok {
			return namespaces, pattern
		}
	}
	return nil, ""
}

// internalName says whose name a host of the mesh gateway is. They need not be served under it.
func (b *binder) internalName(at readers.ListenerHost) (named input.ID, isInternal bool) {
	if !b.mesh.Is(at.Gateway) {
		return input.ID{}, false
	}
	named = b.mesh.Parse(at.Host)
	if mesh.InClusterDomain(at.Host) {
		return named, true
	}
	return named, b.objects.Service(named) != nil || b.objects.Profile(named) != nil || b.objects.NamedBy(named) != nil
}

// ownersOfInternalName are its own namespace, and those of the route objects that its Rollouts list.
func (b *binder) ownersOfInternalName(named input.ID, claims []claim) []string {
	rollouts := b.objects.Behind(named)
	if p := b.objects.Profile(named); p != nil {
		rollouts = append(rollouts, p)
	}
	namespaces := []string{named.Namespace}
	for _, c := range claims {
		for _, p := range rollouts {
			if b.objects.Trusts(p, c.source()) {
				namespaces = append(namespaces, c.source().Namespace)
			}
		}
	}
	return namespaces
}

// isExposed is true of an internal name on a gateway other than the mesh gateway.
func (b *binder) isExposed(at readers.ListenerHost) bool {
	return b.mesh.Exists() && !b.mesh.Is(at.Gateway) && mesh.InClusterDomain(at.Host)
}

// warnIfExposed is for a reader's gateway, where the host is written out in an object, and that API serves it.
func (b *binder) warnIfExposed(at readers.ListenerHost, claims []claim) {
	if !b.isExposed(at) {
		return
	}
	for _, c := range claims {
		if c.Inherited {
			continue
		}
		b.report(input.Problem{
			Code:     codeInternalNameExposed,
			Severity: input.Warning,
			Object:   c.source(),
			Cause:    fmt.Sprintf("any client of gateway %s can ask for the internal name %s", at.Gateway, at.Host),
			Fix:      "give that name a route object of its own for the mesh, or narrow the Gateway's hosts",
		})
	}
}

// firstClaimed gives the oldest object among the claims. For an internal name, one of the namespace in the name
// goes before any other.
func (b *binder) firstClaimed(at readers.ListenerHost, claims []claim) input.Ref {
	inOwnNamespace := func(c claim) bool {
		return b.mesh.Is(at.Gateway) && b.mesh.Parse(at.Host).Namespace == c.source().Namespace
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
