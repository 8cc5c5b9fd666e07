package istio

import (
	"fmt"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// outline is as much of a rule as it takes to tell whether Argo wrote it, or one of its destinations.
func outline(source rollout.Ref, rule *networking.HTTPRoute) *rollout.BaseRoute {
	route := &rollout.BaseRoute{Source: source, Name: rule.Name}
	for _, d := range rule.Route {
		id, _ := serviceID(fullHost(d.Destination.GetHost(), source.Namespace))
		route.Backends = append(route.Backends, rollout.Backend{Service: id, Subset: d.Destination.GetSubset()})
	}
	return route
}

// backends fills in where a rule sends its requests and their copies.
func (r *reading) backends(f *faults, route *rollout.BaseRoute, rule *networking.HTTPRoute, at *place) {
	weighted := len(rule.Route) > 1 && slices.ContainsFunc(rule.Route, func(d *networking.HTTPRouteDestination) bool { return d.Weight > 0 })
	written := outline(route.Source, rule)
	isArm := r.Arms(written)
	var hosts, fields []string
	for i, d := range rule.Route {
		field := index(route.Field+".route", i)
		if isArm(written.Backends[i]) {
			continue
		}
		backend := r.backend(f, d.Destination, field+".destination", at)
		backend.Weight = 1
		if weighted {
			backend.Weight = uint32(max(d.Weight, 0))
		}
		edits, host := f.headers(d.Headers, field+".headers")
		if f.failed(field + ".headers") {
			backend.Invalid = true
		} else if len(rule.Route) == 1 {
			// The edits of a sole destination beat the rule's. Those of several come before them.
			route.Policy.Headers = joinHeaders(route.Policy.Headers, edits)
		} else {
			backend.Headers = edits
		}
		route.Backends = append(route.Backends, backend)
		hosts = append(hosts, host)
		fields = append(fields, field)
	}
	f.rewriteHost(route, hosts, fields)

	mirror := func(d *networking.Destination, field string, percent float64) {
		if backend := r.backend(f, d, field, at); !backend.Invalid && percent != 0 && !f.failed(strings.TrimSuffix(field, ".destination")) {
			route.Mirrors = append(route.Mirrors, rollout.MirrorBackend{Backend: backend, Percent: percent})
		}
	}
	if rule.Mirror != nil {
		percent := 100.0
		if old := rule.MirrorPercent; old != nil { //nolint:staticcheck // Deprecated, but Istio still reads it.
			percent = float64(old.Value)
		}
		mirror(rule.Mirror, route.Field+".mirror", percentOr(rule.MirrorPercentage, percent))
	}
	for i, m := range rule.Mirrors {
		mirror(m.Destination, index(route.Field+".mirrors", i)+".destination", percentOr(m.Percentage, 100))
	}
}

// rewriteHost takes the Host that each backend asks for, at its field. A route has room for one, and the rule's own beats them.
func (f *faults) rewriteHost(route *rollout.BaseRoute, hosts, fields []string) {
	if route.Policy.RewriteHost != "" || len(hosts) == 0 {
		return
	}
	if slices.Min(hosts) == slices.Max(hosts) {
		route.Policy.RewriteHost = hosts[0]
		return
	}
	for i, host := range hosts {
		if host != "" {
			f.fail(UnsupportedIstioField, fields[i]+".headers.request", "the destinations of a rule cannot have different Hosts, so this one answers 500",
				"set the same Host on all of them, or give this one a rule of its own")
			route.Backends[i].Invalid = true
		}
	}
}

func percentOr(p *networking.Percent, otherwise float64) float64 {
	if p == nil {
		return otherwise
	}
	return p.Value
}

func hasPort(ports []rollout.ServicePort, number int32) bool {
	return slices.ContainsFunc(ports, func(p rollout.ServicePort) bool { return p.Number == number })
}

func (r *reading) backend(f *faults, d *networking.Destination, field string, at *place) rollout.Backend {
	host := fullHost(d.GetHost(), f.object.Namespace)
	id, _ := serviceID(host)
	b := rollout.Backend{Service: id, Port: int32(d.GetPort().GetNumber()), Subset: d.GetSubset(), HTTP1: true, Invalid: true}
	if service := r.Service(id); b.Port == 0 && service != nil && len(service.Ports) == 1 {
		b.Port = service.Ports[0].Number
	} else if b.Port == 0 {
		b.Port = int32(at.number)
	}
	port, fault := r.Resolve(b)
	switch {
	case fault == rollout.NoSuchService && strings.Contains(host+".", ".svc."):
		names := namesOf(r.Names(rollout.KindService, id.Namespace))
		f.fail(DestinationNotFound, field+".host", fmt.Sprintf("there is no Service %s", id), suggest(id.Name, names, "create it"))
		return b
	case fault == rollout.NoSuchService || fault == rollout.ExternalService:
		f.unsupported(field+".host", fmt.Sprintf("a host outside the cluster, as %q is,", d.GetHost()))
		return b
	case fault == rollout.NoSuchPort:
		f.fail(DestinationNotFound, field+".port", fmt.Sprintf("Service %s has no port %d", id, b.Port), "set port.number to one of its ports")
		return b
	}

	s := r.settingsFor(settingsKey{host, b.Subset, b.Port, at.gateway}, id, at.client)
	b.Labels = s.labels
	b.HTTP2 = s.speaksHTTP2(port)
	b.HTTP1 = !b.HTTP2
	if i := slices.IndexFunc(s.problems, isError); i >= 0 {
		p := s.problems[i]
		f.fail(p.Code, field, fmt.Sprintf("%s cannot be honoured at %s, so this destination answers 500", p.Object, p.Field), p.Fix)
		return b
	}
	// A subset is resolved once its labels are known.
	if _, fault := r.Resolve(b); fault == rollout.NoSuchSubset {
		f.fail(SubsetNotFound, field+".subset", fmt.Sprintf("no DestinationRule for %s that the gateway can see has a subset %q", id, b.Subset), suggest(b.Subset, s.subsets, "add it"))
		return b
	}
	b.Invalid = false
	return b
}
