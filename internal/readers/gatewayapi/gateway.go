package gatewayapi

import (
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// gateway is a Gateway that is served.
type gateway struct {
	rollout.Ref
	decoded[gw.GatewaySpec]
	// ours is false for another controller's class.
	ours      bool
	listeners []*listener
	// refused withholds the gateway. Taking its listeners away would turn a bad edit into an outage.
	refused *fault
	// needs are the Secrets that its listeners name, and the Namespaces if one chooses them by label.
	needs []rollout.Ref
	// ports holds the listeners of each open port, by their hosts.
	ports map[gw.PortNumber]map[string]*listener
}

// class is one of our own. The zero one is not.
type class struct {
	ours    bool
	refused *fault
}

func (r *reader) readClass(doc *rollout.Document) {
	spec := decodeSpec[gw.GatewayClassSpec](doc)
	if spec.value.ControllerName != ControllerName {
		return
	}
	var refused *fault
	switch {
	case spec.value.ParametersRef != nil:
		refused = because(gw.GatewayClassReasonInvalidParameters, noParameters("spec.parametersRef"))
	case len(spec.faults) > 0:
		refused = because(gw.GatewayClassReasonUnsupported, spec.faults[0])
	}
	if refused != nil {
		r.report(GatewayRefused, rollout.Error, doc.Ref, refused)
	}
	r.classes.Add(doc.Name, class{true, refused})
}

func noParameters(field string) *fault {
	return faultf(field, "remove it, and put the gateway's settings in the file that --config names", "no kind of parameters is supported")
}

func (r *reader) readGateway(doc *rollout.Document) {
	g := &gateway{Ref: doc.Ref, decoded: decodeSpec[gw.GatewaySpec](doc)}
	name := string(g.value.GatewayClassName)
	class := r.classes.One(name)
	if !class.ours && !slices.Contains(r.Classes, name) {
		r.Advise("give the class of another vendor's Gateway as --gateway-class")
		return
	}
	g.ours = class.ours
	if class.refused != nil {
		g.refuse(r, gw.GatewayReasonInvalidParameters, faultf("spec.gatewayClassName", "see that class's Problem", "GatewayClass %s is refused", name))
	}
	r.readListeners(g)
	r.checkFields(g)
	r.serve(g)
	r.gateways.Add(doc.ID, g)
	r.served.Add(struct{}{}, struct{}{})
}

func (g *gateway) refuse(r *reader, reason gw.GatewayConditionReason, f *fault) {
	r.report(GatewayRefused, rollout.Error, g.Ref, f)
	if g.refused == nil {
		g.refused = because(reason, f)
	}
}

func (r *reader) readListeners(g *gateway) {
	for i, spec := range g.value.Listeners {
		g.listeners = append(g.listeners, r.readListener(g, i, spec))
	}
	r.findConflicts(g)
	for _, f := range g.faults {
		if !slices.ContainsFunc(g.listeners, func(l *listener) bool { return f.within(l.field) }) {
			g.refuse(r, gw.GatewayReasonInvalid, f)
		}
	}
}

func (r *reader) checkFields(g *gateway) {
	spec := g.value
	ignore := func(field, cause, fix string) {
		r.report(GatewayFieldIgnored, rollout.Warning, g.Ref, &fault{field: field, cause: cause, fix: fix})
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

// readAddresses is the stage that gives a Gateway the addresses of a Service that carries its name as a label.
func (r *reader) readAddresses(id rollout.ID) {
	service := r.Service(id)
	if service == nil || service.Labels[gw.GatewayNameLabelKey] == "" {
		return
	}
	for _, address := range service.Addresses {
		r.assigned.Add(rollout.ID{Namespace: id.Namespace, Name: service.Labels[gw.GatewayNameLabelKey]}, address)
	}
}

func (r *reader) addresses(g *gateway) []string {
	addresses := r.assigned.Get(g.ID)
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// unassigned finds an address that the Gateway asks for and its Service does not have.
func (r *reader) unassigned(g *gateway) *fault {
	for i, a := range g.value.Addresses {
		if a.Value != "" && !slices.Contains(r.addresses(g), a.Value) {
			return faultf(fmt.Sprintf("spec.addresses[%d]", i), "ask for it on that Service",
				"no Service labelled %s=%s has the address %q", gw.GatewayNameLabelKey, g.Name, a.Value)
		}
	}
	return nil
}
