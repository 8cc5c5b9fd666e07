package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// profile is all that bind knows of a Rollout. It does not change with a step, a status or an image.
type profile struct {
	ref      Ref
	created  time.Time
	labels   map[string]string
	selector map[string]string
	ports    []ContainerPort
	// services are those that the strategy names.
	services map[string]side
	routing  TrafficRouting
	// annotation is nil where there is none.
	annotation *string
	blueGreen  bool
}

// side says which of a Rollout's revisions a backend stands for.
type side uint8

const (
	bothSides side = iota // the split, and the managed routes
	stableSide
	canarySide
	// Ping and pong swap sides at each promotion.
	pingSide
	pongSide
)

func profileOf(r *Rollout, template Template) profile {
	p := profile{
		ref: r.Ref, created: r.Created, labels: template.Labels, selector: r.selector(template).MatchLabels,
		ports: portsOf(template.Containers), routing: r.Routing(), services: map[string]side{},
	}
	if text, ok := r.Annotations[ConfigAnnotation]; ok {
		p.annotation = &text
	}
	if b := r.Spec.Strategy.BlueGreen; b != nil {
		p.blueGreen, p.services[b.PreviewService] = true, canarySide
		p.services[b.ActiveService] = stableSide
	} else if c := r.Spec.Strategy.Canary; c != nil {
		p.services[c.PingPong.PingService], p.services[c.PingPong.PongService] = pingSide, pongSide
		p.services[c.CanaryService] = canarySide
		p.services[c.StableService] = stableSide
	}
	delete(p.services, "")
	return p
}

// subject is a profile with its config read.
type subject struct {
	profile
	config   config
	problems []Problem
}

func newSubject(r *Rollout, p profile) *subject {
	rep := report{object: r.Ref}
	s := &subject{profile: p, config: readConfig(r, &rep)}
	_, ours := p.routing.Plugins[PluginName]
	_, alias := p.routing.Plugins[GatewayAPIPlugin]
	if names := slices.Sorted(maps.Keys(p.routing.Plugins)); len(names) > 1 && (ours || alias) {
		rep.warn(CodeSeveralPlugins, routingField+".plugins",
			fmt.Sprintf("Argo asks %s in random order and keeps the last answer, so a step may end before the proxies have it", strings.Join(names, " and ")),
			"name only one plugin")
	}
	if c := s.config; isNumber(c.port) && len(p.ports) > 0 {
		if _, ok := findPort(p.ports, c.port); !ok {
			rep.warn(CodeUndeclaredPort, c.field("port"), "no container declares port "+c.port, "declare it, or use "+p.ports[0].number())
		}
	}
	s.problems = rep.problems
	return s
}

// follows reports whether a rule may follow the steps.
func (s *subject) follows(route *BaseRoute) bool {
	names := s.config.routes
	if istio := s.routing.Istio; len(names) == 0 && istio != nil && route.Source.Kind == KindVirtualService {
		listed := istio.VirtualServices
		if istio.VirtualService != nil {
			listed = append(slices.Clip(listed), *istio.VirtualService)
		}
		for _, vs := range listed {
			name, rest, qualified := strings.Cut(vs.Name, ".")
			namespace, _, _ := strings.Cut(rest, ".")
			if qualified && route.Source.ID == (ID{namespace, name}) || route.Source.ID == (ID{s.ref.Namespace, vs.Name}) {
				names = vs.Routes
			}
		}
	}
	return len(names) == 0 || slices.Contains(names, route.Name)
}

// manages reports whether Argo or its Gateway API plugin wrote a rule for one of this Rollout's steps.
func (s *subject) manages(route *BaseRoute) bool {
	toCanary := len(route.Backends) == 1 && s.services[route.Backends[0].Service.Name] == canarySide
	return route.Name != "" && slices.ContainsFunc(s.routing.ManagedRoutes, func(m Named) bool {
		// The plugin writes one rule for each base rule, and numbers all but the first.
		n, numbered := strings.CutPrefix(route.Name, m.Name+"-")
		return route.Name == m.Name || numbered && isNumber(n) && toCanary
	})
}
