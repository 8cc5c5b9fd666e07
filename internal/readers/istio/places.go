package istio

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// mesh is the gateway name that stands for sidecars.
const mesh = "mesh"

// place is a host, on a port of a gateway, where a VirtualService is served.
type place struct {
	hostKey
	// via holds the Gateways that lead there; it is empty for the mesh.
	via []rollout.ID
	// number is the port that the client asked for, as Istio's objects have it.
	number uint32
	// client decides which DestinationRules apply.
	client *Workload
	// first is the earliest of the servers that lead there; it is nil for the mesh.
	first *server
}

func (at *place) onMesh() bool { return at.first == nil }

// scheme is that of the requests, as Istio infers it.
func (at *place) scheme() string {
	if !at.onMesh() && at.first.hasTLS {
		return "https"
	}
	return "http"
}

// way is equal for the places at which rules read alike.
func (at *place) way() string {
	return fmt.Sprint(at.gateway, " ", at.scheme(), " ", at.number, " ", at.via)
}

// places finds where the VirtualService is served. It also reports whether that is ours to report on.
func (r *reading) places() (places []*place, ours, missesGateway bool) {
	vs, f := r.vs, &r.used
	var hosts []string
	for i, host := range vs.spec.Hosts {
		if host = fullHost(host, vs.Namespace); f.validHost(host, index("spec.hosts", i)) {
			hosts = append(hosts, host)
		}
	}
	// Gateways that did not decode may not have meant the mesh.
	if r.Mesh.Name != "" && (len(vs.spec.Gateways) == 0 && !vs.failed("spec.gateways") || slices.Contains(vs.spec.Gateways, mesh)) {
		ours = true
		if exported(vs.spec.ExportTo, vs.Namespace, "*") {
			places = r.meshPlaces(hosts, vs.Namespace)
		} else {
			f.warn(VirtualServiceNotServed, "spec.exportTo", "the mesh gateway serves every namespace, and this is not exported to all", `add "*"`)
		}
	}
	found, attached := map[hostKey]*place{}, map[rollout.ID]bool{}
	for i, name := range vs.spec.Gateways {
		if name == mesh {
			continue
		}
		id, field := GatewayID(name, vs.Namespace), index("spec.gateways", i)
		if r.Document(rollout.Ref{Kind: rollout.KindIstioGateway, ID: id}) == nil {
			missesGateway = true
			f.warn(VirtualServiceNotServed, field, fmt.Sprintf("there is no Istio Gateway %s", id), r.suggestGateway(id))
		}
		if !r.servers.Has(id) {
			continue
		}
		ours = true
		if _, tried := attached[id]; !tried {
			attached[id] = r.attach(found, hosts, id)
		}
		if !attached[id] {
			f.warn(VirtualServiceNotServed, field, fmt.Sprintf("no working server of Gateway %s takes these hosts from this namespace", id),
				"check the hosts of both, and that exportTo has the gateway's namespace")
		}
	}
	return slices.AppendSeq(places, maps.Values(found)), ours, missesGateway
}

func (r *reader) suggestGateway(missing rollout.ID) string {
	var names []string
	for _, id := range r.Names(rollout.KindIstioGateway, "") {
		names = append(names, id.String())
	}
	return suggest(missing.String(), names, "create it")
}

// attach adds the places that a Gateway's servers offer, and reports whether there were any.
func (r *reading) attach(places map[hostKey]*place, hosts []string, gateway rollout.ID) (attached bool) {
	vs := r.vs
	for _, s := range r.servers.Get(gateway) {
		if !s.listens || s.admits != "*" && s.admits != vs.Namespace || !exported(vs.spec.ExportTo, vs.Namespace, s.workload.Namespace) {
			continue
		}
		for _, host := range hosts {
			key := s.hostKey
			if covers(s.host, host) {
				key.host = host
			} else if !covers(host, s.host) {
				continue
			}
			r.offers++
			if r.offers > maxPlaces {
				return true
			}
			if s.refusal != nil || s.redirect != nil {
				r.answers = append(r.answers, answer{s, key})
			}
			if s.refusal != nil {
				continue
			}
			attached = true
			if places[key] == nil {
				places[key] = &place{hostKey: key, number: s.number, client: s.workload, first: s}
			}
			at := places[key]
			if !slices.Contains(at.via, gateway) {
				at.via = append(at.via, gateway)
			}
			if s.index < at.first.index {
				at.first = s
			}
		}
	}
	return attached
}

// meshPlaces gives a Service's host its three cluster names. Where the Service has several ports, the
// port in the Host header picks one; without it, that is 80 or else the first.
func (r *reading) meshPlaces(hosts []string, namespace string) (places []*place) {
	client := &Workload{ID: rollout.ID{Namespace: namespace}}
	seen := map[hostKey]bool{}
	add := func(host string, number int32) {
		for _, l := range r.Mesh.Listeners {
			key := hostKey{listenerKey{r.Mesh.Name, l.Port}, host}
			if !seen[key] && r.offers <= maxPlaces {
				seen[key] = true
				r.offers++
				places = append(places, &place{hostKey: key, number: uint32(number), client: client})
			}
		}
	}
	for _, host := range hosts {
		names, usual := []string{host}, int32(80)
		var ports []rollout.ServicePort
		if id, ok := serviceID(host); ok && strings.HasSuffix(host, clusterSuffix) && id.Name != "*" {
			names = []string{id.Name + "." + id.Namespace, id.Name + "." + id.Namespace + ".svc", host}
			if service := r.Service(id); service != nil {
				ports = service.Ports
			}
		}
		if len(ports) > 0 && !hasPort(ports, usual) {
			usual = ports[0].Number
		}
		for _, name := range names {
			for _, port := range ports {
				if len(ports) > 1 {
					add(name+":"+strconv.Itoa(int(port.Number)), port.Number)
				}
			}
			add(name, usual)
		}
	}
	return places
}
