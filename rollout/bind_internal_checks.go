package rollout

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	codeInternalNameNotServed input.Code = "InternalNameNotServed"
	codeShortNameAmbiguous    input.Code = "ShortNameAmbiguous"
	codeAliasIncomplete       input.Code = "AliasIncomplete"
)

const internalNameFix = "set internal: true, which opens every path, or give the Service a route of its own. " +
	"If nothing calls it, set internal: false"

// checkInternalNames warns where a Rollout's callers would get 404 from the mesh gateway, or another's answer.
func (b *binder) checkInternalNames(bound *binding, problems *report.List) {
	p := bound.profile
	c := &p.Config
	if !b.mesh.Exists() {
		if ptr.Deref(c.Internal, false) {
			const cause = "there is no mesh gateway, so no internal name is served"
			problems.Warn(codeInternalNameNotServed, c.Field("internal"), cause, "pass --mesh-gateway")
		}
		return
	}
	aliases := b.objects.Aliases(p)
	for _, alias := range aliases {
		b.checkAlias(p, alias, problems)
	}
	b.checkSelectors(p, aliases, problems)
	if c.Exists() && leavesInternalUnsaid(p) && len(aliases) == 0 && !b.isServedByOwnName(bound) {
		cause := fmt.Sprintf("hosts or a route object take the place of the internal names, so callers of %s.%s "+
			"get 404 from the mesh gateway", p.Ref.Name, p.Ref.Namespace)
		problems.Warn(codeInternalNameNotServed, c.Field("internal"), cause, internalNameFix)
	}
}

// leavesInternalUnsaid is false if the user has chosen, or if another Problem says why the names are not served.
func leavesInternalUnsaid(p *catalog.Profile) bool {
	return p.Config.Internal == nil && !p.Config.PlaceUnknown
}

// isServedByOwnName reports whether the Rollout's name, or that of one of its Services, leads to it.
func (b *binder) isServedByOwnName(bound *binding) bool {
	p := bound.profile
	isOwn := func(host string) bool {
		named := b.mesh.Parse(host)
		if !mesh.InClusterDomain(host) || named.Namespace != p.Ref.Namespace {
			return false
		}
		return named.Name == p.Ref.Name || hostname.IsWildcard(host) || b.objects.LeadsTo(named, p)
	}
	use := bound.gateways[b.mesh.Name]
	return use != nil && slices.ContainsFunc(use.hosts, isOwn)
}

func (b *binder) checkAlias(p *catalog.Profile, alias input.ID, problems *report.List) {
	var claims []claim
	for _, l := range b.mesh.Listeners {
		claims = append(claims, b.meshClaims.Get(listenerHost(b.mesh.Name, l.Port, mesh.FullName(alias)))...)
	}
	field := p.Config.Field("internal")
	switch {
	case len(claims) > 0:
		b.checkShortName(alias, problems)
		checkAliasPorts(p, b.objects.Service(alias), claims, problems)
	case b.isShared(alias) && ptr.Deref(p.Config.Internal, true):
		cause := fmt.Sprintf("Service %s is an ExternalName for the pods of several Rollouts, so its callers get 404", alias)
		problems.Warn(codeInternalNameNotServed, field, cause, "narrow its selector to one Rollout")
	case leavesInternalUnsaid(p):
		cause := fmt.Sprintf("Service %s is an ExternalName for these pods, "+
			"and the mesh gateway does not serve that name, so its callers get 404", alias)
		problems.Warn(codeInternalNameNotServed, field, cause, internalNameFix)
	}
}

// checkAliasPorts takes the claims on the alias's name. DNS sends the callers of all ports to the mesh gateway.
func checkAliasPorts(p *catalog.Profile, alias *input.Service, claims []claim, problems *report.List) {
	if len(alias.Ports) == 0 && len(p.Ports) > 1 {
		cause := fmt.Sprintf("Service %s is an ExternalName with no ports, %s", alias.ID, wrongPortCause)
		problems.Warn(codeAliasIncomplete, "", cause, "give it the ports that its callers use")
	}
	for _, port := range alias.Ports {
		isOnPort := func(c claim) bool { return c.HostPort == "" || c.HostPort == portText(port.Number) }
		if !slices.ContainsFunc(claims, isOnPort) {
			cause := fmt.Sprintf("no route is on port %d of Service %s, so its callers get 404", port.Number, alias.ID)
			const fix = "give that port a route, or set internal: true, or move the port to another Service"
			problems.Warn(codeInternalNameNotServed, p.Config.Field("internal"), cause, fix)
		}
	}
}

const wrongPortCause = "so a call may reach the wrong container port"

// checkSelectors finds a Service that was meant as an alias, and lost its selector on the way.
func (b *binder) checkSelectors(p *catalog.Profile, aliases []input.ID, problems *report.List) {
	for _, name := range p.ServiceNames() {
		id := input.ID{Namespace: p.Ref.Namespace, Name: name}
		service := b.objects.Service(id)
		if service != nil && service.NamesService && !slices.Contains(aliases, id) {
			cause := fmt.Sprintf("Service %s is an ExternalName that does not select these pods, %s", id, wrongPortCause)
			problems.Warn(codeAliasIncomplete, "", cause, "give it the selector and the ports that it had as a ClusterIP")
		}
	}
}

// checkShortName warns if DNS leads a short name to the mesh gateway, where another namespace has that host.
func (b *binder) checkShortName(alias input.ID, problems *report.List) {
	var namespaces []string
	for _, l := range b.mesh.Listeners {
		_, claims := b.meshClaimsFor(listenerHost(b.mesh.Name, l.Port, alias.Name))
		for _, c := range claims {
			namespaces = append(namespaces, c.source().Namespace)
		}
	}
	// With short names, only a route object that the Rollout lists or the operator allows can have this one.
	if len(namespaces) == 0 || slices.Contains(namespaces, alias.Namespace) || b.mesh.ShortNames == alias.Namespace {
		return
	}
	cause := fmt.Sprintf("a caller in namespace %s that calls %q does not reach Service %s, "+
		"as the mesh gateway has that short name for namespace %s",
		alias.Namespace, alias.Name, alias, slices.Min(namespaces))
	problems.Warn(codeShortNameAmbiguous, "", cause, fmt.Sprintf("have them call %s.%s", alias.Name, alias.Namespace))
}
