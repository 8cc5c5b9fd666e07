package gatewayapi

import (
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// gateway is a Gateway that is served.
type gateway struct {
	doc *rollout.Document
	decoded[gw.GatewaySpec]
	// ours is false for another controller's class.
	ours      bool
	listeners []*listener
	// refused withholds the gateway. Taking its listeners away would turn a bad edit into an outage.
	refused *fault
	// withheld is set where something outside this reading does the same.
	withheld *fault
}

// readClasses returns our own classes, each with the reason why it is refused, or nil.
func (r *reading) readClasses() map[string]*fault {
	classes := map[string]*fault{}
	for _, doc := range r.oldestFirst(rollout.KindGatewayClass) {
		class := r.classSpecs.get(doc, decodeSpec)
		if class.value.ControllerName != ControllerName {
			continue
		}
		var refused *fault
		switch {
		case class.value.ParametersRef != nil:
			refused = because(gw.GatewayClassReasonInvalidParameters, noParameters("spec.parametersRef"))
		case len(class.faults) > 0:
			refused = because(gw.GatewayClassReasonUnsupported, class.faults[0])
		}
		if refused != nil {
			r.report(GatewayRefused, rollout.Error, doc, refused)
		}
		classes[doc.Name] = refused
		r.statuses = append(r.statuses, status{doc, classStatus(refused)})
	}
	return classes
}

func noParameters(field string) *fault {
	return faultf(field, "remove it, and put the gateway's settings in the file that --config names", "no kind of parameters is supported")
}

func (r *reading) findGateways(classes map[string]*fault) []*gateway {
	var gateways []*gateway
	for _, doc := range r.oldestFirst(rollout.KindGateway) {
		g := &gateway{doc: doc, decoded: r.gatewaySpecs.get(doc, decodeSpec)}
		class := string(g.value.GatewayClassName)
		refused, ours := classes[class]
		if !ours && !slices.Contains(r.Classes, class) {
			r.Advice = "give the class of another vendor's Gateway as --gateway-class"
			continue
		}
		if g.ours = ours; refused != nil {
			g.refuse(r, gw.GatewayReasonInvalidParameters, faultf("spec.gatewayClassName", "see that class's Problem", "GatewayClass %s is refused", class))
		}
		r.gateways[doc.ID] = g
		gateways = append(gateways, g)
	}
	return gateways
}

func (g *gateway) refuse(r *reading, reason gw.GatewayConditionReason, f *fault) {
	r.report(GatewayRefused, rollout.Error, g.doc, f)
	if g.refused == nil {
		g.refused = because(reason, f)
	}
}

func (r *reading) readGateway(g *gateway) {
	for i, spec := range g.value.Listeners {
		g.listeners = append(g.listeners, r.readListener(g, fmt.Sprintf("spec.listeners[%d]", i), spec))
	}
	r.findConflicts(g)
	for _, f := range g.faults {
		if !slices.ContainsFunc(g.listeners, func(l *listener) bool { return f.within(l.field) }) {
			g.refuse(r, gw.GatewayReasonInvalid, f)
		}
	}

	spec := g.value
	ignore := func(field, cause, fix string) {
		r.report(GatewayFieldIgnored, rollout.Warning, g.doc, &fault{field: field, cause: cause, fix: fix})
	}
	if spec.Infrastructure != nil && spec.Infrastructure.ParametersRef != nil {
		const field = "spec.infrastructure.parametersRef"
		if g.ours {
			g.refuse(r, gw.GatewayReasonInvalidParameters, noParameters(field))
		} else {
			ignore(field, "another controller's parameters are not read", "put what they say in the file that --config names")
		}
	}
	if f := r.unassigned(g); g.ours && f != nil {
		ignore(f.field, f.cause, f.fix)
	}
	if a := spec.AllowedListeners; a != nil && a.Namespaces != nil && or(a.Namespaces.From, gw.NamespacesFromNone) != gw.NamespacesFromNone {
		ignore("spec.allowedListeners", "ListenerSets are not read", "move their listeners into the Gateway")
	}
	if spec.DefaultScope != "" && spec.DefaultScope != gw.GatewayDefaultScopeNone {
		ignore("spec.defaultScope", "default Gateways are not supported", "name this Gateway in each route's parentRefs")
	}
	if spec.TLS != nil && spec.TLS.Backend != nil {
		ignore("spec.tls.backend", "TLS to backends is not supported", "remove it")
	}
}

// addresses are those of the Services that carry the Gateway's name as a label.
func (r *reading) addresses(g *gateway) []string {
	var addresses []string
	for id, service := range r.objects.Services {
		if id.Namespace == g.doc.Namespace && service.Labels[gw.GatewayNameLabelKey] == g.doc.Name {
			addresses = append(addresses, service.Addresses...)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// unassigned finds an address that the Gateway asks for and its Service does not have.
func (r *reading) unassigned(g *gateway) *fault {
	for i, a := range g.value.Addresses {
		if a.Value != "" && !slices.Contains(r.addresses(g), a.Value) {
			return faultf(fmt.Sprintf("spec.addresses[%d]", i), "ask for it on that Service",
				"no Service labelled %s=%s has the address %q", gw.GatewayNameLabelKey, g.doc.Name, a.Value)
		}
	}
	return nil
}
