// Package gatewayapi reads Gateway API objects as gateways and base routes, and writes the status
// of those that belong to our own class. It never writes a spec.
//
// A reading has four steps: Gateways and their listeners (gateway.go), routes attached to listeners
// (attach.go), their backends resolved (backend.go), and each host's matches put in order (hosts.go).
// What depends on one object alone, such as a route's rules, is worked out once per version of it.
//
// It fails closed: a rule that cannot be honoured answers 500, and a listener is not served.
package gatewayapi

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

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
	// Status keeps each reading until it is told the outcome. It may be nil.
	Status *StatusWriter
}

// NewReader returns the Reader of GatewayClasses, Gateways, HTTPRoutes and GRPCRoutes.
func NewReader(options Options) rollout.Reader {
	r := &reader{Options: options}
	return func(objects *rollout.Objects) rollout.Reading {
		read := r.read(objects)
		if options.Status != nil {
			options.Status.staged = read
		}
		return read.Reading
	}
}

// reader is what lasts from one reading to the next.
type reader struct {
	Options
	classSpecs   memo[*rollout.Document, decoded[gw.GatewayClassSpec]]
	gatewaySpecs memo[*rollout.Document, decoded[gw.GatewaySpec]]
	grantSpecs   memo[*rollout.Document, decoded[gw.ReferenceGrantSpec]]
	policySpecs  memo[*rollout.Document, decoded[gw.BackendTLSPolicySpec]]
	routes       memo[*rollout.Document, *route]
	keyPairs     memo[*rollout.Secret, error]
}

// reading is one pass over the objects.
type reading struct {
	*reader
	rollout.Reading
	objects  *rollout.Objects
	gateways map[rollout.ID]*gateway
	grants   map[string][]gw.ReferenceGrantSpec
	needTLS  map[servicePort]rollout.ID
	statuses []status
}

func (r *reader) read(objects *rollout.Objects) *reading {
	read := &reading{reader: r, objects: objects, gateways: map[rollout.ID]*gateway{}}
	gateways := read.findGateways(read.readClasses())
	if len(gateways) > 0 {
		read.readGrants()
		read.readTLSPolicies()
	}
	for _, g := range gateways {
		read.readGateway(g)
	}
	for _, doc := range read.oldestFirst(rollout.KindHTTPRoute, rollout.KindGRPCRoute) {
		read.readRoute(doc)
	}
	for _, g := range gateways {
		read.serve(g)
		if g.ours {
			read.statuses = append(read.statuses, status{g.doc, read.gatewayStatus(g)})
		}
	}
	for _, m := range []interface{ sweep() }{&r.classSpecs, &r.gatewaySpecs, &r.grantSpecs, &r.policySpecs, &r.routes, &r.keyPairs} {
		m.sweep()
	}
	return read
}

// oldestFirst lists objects in the order in which the Gateway API breaks ties.
func (r *reading) oldestFirst(kinds ...rollout.Kind) []*rollout.Document {
	var docs []*rollout.Document
	for _, kind := range kinds {
		docs = slices.AppendSeq(docs, maps.Values(r.objects.Documents[kind]))
	}
	slices.SortFunc(docs, func(a, b *rollout.Document) int {
		if c := a.Created.Compare(b.Created); c != 0 {
			return c
		}
		return cmp.Or(a.Compare(b.ID), cmp.Compare(a.Kind, b.Kind))
	})
	return docs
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

func (r *reading) report(code rollout.Code, severity rollout.Severity, doc *rollout.Document, f *fault) {
	r.Problems = append(r.Problems, rollout.Problem{
		Code: code, Severity: severity, Object: doc.Ref, Field: f.field, Cause: f.cause, Fix: f.fix, Rule: ruleField.FindString(f.field),
	})
}
