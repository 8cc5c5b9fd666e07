package gatewayapi

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// gateway is a Gateway that is served.
type gateway struct {
	owner
	spec gw.GatewaySpec
	// ours is false for another controller's class.
	ours bool
	// setNamespaces are those whose ListenerSets it takes. It is nil if it takes none.
	setNamespaces labels.Selector
	// refused withholds the gateway. Taking its listeners away would turn a bad edit into an outage.
	refused *fault
	// clientCredential is empty if it names no certificate to show to backends. unresolved is that reference's fault.
	clientCredential string
	unresolved       *fault
	frontend         frontend
}

// readGateway is the stage that checks a Gateway and its listeners.
func (r *reader) readGateway(doc *input.Document) {
	spec, faults := decodeSpec[gw.GatewaySpec](doc)
	className := string(spec.GatewayClassName)
	class := r.classes.One(className)
	if !class.ours && !slices.Contains(r.Classes, className) {
		r.Advise("give the class of another vendor's Gateway as --gateway-class")
		return
	}
	g := &gateway{owner: owner{Age: age.Of(&doc.Meta), decodeFaults: faults}, spec: spec, ours: class.ours}
	if class.refused != nil {
		cause := fmt.Sprintf("GatewayClass %s is refused", className)
		f := newFault("spec.gatewayClassName", cause, "see that class's Problem")
		r.refuseGateway(g, gw.GatewayReasonInvalidParameters, f)
	}
	r.readFrontend(g)
	r.readListeners(g)
	r.readClientCertificate(g)
	r.readAllowedListeners(g)
	r.checkOtherFields(g)
	r.gateways.Add(doc.ID, g)
	r.anyServed.Add(struct{}{}, struct{}{})
}

// refuseGateway reports every fault, and keeps the first for the status.
func (r *reader) refuseGateway(g *gateway, reason gw.GatewayConditionReason, f *fault) {
	r.fail(GatewayRefused, g.Ref, f)
	if g.refused == nil {
		g.refused = withReason(reason, f)
	}
}

func (r *reader) readListeners(g *gateway) {
	for i, spec := range g.spec.Listeners {
		g.listeners = append(g.listeners, r.readListener(g, &g.owner, i, spec))
	}
	r.refuseConflicts(g)
	for _, f := range g.faultsOutsideListeners() {
		r.refuseGateway(g, gw.GatewayReasonInvalid, f)
	}
}

// checkOtherFields reports what a Gateway asks for outside its listeners, and does not get.
func (r *reader) checkOtherFields(g *gateway) {
	spec := g.spec
	ignore := func(field, cause, fix string) { r.warn(GatewayFieldIgnored, g.Ref, newFault(field, cause, fix)) }
	if spec.Infrastructure != nil && spec.Infrastructure.ParametersRef != nil {
		const field = "spec.infrastructure.parametersRef"
		if g.ours {
			r.refuseGateway(g, gw.GatewayReasonInvalidParameters, unsupportedParameters(field))
		} else {
			ignore(field, "another controller's parameters are not read", "put what they say in the file that --config names")
		}
	}
	if f := r.checkAddresses(g); g.ours && f != nil {
		r.warn(GatewayFieldIgnored, g.Ref, f)
	}
	if spec.DefaultScope != "" && spec.DefaultScope != gw.GatewayDefaultScopeNone {
		ignore("spec.defaultScope", "default Gateways are not supported", "name this Gateway in each route's parentRefs")
	}
}

// ports holds the listeners of each open port, by their hosts.
type ports map[gw.PortNumber]map[string]*listener

// portHost is a listener's host on one port of a Gateway.
type portHost struct {
	gateway input.ID
	port    gw.PortNumber
	host    string
}

// declareGateway is the stage that joins a Gateway's listeners with those of its sets, and hands them to the Planner.
func (r *reader) declareGateway(id input.ID) {
	g := r.gateways.One(id)
	if g == nil {
		return
	}
	open := openPorts(slices.Concat(g.listeners, r.mergeSets(g)))
	r.addListenerHosts(g, open)
	r.declare(g, open)
}

// openPorts opens a port if any of its listeners is served.
func openPorts(listeners []*listener) ports {
	open := ports{}
	for _, l := range listeners {
		if l.isServed() && open[l.Port] == nil {
			open[l.Port] = map[string]*listener{}
		}
	}
	// A listener that is not served is listed too, or a wider listener would take the requests for its hosts.
	for _, l := range listeners {
		byHost := open[l.Port]
		if byHost != nil && l.isSupported() && l.checkHostname() == nil {
			byHost[l.host] = l
		}
	}
	return open
}

// addListenerHosts marks the host of each listener on an open port, and gives an HTTP one a rule that answers 404.
func (r *reader) addListenerHosts(g *gateway, open ports) {
	for _, byHost := range open {
		for _, l := range byHost {
			r.listenersByHost.Add(portHost{g.ID, l.Port, l.host}, l.key)
			if l.forwards() {
				continue
			}
			r.hosts.Add(hostKey{l.key, l.host}, struct{}{})
			notFound := traffic.BaseRoute{Source: l.key.owner, Field: l.field, Policy: readers.Respond(http.StatusNotFound)}
			r.AddRules(l.notFoundRules(), []readers.Rule{{BaseRoute: notFound}})
		}
	}
}

// declare adds the gateway, with one Envoy listener for each open port.
func (r *reader) declare(g *gateway, open ports) {
	declared := traffic.Gateway{
		Name:             g.ID.String(),
		Withheld:         g.refused != nil,
		Source:           g.Ref,
		Needs:            slices.Concat(routeNeeds, g.needs),
		ClientCredential: g.clientCredential,
	}
	for _, port := range slices.Sorted(maps.Keys(open)) {
		declared.Listeners = append(declared.Listeners, r.envoyListener(g, port, open[port]))
	}
	r.AddGateway(declared)
}

func (r *reader) envoyListener(g *gateway, port gw.PortNumber, byHost map[string]*listener) traffic.Listener {
	out := traffic.Listener{Address: r.BindAddress, Port: uint32(port) + r.PortOffset}
	hasTLSListener := slices.ContainsFunc(slices.Collect(maps.Values(byHost)), (*listener).isTLS)
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		l := byHost[host]
		server := traffic.TLSServer{Name: host}
		if l.endsTLS() && l.isServed() {
			server.Secrets = l.secrets
			server.Clients = g.frontend.onPort(port).check
		}
		switch {
		case l.isHTTPS() && l.isServed():
			out.TLS = append(out.TLS, server)
			out.Isolated = true
		case hasTLSListener:
			// One that is not served gets no route, and so closes the connections that a wider one would take.
			out.Forwarded = append(out.Forwarded, server)
		case l.forwards():
			out.TCP = true
		}
	}
	return out
}

// notFoundRules names the rule that answers 404 on a listener's host, where serveHost finds no route.
func (l *listener) notFoundRules() readers.RulesID {
	return readers.RulesID{Source: l.key.owner, Variant: l.field}
}
