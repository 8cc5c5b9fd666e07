// Package gatewayapi reads Gateway API objects as gateways and base routes, and writes the status
// of those that belong to our own class. It never writes a spec.
//
// Its stages are: Gateways and their listeners (gateway.go), routes attached to listeners (attach.go)
// with their backends resolved (backend.go), each host's routes put in order (hosts.go), and status (outcome.go).
//
// It fails closed: a rule that cannot be honoured answers 500, and a listener is not served.
package gatewayapi

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// ControllerName marks a GatewayClass as ours.
const ControllerName = "rollout-xds.io/gateway"

// The Problems of Gateway API objects.
const (
	GatewayRefused        rollout.Code = "GatewayRefused"
	GatewayFieldIgnored   rollout.Code = "GatewayFieldIgnored"
	ListenerRefused       rollout.Code = "ListenerRefused"
	CertificateRefInvalid rollout.Code = "CertificateRefInvalid"
	RouteNotAttached      rollout.Code = "RouteNotAttached"
	RouteRuleRefused      rollout.Code = "RouteRuleRefused"
	BackendRefInvalid     rollout.Code = "BackendRefInvalid"
	BackendNeedsTLS       rollout.Code = "BackendNeedsTLS"
	RefNotPermitted       rollout.Code = "RefNotPermitted"
	ReferenceGrantIgnored rollout.Code = "ReferenceGrantIgnored"
)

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

// reader holds what lies between the stages.
type reader struct {
	Options
	*rollout.Stages

	// classes are our own, and grants are by namespace.
	classes  *flow.Index[string, class]
	grants   *flow.Index[string, gw.ReferenceGrantSpec]
	needTLS  *flow.Index[servicePort, age]
	assigned *flow.Index[rollout.ID, string]

	gateways *flow.Index[rollout.ID, *gateway]
	served   *flow.Index[struct{}, struct{}]
	routes   *flow.Index[rollout.Ref, *route]

	// hosts are those that a listener or one of its routes names.
	hosts      *flow.Index[hostKey, struct{}]
	attached   *flow.Index[kindAt, attachment]
	attachedTo *flow.Index[listenerKey, struct{}]

	parents *flow.Index[rollout.Ref, routeStatus]
	// partial has a mark while a kind that statuses rest on cannot be read.
	partial *flow.Index[struct{}, struct{}]
}

// NewReader returns the reader of GatewayClasses, Gateways, HTTPRoutes and GRPCRoutes.
func NewReader(options Options) rollout.StagedReader {
	return func(s *rollout.Stages) {
		g := s.Graph
		r := &reader{
			Options: options, Stages: s,
			classes:    flow.NewIndex[string, class](g),
			grants:     flow.NewIndex[string, gw.ReferenceGrantSpec](g),
			needTLS:    flow.NewIndex[servicePort, age](g),
			assigned:   flow.NewIndex[rollout.ID, string](g),
			gateways:   flow.NewIndex[rollout.ID, *gateway](g),
			served:     flow.NewIndex[struct{}, struct{}](g),
			routes:     flow.NewIndex[rollout.Ref, *route](g),
			hosts:      flow.NewIndex[hostKey, struct{}](g),
			attached:   flow.NewIndex[kindAt, attachment](g),
			attachedTo: flow.NewIndex[listenerKey, struct{}](g),
			parents:    flow.NewIndex[rollout.Ref, routeStatus](g),
			partial:    flow.NewIndex[struct{}, struct{}](g),
		}
		r.each(rollout.KindGatewayClass, r.readClass)
		r.each(rollout.KindReferenceGrant, r.readGrant)
		r.each(rollout.KindBackendTLSPolicy, r.readTLSPolicy)
		flow.Each(g, r.readAddresses, s.Changes(rollout.KindService))
		r.each(rollout.KindGateway, r.readGateway)
		for _, kind := range routeKinds {
			r.each(kind, r.decodeRoute)
		}
		flow.Each(g, r.attachRoute, r.routes)
		flow.Each(g, r.serveHost, r.hosts)
		if options.Status != nil {
			r.addStatusStages()
		}
	}
}

var routeKinds = []rollout.Kind{rollout.KindHTTPRoute, rollout.KindGRPCRoute}

// routeNeeds are the kinds that any Gateway's routes come from.
var routeNeeds = []rollout.Ref{
	{Kind: rollout.KindHTTPRoute}, {Kind: rollout.KindGRPCRoute}, {Kind: rollout.KindReferenceGrant}, {Kind: rollout.KindBackendTLSPolicy},
}

// each adds a stage with a job for each object of a kind.
func (r *reader) each(kind rollout.Kind, run func(*rollout.Document)) {
	flow.Each(r.Graph, func(id rollout.ID) {
		if doc := r.Document(rollout.Ref{Kind: kind, ID: id}); doc != nil {
			run(doc)
		}
	}, r.Changes(kind))
}

// servesAny reports whether any Gateway is served. If none is, routes and grants are none of our business.
func (r *reader) servesAny() bool { return r.served.Has(struct{}{}) }

// age names an object, and breaks ties as the Gateway API does.
type age struct {
	rollout.Ref
	created time.Time
}

func ageOf(doc *rollout.Document) age { return age{doc.Ref, doc.Created} }

func (a age) compare(b age) int {
	return cmp.Or(a.created.Compare(b.created), a.Compare(b.ID), cmp.Compare(a.Kind, b.Kind))
}

// fault is something wrong with one field. It becomes a Problem and, given a reason, a condition.
type fault struct {
	field, cause, fix string
	reason            string
}

func faultf(field, fix, format string, args ...any) *fault {
	return &fault{field: field, fix: fix, cause: fmt.Sprintf(format, args...)}
}

func because[R ~string](reason R, f *fault) *fault {
	with := *f
	with.reason = string(reason)
	return &with
}

// ruleField finds the rule that a route's field is in.
var ruleField = regexp.MustCompile(`^spec\.rules\[\d+\]`)

func (r *reader) report(code rollout.Code, severity rollout.Severity, object rollout.Ref, f *fault) {
	r.Report(rollout.Problem{
		Code: code, Severity: severity, Object: object, Field: f.field, Cause: f.cause, Fix: f.fix, Rule: ruleField.FindString(f.field),
	})
}
