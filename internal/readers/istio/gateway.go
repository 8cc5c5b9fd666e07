package istio

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// serverHost is one host of one of a Gateway's servers.
type serverHost struct {
	hostKey
	declaredBy input.ID
	workload   *Workload
	// writtenPort is the port as the Gateway has it, without the offset.
	writtenPort uint32
	// admits is the namespace whose VirtualServices may attach, or allNamespaces.
	admits string
	// index orders the servers of one gateway, the oldest Gateway's first.
	index int
	// hasTLS is true for any tls block, even one that only redirects to HTTPS.
	hasTLS bool
	kind   serverKind
	// servesHTTP is false if no server has opened its port for HTTP or HTTPS.
	servesHTTP bool
	// refusal, if any, is given in place of every route, and redirect ahead of them.
	refusal, redirect *readers.RulesID
	// check is the ID of its ClientCheck.
	check string
	// notFound, if any, follows the routes. It keeps the host's requests from a wider server with another check.
	notFound *readers.RulesID
	// field locates the server.
	field string
}

func (s *serverHost) admitsAll() bool { return s.admits == allNamespaces }

// gatewayBuilder merges the Gateways that select one Workload. They must be added oldest first.
type gatewayBuilder struct {
	*reader
	workload  *Workload
	gateway   traffic.Gateway
	listeners map[uint32]*traffic.Listener
	servers   []*serverHost
	// tlsServers holds the TLS of each host that has some.
	tlsServers map[hostKey]traffic.TLSServer
	// kinds holds the kind of each of those hosts' server, and under the empty host marks a port with a TCP server.
	kinds map[hostKey]serverKind
	// unforwarded are the hosts of the refused servers that were meant to forward by SNI.
	unforwarded map[hostKey]bool
}

// readGateways is the stage that declares our gateways. It is one job, as each server depends on all that are older.
func (r *reader) readGateways() {
	docs := sortOldestFirst(r.gateways.Get(struct{}{}))
	for _, workload := range r.Workloads {
		b := r.newGatewayBuilder(&workload)
		exists := !workload.Implied
		for _, doc := range docs {
			if selectsWorkload(doc, &workload) {
				exists = true
				b.addGateway(doc)
			}
		}
		if exists {
			b.finish()
		}
	}
}

func selectsWorkload(doc *gatewayDoc, w *Workload) bool {
	if len(doc.spec.Selector) == 0 {
		// A selector that did not decode is empty too, and must not select every gateway.
		return !doc.problems.Failed("spec", "spec.servers")
	}
	return selects(doc.spec.Selector, w.Labels)
}

func (r *reader) newGatewayBuilder(w *Workload) *gatewayBuilder {
	needs := []input.Ref{
		{Kind: input.KindIstioGateway},
		{Kind: input.KindVirtualService},
		{Kind: input.KindDestinationRule},
	}
	return &gatewayBuilder{
		reader:      r,
		workload:    w,
		gateway:     traffic.Gateway{Name: w.String(), Needs: needs},
		listeners:   map[uint32]*traffic.Listener{},
		tlsServers:  map[hostKey]traffic.TLSServer{},
		kinds:       map[hostKey]serverKind{},
		unforwarded: map[hostKey]bool{},
	}
}

func (b *gatewayBuilder) addGateway(doc *gatewayDoc) {
	if doc.pastLimit != nil {
		b.reportInUse(*doc.pastLimit)
	}
	problems := newCollector(doc.Ref)
	problems.Add(doc.problems...)
	for i, spec := range doc.spec.Servers {
		b.addServer(problems, doc.Ref, spec, jsonfield.Index("spec.servers", i))
	}
	b.reportInUse(problems.List...)
}

// addServer leaves out a server that cannot have its port, and refuses one with any other error.
func (b *gatewayBuilder) addServer(
	problems *readers.Collector, source input.Ref, spec *networking.Server, field string,
) {
	writtenPort := spec.Port.GetNumber()
	port := writtenPort + b.PortOffset
	if writtenPort == 0 || max(port, writtenPort) > math.MaxUint16 {
		cause := fmt.Sprintf("%d is not a port", port)
		problems.Fail(InvalidIstioField, field+".port.number", cause, "change it, or --port-offset")
		return
	}
	tls, kind := b.readTLS(problems, spec, field)
	at := listenerKey{b.gateway.Name, port}
	hosts := readServerHosts(problems, spec, field, serverHost{
		hostKey:     hostKey{listenerKey: at},
		declaredBy:  source.ID,
		workload:    b.workload,
		writtenPort: writtenPort,
		index:       len(b.servers),
		kind:        kind,
		hasTLS:      spec.Tls != nil,
		field:       field,
	})
	if !b.takePort(at, kind) && !problems.Failed(field) {
		const cause = "an older server has this port, and only servers for HTTP, or only servers with TLS, can share one"
		problems.Fail(IstioServerConflict, field+".port", cause, "give each a port of its own")
		return
	}
	if !problems.Failed(field) {
		b.refuseOtherCheck(problems, hosts, tls.Clients, field)
	}
	// An error outside the servers may change what each of them means.
	if problems.Failed(field) || problems.Failed("spec", "spec.servers[") {
		b.refuseServer(hosts, traffic.BaseRoute{Source: source, Field: field, Policy: refusal()})
		return
	}
	if hosts = b.withoutTakenHosts(problems, hosts); len(hosts) > 0 {
		warnOfMappedPort(problems, writtenPort, port, field)
		b.openServer(problems, hosts, spec, tls)
	}
}

