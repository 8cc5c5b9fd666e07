package istio

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// Workload is a gateway of ours, and the labels of the Istio gateway pods that it stands for.
type Workload struct {
	rollout.ID
	Labels map[string]string
	// Implied workloads were not asked for, so they exist only while a Gateway selects them.
	Implied bool
}

// DefaultWorkload is the ingress gateway that Istio installs.
const DefaultWorkload = "istio-system/ingressgateway:istio=ingressgateway"

// ParseWorkload reads NAMESPACE/NAME:key=value, where more labels may follow after commas.
func ParseWorkload(text string) (Workload, error) {
	id, labels, _ := strings.Cut(text, ":")
	w := Workload{Labels: map[string]string{}}
	w.Namespace, w.Name, _ = strings.Cut(id, "/")
	if len(validation.IsDNS1123Label(w.Namespace))+len(validation.IsDNS1123Subdomain(w.Name)) > 0 || labels == "" {
		return Workload{}, errors.New("give a namespace, a name and labels, as in " + DefaultWorkload)
	}
	for label := range strings.SplitSeq(labels, ",") {
		key, value, ok := strings.Cut(label, "=")
		if !ok || len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 {
			return Workload{}, fmt.Errorf("%q is not a label such as istio=ingressgateway", label)
		}
		w.Labels[key] = value
	}
	return w, nil
}

type listenerKey struct {
	gateway string
	port    uint32
}

type hostKey struct {
	listenerKey
	host string
}

// server is one host of one server of a Gateway.
type server struct {
	hostKey
	declaredBy rollout.ID
	workload   *Workload
	// number is the port as the Gateway has it, without the offset.
	number uint32
	// admits is the namespace whose VirtualServices may attach, or *.
	admits string
	// index is the server's place among those of its gateway, the oldest Gateway's first.
	index int
	// hasTLS is true for a server that redirects to HTTPS too.
	hasTLS bool
	// listens is false if no server has opened its port.
	listens bool
	// refusal, if any, is given in place of every route, and redirect ahead of them.
	refusal, redirect *rollout.RulesID
}

// readGateways is one job, as each server depends on all that are older.
func (r *reader) readGateways() {
	docs := oldestFirst(r.gateways.Get(struct{}{}))
	for _, workload := range r.Workloads {
		if gateway, ok := r.gateway(workload, docs); ok {
			r.AddGateway(gateway)
		}
	}
}

// gateway gathers the servers of all Gateways that select w.
func (r *reader) gateway(w Workload, docs []*gatewayDoc) (rollout.Gateway, bool) {
	gateway, exists := rollout.Gateway{Name: w.String()}, !w.Implied
	gateway.Needs = []rollout.Ref{{Kind: rollout.KindIstioGateway}, {Kind: rollout.KindVirtualService}, {Kind: rollout.KindDestinationRule}}
	listeners := map[uint32]*rollout.Listener{}
	var servers []*server
	certificates := certificates{}
	for _, doc := range docs {
		// A selector that did not decode is empty, and would select every gateway.
		if !selects(doc.spec.Selector, w.Labels) || len(doc.spec.Selector) == 0 && doc.failed("spec", "spec.servers") {
			continue
		}
		exists = true
		if doc.oversize != nil {
			r.use(*doc.oversize)
		}
		f := &faults{object: doc.Ref}
		f.include(doc.list...)
		for i, spec := range doc.spec.Servers {
			field := index("spec.servers", i)
			port := spec.Port.GetNumber() + r.PortOffset
			if spec.Port.GetNumber() == 0 || max(port, spec.Port.GetNumber()) > math.MaxUint16 {
				f.fail(InvalidIstioField, field+".port.number", fmt.Sprintf("%d is not a port", port), "change it, or --port-offset")
				continue
			}
			at := hostKey{listenerKey: listenerKey{gateway.Name, port}}
			own := f.hosts(spec, field, server{hostKey: at, declaredBy: doc.ID, workload: &w, number: spec.Port.Number, index: len(servers), hasTLS: spec.Tls != nil})
			secrets, secure := r.security(f, spec, field, w.Namespace)
			for _, id := range secrets {
				gateway.Needs = append(gateway.Needs, rollout.Ref{Kind: rollout.KindSecret, ID: id})
			}
			var refused, redirect *rollout.RulesID
			if l := listeners[port]; l != nil && secure != (len(l.TLS) > 0) && !f.failed(field) {
				f.fail(IstioServerConflict, field+".port", "an older server has this port with another protocol", "give HTTP and HTTPS a port each")
				continue
			}
			if f.failed(field) || f.failed("spec", "spec.servers[") {
				refused = r.addAnswer(w, rollout.BaseRoute{Source: doc.Ref, Field: field, Policy: refusal()})
			} else if len(own) > 0 {
				f.checkMappedPort(spec.Port.Number, port, field)
				if listeners[port] == nil {
					listeners[port] = &rollout.Listener{Address: r.BindAddress, Port: port}
				}
				if secure {
					certificates.add(f, listeners[port], own, secrets, field)
				} else if spec.Tls.GetHttpsRedirect() {
					redirect = r.addAnswer(w, httpsRedirect(doc.Ref, field))
				}
			}
			for _, s := range own {
				s.refusal = refused
				s.redirect = redirect
			}
			servers = append(servers, own...)
		}
		r.use(f.list...)
	}
	for _, s := range servers {
		s.listens = listeners[s.port] != nil
		r.addServer(s)
	}
	for _, port := range slices.Sorted(maps.Keys(listeners)) {
		slices.SortFunc(listeners[port].TLS, func(a, b rollout.TLSServer) int { return cmp.Compare(a.Name, b.Name) })
		gateway.Listeners = append(gateway.Listeners, *listeners[port])
	}
	return gateway, exists
}

