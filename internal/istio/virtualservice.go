package istio

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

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
}

func (r *reading) virtualService(vs *virtualServiceDoc) {
	f := vs.fork()
	places, ours := r.places(vs, f)
	if !ours {
		return
	}
	r.faults[vs.Ref] = f
	for _, at := range places {
		into, shadow := &r.routes, ""
		for i, rule := range vs.spec.Http {
			field := index("spec.http", i)
			if r.IsManaged(outline(vs.Ref, rule)) {
				continue
			}
			if shadow != "" {
				f.warn(UnreachableIstioRule, field, shadow+" takes every request", "move this rule above it")
				continue
			}
			base := rollout.BaseRoute{Gateway: at.gateway, Port: at.port, Host: at.host, Source: vs.Ref, Field: field, Name: rule.Name}
			matches := rule.Match
			if len(matches) == 0 {
				matches = []*networking.HTTPMatchRequest{{}}
			}
			for j, match := range matches {
				if !applies(match, at, vs.Namespace) {
					continue
				}
				route, matchField := base, index(field+".match", j)
				route.Match = f.match(match, matchField)
				f.policy(&route, rule, at.number)
				r.backends(f, &route, rule, at)
				// A bad destination fails only its own share, and tcp and tls routes carry other traffic.
				// A fault anywhere else may change what this rule means.
				refused := vs.failed("spec", "spec.http[", "spec.tcp", "spec.tls") || vs.failed(field+".route") || f.failed(matchField) ||
					f.failed(field, field+".match[", field+".route", field+".mirror", field+".mirrors")
				if refused {
					route.Policy, route.Mirrors = refusal(), nil
				}
				if catchAll(route.Match) {
					into = &r.last
					if !refused && match.Port == 0 && len(match.Gateways) == 0 {
						shadow = field
					}
				}
				*into = append(*into, route)
			}
		}
	}
}

// applies tests the conditions of a match that are known before any request.
func applies(m *networking.HTTPMatchRequest, at *place, namespace string) bool {
	leads := func(name string) bool {
		if name == mesh {
			return len(at.via) == 0
		}
		return slices.Contains(at.via, gatewayID(name, namespace))
	}
	return (m.Port == 0 || m.Port == at.number) && (len(m.Gateways) == 0 || slices.ContainsFunc(m.Gateways, leads))
}

// places finds where vs is served. It also reports whether vs is ours to report on.
func (r *reading) places(vs *virtualServiceDoc, f *faults) (places []*place, ours bool) {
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
	for i, name := range vs.spec.Gateways {
		id, field := gatewayID(name, vs.Namespace), index("spec.gateways", i)
		if gateways := r.Documents[rollout.KindIstioGateway]; name != mesh && gateways[id] == nil {
			var names []string
			for other := range gateways {
				names = append(names, other.String())
			}
			f.warn(VirtualServiceNotServed, field, fmt.Sprintf("there is no Istio Gateway %s", id), suggest(id.String(), names, "create it"))
			r.faults[vs.Ref] = &faults{vs.Ref, advisory(f.list)}
		}
		if name == mesh || len(r.servers[id]) == 0 {
			continue
		}
		ours = true
		if !r.attach(&places, vs, hosts, id) {
			f.warn(VirtualServiceNotServed, field, fmt.Sprintf("no working server of Gateway %s takes these hosts from this namespace", id),
				"check the hosts of both, and that exportTo has the gateway's namespace")
		}
	}
	return places, ours
}

// attach adds the places that a Gateway's servers offer, and reports whether there were any.
func (r *reading) attach(places *[]*place, vs *virtualServiceDoc, hosts []string, gateway rollout.ID) (attached bool) {
	for _, s := range r.servers[gateway] {
		if s.admits != "*" && s.admits != vs.Namespace || !exported(vs.spec.ExportTo, vs.Namespace, s.workload.Namespace) {
			continue
		}
		for _, host := range hosts {
			key := s.hostKey
			if covers(s.host, host) {
				key.host = host
			} else if !covers(host, s.host) {
				continue
			}
			if !r.guard(key) || s.answer != nil {
				attached = attached || s.answer != nil && s.answer.Policy.Redirect != nil
				continue
			}
			attached = true
			if i := slices.IndexFunc(*places, func(p *place) bool { return p.hostKey == key }); i >= 0 {
				(*places)[i].via = append((*places)[i].via, gateway)
			} else {
				*places = append(*places, &place{key, []rollout.ID{gateway}, s.number, s.workload})
			}
		}
	}
	return attached
}

// meshPlaces gives a Service's host its three cluster names. Where the Service has several ports, the
// port in the Host header picks one; without it, that is 80 or else the first.
func (r *reading) meshPlaces(hosts []string, namespace string) (places []*place) {
	client := &Workload{ID: rollout.ID{Namespace: namespace}}
	add := func(host string, number int32) {
		for _, l := range r.Mesh.Listeners {
			key := hostKey{listenerKey{r.Mesh.Name, l.Port}, host}
			if !slices.ContainsFunc(places, func(p *place) bool { return p.hostKey == key }) {
				places = append(places, &place{hostKey: key, number: uint32(number), client: client})
			}
		}
	}
	for _, host := range hosts {
		names, usual := []string{host}, int32(80)
		var ports []rollout.ServicePort
		if id, ok := serviceID(host); ok && strings.HasSuffix(host, clusterSuffix) && id.Name != "*" {
			names = []string{id.Name + "." + id.Namespace, id.Name + "." + id.Namespace + ".svc", host}
			if service := r.Services[id]; service != nil {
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
