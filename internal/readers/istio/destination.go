package istio

import (
	"fmt"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// writtenRoute holds a rule's name and its backends as written. From these, IsManaged and Arms tell what
// Argo's own router has added.
func writtenRoute(source input.Ref, rule *networking.HTTPRoute) *traffic.BaseRoute {
	route := &traffic.BaseRoute{Source: source, Name: rule.Name}
	for _, d := range rule.Route {
		route.Backends = append(route.Backends, writtenBackend(d.Destination, source.Namespace))
	}
	return route
}

func writtenBackend(d *networking.Destination, namespace string) traffic.Backend {
	return traffic.Backend{Service: ServiceOfHost(d.GetHost(), namespace), Subset: d.GetSubset()}
}

// weightsOf gives equal shares where there is one destination, or none has a weight.
func weightsOf[T interface{ GetWeight() int32 }](destinations []T) []uint32 {
	var weights []uint32
	for _, d := range destinations {
		weights = append(weights, uint32(max(d.GetWeight(), 0)))
	}
	if len(weights) < 2 || slices.Max(weights) == 0 {
		return slices.Repeat([]uint32{1}, len(weights))
	}
	return weights
}

// resolveBackends fills in route.Backends, and adds to route.Policy the headers that they share.
func (job *virtualServiceJob) resolveBackends(
	problems *readers.Collector, route *traffic.BaseRoute, rule *networking.HTTPRoute, at *virtualHost,
) {
	weights := weightsOf(rule.Route)
	written := writtenRoute(route.Source, rule)
	isForExperiment := job.Arms(written)
	var hosts, fields []string
	for i, d := range rule.Route {
		if isForExperiment(written.Backends[i]) {
			continue
		}
		field := jsonfield.Index(route.Field+".route", i)
		backend := job.resolveBackend(problems, d.Destination, field+".destination", at)
		backend.Weight = weights[i]
		edits, host := readHeaders(problems, d.Headers, field+".headers")
		switch {
		case problems.Failed(field + ".headers"):
			backend.Invalid = true
		case len(rule.Route) == 1:
			// The edits of a sole destination overwrite the rule's.
			route.Policy.Headers = joinHeaders(route.Policy.Headers, edits)
		default:
			// Those of several are applied first, so the rule's overwrite them.
			backend.Headers = edits
		}
		route.Backends = append(route.Backends, backend)
		hosts = append(hosts, host)
		fields = append(fields, field)
	}
	rewriteHost(problems, route, hosts, fields)
}

// rewriteHost takes the Host that each backend asks for, and each backend's field. A route can rewrite to
// only one Host, so they must agree, unless the rule sets its own.
func rewriteHost(problems *readers.Collector, route *traffic.BaseRoute, hosts, fields []string) {
	if route.Policy.RewriteHost != "" || len(hosts) == 0 {
		return
	}
	differs := func(host string) bool { return host != hosts[0] }
	if !slices.ContainsFunc(hosts, differs) {
		route.Policy.RewriteHost = hosts[0]
		return
	}
	const cause = "the destinations of a rule cannot have different Hosts, so this one answers 500"
	const fix = "set the same Host on all of them, or give this one a rule of its own"
	for i, host := range hosts {
		if host != "" {
			problems.Fail(UnsupportedIstioField, fields[i]+".headers.request", cause, fix)
			route.Backends[i].Invalid = true
		}
	}
}

// resolveMirrors fills in route.Mirrors. A mirror with an error is left out, and the rule is still served.
func (job *virtualServiceJob) resolveMirrors(
	problems *readers.Collector, route *traffic.BaseRoute, rule *networking.HTTPRoute, at *virtualHost,
) {
	add := func(d *networking.Destination, mirrorField, destinationField string, percent float64) {
		backend := job.resolveBackend(problems, d, destinationField, at)
		if !backend.Invalid && percent != 0 && !problems.Failed(mirrorField) {
			route.Mirrors = append(route.Mirrors, traffic.MirrorBackend{Backend: backend, Percent: percent})
		}
	}
	if rule.Mirror != nil {
		percent := 100.0
		if old := rule.MirrorPercent; old != nil { //nolint:staticcheck // Deprecated, but Istio still reads it.
			percent = float64(old.Value)
		}
		field := route.Field + ".mirror"
		add(rule.Mirror, field, field, percentOr(rule.MirrorPercentage, percent))
	}
	for i, m := range rule.Mirrors {
		field := jsonfield.Index(route.Field+".mirrors", i)
		add(m.Destination, field, field+".destination", percentOr(m.Percentage, 100))
	}
}

func percentOr(p *networking.Percent, otherwise float64) float64 {
	if p == nil {
		return otherwise
	}
	return p.Value
}

// resolveBackend looks up a destination's Service, port and subset. After any error the backend is Invalid.
func (job *virtualServiceJob) resolveBackend(
	problems *readers.Collector, d *networking.Destination, field string, at *virtualHost,
) traffic.Backend {
	host := fullHost(d.GetHost(), job.vs.Namespace)
	id, _ := serviceID(host)
	backend := traffic.Backend{
		Service: id,
		Port:    destinationPort(d, job.Service(id), at),
		Subset:  d.GetSubset(),
		HTTP1:   true,
		Invalid: true,
	}
	port, fault := job.Resolve(backend)
	if fault == catalog.ExternalService || fault == catalog.NoSuchService && !strings.Contains(host+".", ".svc.") {
		failUnsupported(problems, field+".host", fmt.Sprintf("a host outside the cluster, as %q is,", d.GetHost()))
		return backend
	}
	settings := job.settingsOf(d, backend, at)
	// Even an Invalid backend says if it asks for TLS, so that the other revision's does not fall to plain text.
	backend.Policy = settings.policy
	switch fault {
	case catalog.NoSuchService:
		fix := spelling.DidYouMean(id.Name, job.namesIn(input.KindService, id.Namespace), "create it")
		problems.Fail(DestinationNotFound, field+".host", fmt.Sprintf("there is no Service %s", id), fix)
		return backend
	case catalog.NoSuchPort:
		cause := fmt.Sprintf("Service %s has no port %d", id, backend.Port)
		problems.Fail(DestinationNotFound, field+".port", cause, "set port.number to one of its ports")
		return backend
	}
	backend.Labels = settings.labels
	backend.HTTP2 = settings.speaksHTTP2(port)
	backend.HTTP1 = !backend.HTTP2
	if i := slices.IndexFunc(settings.problems, report.IsError); i >= 0 {
		p := settings.problems[i]
		effect := "answers 500"
		if !at.onMesh() && at.firstServer.kind.forwards() {
			effect = "closes its connections"
		}
		const format = "%s cannot be honoured at %s, so this destination %s: %s"
		problems.Fail(p.Code, field, fmt.Sprintf(format, p.Object, p.Field, effect, p.Cause), p.Fix)
		return backend
	}
	// The subset can be resolved only now that its labels are known.
	if _, fault := job.Resolve(backend); fault == catalog.NoSuchSubset {
		cause := fmt.Sprintf("no DestinationRule for %s that the gateway can see has a subset %q", id, backend.Subset)
		fix := spelling.DidYouMean(backend.Subset, settings.subsets, "add it")
		problems.Fail(SubsetNotFound, field+".subset", cause, fix)
		return backend
	}
	backend.Invalid = false
	return backend
}

// settingsOf takes a destination, and the backend that has its Service and port.
func (job *virtualServiceJob) settingsOf(
	d *networking.Destination, backend traffic.Backend, at *virtualHost,
) destinationSettings {
	host := fullHost(d.GetHost(), job.vs.Namespace)
	key := destinationKey{host: host, subset: backend.Subset, port: backend.Port, gateway: at.gateway}
	return job.settingsFor(key, backend.Service, at.client)
}

// destinationPort is the port that is given, or else the Service's only one, or else the request's.
func destinationPort(d *networking.Destination, service *input.Service, at *virtualHost) int32 {
	if given := d.GetPort().GetNumber(); given != 0 {
		return int32(given)
	}
	if service != nil && len(service.Ports) == 1 {
		return service.Ports[0].Number
	}
	return int32(at.writtenPort)
}
