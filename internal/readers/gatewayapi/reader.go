package gatewayapi

import (
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// ControllerName marks a GatewayClass as ours.
const ControllerName = "rollout-xds.io/gateway"

// Options say which Gateways are served, and where their proxies listen.
type Options struct {
	// Classes are other controllers' classes to serve too. No status is written for them.
	Classes     []string
	BindAddress string
	// PortOffset is added to each listener's port.
	PortOffset uint32
	// Status is told what to write. It may be nil, and serves one Planner.
	Status *StatusWriter
}

var (
	httpKinds = []input.Kind{input.KindHTTPRoute, input.KindGRPCRoute}
	// forwardedKinds pass connections on. See forward.go.
	forwardedKinds = []input.Kind{input.KindTCPRoute, input.KindTLSRoute}
	routeKinds     = slices.Concat(httpKinds, forwardedKinds)
)

// routeNeeds are the kinds that any Gateway's routes come from. A TCP or TLS listener adds its own.
var routeNeeds = []input.Ref{
	{Kind: input.KindHTTPRoute},
	{Kind: input.KindGRPCRoute},
	{Kind: input.KindReferenceGrant},
	{Kind: input.KindBackendTLSPolicy},
}

// reader holds the indexes through which each stage hands its results to later ones.
type reader struct {
	Options
	*readers.Stages

	// classes holds only our own, by name.
	classes            *flow.Index[string, class]
	grantsByNamespace  *flow.Index[string, gw.ReferenceGrantSpec]
	addressesByGateway *flow.Index[input.ID, string]
	tlsIndexes

	// gateways holds those that are served. anyServed has a mark for each, so that a job can ask whether
	// there are any and depend on no more.
	gateways  *flow.Index[input.ID, *gateway]
	anyServed *flow.Index[struct{}, struct{}]
	routes    *flow.Index[input.Ref, *route]
	setIndexes

	// listenersByHost holds the listeners of the open ports.
	listenersByHost *flow.Index[portHost, listenerKey]

	// hosts marks each host that a listener or one of its routes names.
	hosts    *flow.Index[hostKey, struct{}]
	attached *flow.Index[hostAndKind, attachment]
	// routesOnListener has a mark for each attached route, which the listener's status counts.
	routesOnListener *flow.Index[listenerKey, struct{}]

	// parentServices marks each Service that a route is attached to.
	parentServices *flow.Index[input.ID, struct{}]
	onService      *flow.Index[portAndKind, attachment]

	routeStatuses *flow.Index[input.Ref, routeStatus]
	// anyUnread has a mark while a kind that statuses depend on cannot be read.
	anyUnread *flow.Index[struct{}, struct{}]
	// anyClass has a mark for each GatewayClass, ours or not. Without the right to read them, it has none.
	anyClass *flow.Index[struct{}, struct{}]
}

// tlsIndexes are those of BackendTLSPolicies.
type tlsIndexes struct {
	// anyTLSPolicy has a mark for each of tlsPolicies.
	tlsPolicies  *flow.Index[input.ID, *tlsPolicy]
	anyTLSPolicy *flow.Index[struct{}, struct{}]
	// These two are by Service. namedByPolicy also counts a target of another kind, which may be a slip.
	tlsClaims     *flow.Index[input.ID, tlsClaim]
	namedByPolicy *flow.Index[input.ID, struct{}]
	// tlsByPort holds the policies that have won their claims.
	tlsByPort *flow.Index[readers.NamedPort, *tlsPolicy]

	// serviceUses has a mark for each route. These two have only the Services in namedByPolicy.
	serviceUses       *flow.Index[serviceUse, struct{}]
	gatewaysByService *flow.Index[input.ID, input.ID]

	// crowdedOut marks the Gateways that do not fit in a policy's status.
	crowdedOut     *flow.Index[policyOnGateway, struct{}]
	policyStatuses *flow.Index[input.ID, policyStatus]
}

func newTLSIndexes(g *flow.Graph) tlsIndexes {
	return tlsIndexes{
		tlsPolicies:       flow.NewIndex[input.ID, *tlsPolicy](g),
		anyTLSPolicy:      flow.NewIndex[struct{}, struct{}](g),
		tlsClaims:         flow.NewIndex[input.ID, tlsClaim](g),
		namedByPolicy:     flow.NewIndex[input.ID, struct{}](g),
		tlsByPort:         flow.NewIndex[readers.NamedPort, *tlsPolicy](g),
		serviceUses:       flow.NewIndex[serviceUse, struct{}](g),
		gatewaysByService: flow.NewIndex[input.ID, input.ID](g),
		crowdedOut:        flow.NewIndex[policyOnGateway, struct{}](g),
		policyStatuses:    flow.NewIndex[input.ID, policyStatus](g),
	}
}

// NewReader returns the reader of GatewayClasses, Gateways, ListenerSets and routes.
func NewReader(options Options) readers.Reader {
	return func(s *readers.Stages) {
		g := s.Graph
		r := &reader{
			Options:            options,
			Stages:             s,
			classes:            flow.NewIndex[string, class](g),
			grantsByNamespace:  flow.NewIndex[string, gw.ReferenceGrantSpec](g),
			tlsIndexes:         newTLSIndexes(g),
			setIndexes:         newSetIndexes(g),
			listenersByHost:    flow.NewIndex[portHost, listenerKey](g),
			addressesByGateway: flow.NewIndex[input.ID, string](g),
			gateways:           flow.NewIndex[input.ID, *gateway](g),
			anyServed:          flow.NewIndex[struct{}, struct{}](g),
			routes:             flow.NewIndex[input.Ref, *route](g),
			hosts:              flow.NewIndex[hostKey, struct{}](g),
			attached:           flow.NewIndex[hostAndKind, attachment](g),
			routesOnListener:   flow.NewIndex[listenerKey, struct{}](g),
			parentServices:     flow.NewIndex[input.ID, struct{}](g),
			onService:          flow.NewIndex[portAndKind, attachment](g),
			routeStatuses:      flow.NewIndex[input.Ref, routeStatus](g),
			anyUnread:          flow.NewIndex[struct{}, struct{}](g),
			anyClass:           flow.NewIndex[struct{}, struct{}](g),
		}
		s.EachDocument(input.KindGatewayClass, r.readClass)
		s.EachDocument(input.KindReferenceGrant, r.readGrant)
		s.EachDocument(input.KindBackendTLSPolicy, r.readTLSPolicy)
		flow.Once(g, func() { s.NeedForTLS(input.ID{}, input.Ref{Kind: input.KindBackendTLSPolicy}) })
		flow.Each(g, r.chooseTLSPolicies, r.tlsClaims)
		flow.Each(g, r.readAddresses, s.Changes(input.KindService))
		s.EachDocument(input.KindGateway, r.readGateway)
		s.EachDocument(input.KindListenerSet, r.readListenerSet)
		flow.Each(g, r.limitNamespace, r.setsByNamespace)
		flow.Each(g, r.declareGateway, r.gateways)
		flow.Each(g, r.settleListenerSet, r.unsettledSets)
		for _, kind := range routeKinds {
			s.EachDocument(kind, r.decodeRoute)
		}
		flow.Each(g, r.noteServiceUses, r.routes)
		flow.Each(g, r.listServiceUse, r.serviceUses)
		flow.Each(g, r.attachTLSPolicy, r.tlsPolicies)
		flow.Each(g, r.attachRoute, r.routes)
		flow.Each(g, r.serveHost, r.hosts)
		flow.Each(g, r.serveService, r.parentServices)
		if options.Status != nil {
			r.addStatusStages()
		}
	}
}

// servesAny reports whether any Gateway is served. If none is, a route is ours only if its parent is a Service.
func (r *reader) servesAny() bool { return r.anyServed.Has(struct{}{}) }
