package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"
)

// claimConfig is the stage that claims the hosts that a Rollout's config names, or else its internal names.
func (b *binder) claimConfig(id ID) {
	s := b.objects.subject(id)
	if s == nil || s.config.root == "" {
		return
	}
	c, mesh := &s.config, b.options.MeshGateway
	_, hasHosts := c.fields["hosts"]
	if c.misplaced || !hasHosts && (mesh == "" || b.routed.Has(id)) {
		return
	}
	name := cmp.Or(c.gateway, "default")
	if !hasHosts {
		name = cmp.Or(c.gateway, mesh)
	}
	gateway := b.builtIn(name)
	if gateway == nil {
		var names []string
		for _, g := range b.options.Gateways {
			names = append(names, g.Name)
		}
		b.report(Problem{Code: CodeUnknownGateway, Severity: Error, Object: s.ref, Field: c.field("gateway"),
			Cause: fmt.Sprintf("there is no built-in gateway %q", name),
			Fix:   didYouMean(name, names, "set gateway to one of those given with --gateway: "+strings.Join(names, ", "))})
		return
	}
	if len(c.hosts) > 0 {
		b.claimOwn(gateway, c.hosts, "", b.ownRule(s, "hosts", bothSides, b.ownReach(s, c.port)))
	}
	if hasHosts || name != mesh {
		return
	}
	sides := maps.Clone(s.services)
	if sides[s.ref.Name] != canarySide {
		sides[s.ref.Name] = bothSides
	}
	for service, side := range sides {
		if s.sideOf(Backend{Service: ID{s.ref.Namespace, service}}, b.serviceOf(s, service)) == pinnedSide {
			side = pinnedSide
		}
		var hosts []string
		for _, suffix := range meshSuffixes {
			hosts = append(hosts, service+"."+s.ref.Namespace+suffix)
		}
		for hostPort, to := range b.meshPorts(s, service) {
			b.claimOwn(gateway, hosts, hostPort, b.ownRule(s, service+":"+hostPort, side, to))
		}
	}
}

// ownRule adds the one rule by which a Rollout's config leads to its pods.
func (b *binder) ownRule(s *subject, variant string, side side, to reach) RulesID {
	lane := unique.Make(laneSpec{side: side, stable: to, canary: to})
	r := &rule{
		name: ruleName(s.ref, ""), source: s.ref, field: s.config.field("hosts"),
		parts: []part{{rollout: s.ref.ID, lane: lane, weight: 1}}, ties: []tie{{s.ref.ID, true}},
	}
	h := head{created: s.created, rank: rankWholeHost, path: s.config.pathPrefix}
	if h.path != "/" {
		r.match.Path = Text{Op: Segment, Value: h.path}
		h.rank = len(h.path)
	}
	id := RulesID{s.ref, variant}
	b.addRules(id, ruleSet{r}, h)
	return id
}

func (b *binder) claimOwn(gateway *Gateway, hosts []string, hostPort string, rules RulesID) {
	for _, l := range gateway.Listeners {
		for _, host := range hosts {
			b.claims.Add(site{gateway.Name, l.Port, host}, claim{rules: rules, hostPort: hostPort})
		}
	}
}

// ownReach leads to a container port of every pod. Its protocol and family are those of the Rollout's Services, if they give any.
func (b *binder) ownReach(s *subject, target string) reach {
	filter := podFilter{port: port{target: target}}
	for _, name := range append(slices.Sorted(maps.Keys(s.services)), s.ref.Name) {
		service := b.serviceOf(s, name)
		if service == nil {
			continue
		}
		filter.family = cmp.Or(filter.family, service.Family)
		for _, sp := range service.Ports {
			if s.samePort(target, sp) {
				filter.port.protocol = cmp.Or(filter.port.protocol, sp.protocol())
			}
		}
	}
	return reach{pods: filter}
}

// samePort reports whether a Service's port leads to a container port, by its name or by its number.
func (s *subject) samePort(target string, sp ServicePort) bool {
	declared, ok := findPort(s.ports, target)
	return sp.Target == target || ok && (sp.Target == declared.Name || sp.Target == declared.number())
}

func (b *binder) serviceOf(s *subject, name string) *Service {
	if id := (ID{s.ref.Namespace, name}); slices.Contains(b.objects.selectedBy(id), s) {
		return b.objects.Service(id)
	}
	return nil
}

// meshPorts maps the port in a Host to a pod's port; "" stands for any other. The numbers are the
// Service's where there is one of that name, else the containers'.
func (b *binder) meshPorts(s *subject, name string) map[string]reach {
	ports := map[string]reach{}
	fallback := b.ownReach(s, s.config.port)
	if service := b.serviceOf(s, name); service != nil && len(service.Ports) > 0 {
		for i, sp := range service.Ports {
			to := s.reachOf(Backend{Service: service.ID}, service, sp)
			ports[strconv.Itoa(int(sp.Number))] = to
			if s.config.port != "" && s.samePort(s.config.port, sp) || s.config.port == "" && (i == 0 || sp.Number == 80) {
				fallback = to
			}
			fallback.pods.labels = to.pods.labels
		}
	} else {
		for _, declared := range s.ports {
			ports[declared.number()] = b.ownReach(s, declared.number())
		}
	}
	if len(ports) == 1 {
		clear(ports)
	}
	ports[""] = fallback
	return ports
}