func (b *gatewayBuilder) refuseServer(hosts []*serverHost, answer traffic.BaseRoute) {
	refused := b.addAnswer(b.workload, answer)
	for _, s := range hosts {
		if s.kind.forwards() && s.kind.goesBySNI() {
			b.unforwarded[s.hostKey] = true
		}
		s.kind = refusedServer
		s.refusal = refused
	}
	b.servers = append(b.servers, hosts...)
}

// openServer takes the hosts of one server, of which there is at least one.
func (b *gatewayBuilder) openServer(
	problems *readers.Collector, hosts []*serverHost, spec *networking.Server, tls traffic.TLSServer,
) {
	first := hosts[0]
	listener := b.listen(first.port)
	listener.TCP = first.kind == tcpServer
	if first.kind.goesBySNI() {
		b.addTLSServers(problems, listener, hosts, tls, first.field)
	}
	var refused, redirect *readers.RulesID
	if first.kind.forwards() {
		// A request for its host may come on a connection to an HTTPS server, whose wildcard routes must not take it.
		misdirected := readers.Respond(http.StatusMisdirectedRequest)
		refused = b.addAnswer(b.workload, traffic.BaseRoute{Source: problems.Object, Field: first.field, Policy: misdirected})
	} else if first.kind == httpServer && spec.Tls.GetHttpsRedirect() {
		redirect = b.addAnswer(b.workload, httpsRedirect(problems.Object, first.field))
	}
	for _, s := range hosts {
		s.refusal = refused
		s.redirect = redirect
	}
	b.servers = append(b.servers, hosts...)
}

// listen opens a port, unless an older server has.
func (b *gatewayBuilder) listen(port uint32) *traffic.Listener {
	if b.listeners[port] == nil {
		b.listeners[port] = &traffic.Listener{Address: b.BindAddress, Port: port}
	}
	return b.listeners[port]
}

// finish declares the gateway, and hands its server hosts to the later stages.
func (b *gatewayBuilder) finish() {
	for _, s := range b.servers {
		if listener := b.listeners[s.port]; listener != nil {
			s.servesHTTP = listener.ServesHTTP()
			b.closeIfRefused(listener, s)
		}
		if s.refusal == nil && b.checksOtherThanWider(s) {
			s.notFound = b.addAnswer(b.workload, s.notFoundRoute())
		}
		b.indexServerHost(s)
	}
	for _, port := range slices.Sorted(maps.Keys(b.listeners)) {
		listener := b.listeners[port]
		slices.SortFunc(listener.TLS, func(x, y traffic.TLSServer) int { return cmp.Compare(x.Name, y.Name) })
		b.gateway.Listeners = append(b.gateway.Listeners, *listener)
	}
	b.AddGateway(b.gateway)
}

func (r *reader) indexServerHost(s *serverHost) {
	r.serversByGateway.Add(s.declaredBy, s)
	r.serversByHost.Add(s.hostKey, s)
	if !s.servesHTTP {
		return
	}
	// A host that is kept for one namespace is redirected only once a VirtualService attaches to it.
	alwaysRedirects := s.redirect != nil && s.admitsAll()
	if s.refusal != nil || s.notFound != nil || alwaysRedirects {
		r.attached.Add(s.hostKey, attachment{server: s})
	}
}

// readServerHosts returns a copy of base for each valid host of a server, which is written [NAMESPACE/]HOST.
func readServerHosts(
	problems *readers.Collector, spec *networking.Server, field string, base serverHost,
) (hosts []*serverHost) {
	for i, written := range spec.Hosts {
		s := base
		s.admits = allNamespaces
		s.host = strings.ToLower(written)
		if namespace, host, ok := strings.Cut(s.host, "/"); ok {
			s.admits = namespace
			s.host = host
		}
		if s.admits == ownNamespace {
			s.admits = s.declaredBy.Namespace
		}
		if checkHost(problems, jsonfield.Index(field+".hosts", i), s.host) {
			hosts = append(hosts, &s)
		}
	}
	return hosts
}

// mappedPorts are the pod ports of the gateway that istioctl installs, and the Service ports that lead to them.
var mappedPorts = map[uint32]uint32{8080: 80, 8443: 443}

func warnOfMappedPort(problems *readers.Collector, writtenPort, listenerPort uint32, field string) {
	servicePort, mapped := mappedPorts[writtenPort]
	if !mapped {
		return
	}
	cause := fmt.Sprintf("the gateway that istioctl installs maps port %d to %d, "+
		"so there this server answers on %[1]d, with any servers for that port; "+
		"here it has a listener of its own, on %[3]d", servicePort, writtenPort, listenerPort)
	fix := fmt.Sprintf(`write %d here, unless clients call port %d, as they do with Istio's Helm chart "gateway"`,
		servicePort, writtenPort)
	problems.Warn(portNotMapped, field+".port.number", cause, fix)
}
