package istio

import (
	"fmt"
	"maps"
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
	for i, d := range rule.Route {
		field := index(route.Field+".route", i)
		if r.IsArm(written, written.Backends[i]) {
			continue
		}
		backend := r.backend(f, d.Destination, field+".destination", at)
		backend.Weight = 1
		if weighted {
			backend.Weight = uint32(max(d.Weight, 0))
		}
		var host string
		if backend.Headers, host = f.headers(d.Headers, field+".headers"); host != "" {
			f.unsupported(field+".headers.request", "a Host for one destination")
		}
		backend.Invalid = backend.Invalid || f.failed(field+".headers")
		route.Backends = append(route.Backends, backend)
	}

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
	b := rollout.Backend{Service: id, Port: int32(d.GetPort().GetNumber()), Subset: d.GetSubset(), Invalid: true}
	if service := r.Services[id]; b.Port == 0 && service != nil && len(service.Ports) == 1 {
		b.Port = service.Ports[0].Number
	} else if b.Port == 0 {
		b.Port = int32(at.number)
	}
	switch _, fault := r.Resolve(b); {
	case fault == rollout.NoSuchService && strings.Contains(host+".", ".svc."):
		var names []string
		for other := range r.Services {
			if other.Namespace == id.Namespace {
				names = append(names, other.Name)
			}
		}
		f.fail(DestinationNotFound, field+".host", fmt.Sprintf("there is no Service %s", id), suggest(id.Name, names, "create it"))
		return b
	case fault == rollout.NoSuchService || fault == rollout.ExternalService:
		f.unsupported(field+".host", fmt.Sprintf("a host outside the cluster, as %q is,", d.GetHost()))
		return b
	case fault == rollout.NoSuchPort:
		f.fail(DestinationNotFound, field+".port", fmt.Sprintf("Service %s has no port %d", id, b.Port), "set port.number to one of its ports")
		return b
	}

	var names []string
	for _, rule := range r.destinationRules(id, at.client) {
		own := r.use(&rule.faults)
		own.checkTLS(rule.spec.TrafficPolicy, "spec.trafficPolicy")
		p, bad := own.firstError("spec", "spec.subsets[")
		for i, subset := range rule.spec.Subsets {
			names = append(names, subset.Name)
			if subset.Name == b.Subset && b.Subset != "" && b.Labels == nil && !bad {
				b.Labels = map[string]string{}
				maps.Copy(b.Labels, subset.Labels)
				own.checkTLS(subset.TrafficPolicy, index("spec.subsets", i)+".trafficPolicy")
				p, bad = own.firstError(index("spec.subsets", i))
			}
		}
		if bad {
			f.fail(p.Code, field, fmt.Sprintf("%s cannot be honoured at %s, so this destination answers 500", p.Object, p.Field), p.Fix)
			return b
		}
	}
	// A subset is resolved once its labels are known.
	if _, fault := r.Resolve(b); fault == rollout.NoSuchSubset {
		f.fail(SubsetNotFound, field+".subset", fmt.Sprintf("no DestinationRule for %s that the gateway can see has a subset %q", id, b.Subset), suggest(b.Subset, names, "add it"))
		return b
	}
	b.Invalid = false
	return b
}

// checkTLS refuses a policy that asks for TLS to the pods, which would otherwise get plain text.
func (f *faults) checkTLS(policy *networking.TrafficPolicy, field string) {
	check := func(tls *networking.ClientTLSSettings, field string) {
		if tls.GetMode() != networking.ClientTLSSettings_DISABLE {
			f.unsupported(field+".tls.mode", "TLS to the pods")
		}
	}
	check(policy.GetTls(), field)
	for i, port := range policy.GetPortLevelSettings() {
		check(port.Tls, index(field+".portLevelSettings", i))
	}
}

// ruleHost is the host of a DestinationRule, with a Service's name in its usual form.
func ruleHost(rule *destinationDoc) string {
	host := fullHost(rule.spec.Host, rule.Namespace)
	if id, ok := serviceID(host); ok && id.Name != "*" {
		return id.Name + "." + id.Namespace + clusterSuffix
	}
	return host
}

// destinationRules looks where Istio does: in the client's namespace, then the Service's, then the root.
// It returns the rules for the most specific host in the first that has any; Istio merges those.
func (r *reading) destinationRules(service rollout.ID, client *Workload) (found []*destinationDoc) {
	if len(r.rulesByHost) == 0 {
		return nil
	}
	full := service.Name + "." + service.Namespace + clusterSuffix
	hosts := []string{full}
	for i, c := range full {
		if c == '.' {
			hosts = append(hosts, "*"+full[i:])
		}
	}
	hosts = append(hosts, "*")
	for _, namespace := range []string{client.Namespace, service.Namespace, rootNamespace} {
		for _, host := range hosts {
			for _, rule := range r.rulesByHost[host] {
				selector := rule.spec.WorkloadSelector
				switch {
				case rule.Namespace != namespace || !exported(rule.spec.ExportTo, namespace, client.Namespace):
				case selector == nil:
					found = append(found, rule)
				case namespace == client.Namespace && selects(selector.MatchLabels, client.Labels):
					return []*destinationDoc{rule}
				}
			}
			if len(found) > 0 {
				return found
			}
		}
	}
	return nil
}