func (r *reader) addServer(s *server) {
	r.servers.Add(s.declaredBy, s)
	if !s.listens {
		return
	}
	r.serversAt.Add(s.hostKey, s)
	// A host that is kept for one namespace is redirected only once a VirtualService has it.
	if s.refusal != nil || s.redirect != nil && s.admits == "*" {
		r.wishes.Add(s.hostKey, wish{server: s})
	}
}

// mappedPorts are the pod ports of the gateway that istioctl installs, and the Service ports that lead to them.
var mappedPorts = map[uint32]uint32{8080: 80, 8443: 443}

func (f *faults) checkMappedPort(number, listener uint32, field string) {
	if outer, mapped := mappedPorts[number]; mapped {
		f.warn(portNotMapped, field+".port.number",
			fmt.Sprintf("the gateway that istioctl installs maps port %d to %d, so there this server answers on %[1]d, with any servers for that port; here it has a listener of its own, on %[3]d", outer, number, listener),
			fmt.Sprintf("write %d here, unless clients call port %d, as they do with Istio's Helm chart \"gateway\"", outer, number))
	}
}

// hosts returns a copy of base for each host of a server.
func (f *faults) hosts(spec *networking.Server, field string, base server) (out []*server) {
	for i, host := range spec.Hosts {
		s := base
		s.admits, s.host = "*", strings.ToLower(host)
		if namespace, name, ok := strings.Cut(s.host, "/"); ok {
			s.admits, s.host = namespace, name
		}
		if s.admits == "." {
			s.admits = f.object.Namespace
		}
		if f.validHost(s.host, index(field+".hosts", i)) {
			out = append(out, &s)
		}
	}
	return out
}

func (f *faults) validHost(host, field string) bool {
	valid := host == "*" || len(validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*."))) == 0
	if !valid {
		f.fail(InvalidIstioField, field, fmt.Sprintf("%q is not a host name", host), "use a name such as shop.example.com, *.example.com or *")
	}
	return valid
}

// security checks a server's protocol, and finds the certificates of one that ends TLS.
func (r *reader) security(f *faults, spec *networking.Server, field, namespace string) (secrets []rollout.ID, secure bool) {
	tls := spec.Tls
	switch protocol := strings.ToUpper(spec.Port.Protocol); {
	case slices.Contains([]string{"HTTP", "HTTP2", "GRPC", "GRPC-WEB"}, protocol) && tls.GetMode() == networking.ServerTLSSettings_PASSTHROUGH:
		if protocol == "GRPC-WEB" {
			f.unsupported(field+".port.protocol", "the protocol "+protocol)
		}
		return nil, false
	case !slices.Contains([]string{"HTTPS", "HTTP2", "GRPC"}, protocol):
		f.unsupported(field+".port.protocol", fmt.Sprintf("the protocol %q, with these TLS settings,", spec.Port.Protocol))
		return nil, true
	case tls.GetMode() != networking.ServerTLSSettings_SIMPLE:
		f.unsupported(field+".tls.mode", "the mode "+tls.GetMode().String())
		return nil, true
	}
	// Listeners speak TLS 1.2 and 1.3.
	if tls.MinProtocolVersion == networking.ServerTLSSettings_TLSV1_3 {
		f.unsupported(field+".tls.minProtocolVersion", "refusing TLS 1.2")
	}
	if v := tls.MaxProtocolVersion; v != networking.ServerTLSSettings_TLS_AUTO && v != networking.ServerTLSSettings_TLSV1_3 {
		f.ignored(field + ".tls.maxProtocolVersion")
	}
	names, at := tls.CredentialNames, field+".tls.credentialNames"
	if len(names) == 0 {
		names, at = []string{tls.CredentialName}, field+".tls.credentialName"
	}
	for _, name := range names {
		id := rollout.ID{Namespace: namespace, Name: name}
		if exists, err := r.KeyPair(id); !exists {
			f.fail(CredentialNotFound, at, fmt.Sprintf("there is no TLS Secret %q in %s", name, namespace), "create it in the gateway's namespace, with tls.crt and tls.key")
		} else if err != nil {
			f.fail(CredentialNotFound, at, fmt.Sprintf("Secret %s is of no use: %v", id, err), "put a certificate and its key in it")
		}
		secrets = append(secrets, id)
	}
	return secrets, true
}

// certificates holds the Secrets of each host that has some.
type certificates map[hostKey][]rollout.ID

func (c certificates) add(f *faults, l *rollout.Listener, servers []*server, secrets []rollout.ID, field string) {
	for _, s := range servers {
		if older, taken := c[s.hostKey]; !taken {
			c[s.hostKey] = secrets
			l.TLS = append(l.TLS, rollout.TLSServer{Name: s.host, Secrets: secrets})
		} else if !slices.Equal(older, secrets) {
			f.warn(IstioServerConflict, field+".tls", fmt.Sprintf("an older server has %s on this port, and its certificate is used", s.host), "name the same Secret in both")
		}
	}
}
