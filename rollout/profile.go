package rollout

import (
	"cmp"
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
	// roleLabels are the names of those that Argo sets by a revision's role.
	roleLabels     []string
	podAnnotations map[string]string
	arms           []arm
}

// arm is a template of an experiment step, and the name that the step gives its Service, if any.
type arm struct{ template, service string }

// side says which of a Rollout's revisions a backend stands for.
type side uint8

const (
	bothSides side = iota // the split, and the managed routes
	stableSide
	canarySide
	// Ping and pong swap sides at each promotion.
	pingSide
	pongSide
	// pinnedSide is the pods with the hash that a Service pins, though the Rollout does not name it.
	pinnedSide
)

func profileOf(r *Rollout, template Template) profile {
	p := profile{
		ref: r.Ref, created: r.Created, labels: template.Labels, selector: r.selector(template).MatchLabels,
		ports: portsOf(template.Containers), routing: r.Routing(), services: map[string]side{}, podAnnotations: template.Annotations,
	}
	stable, canary := r.roleLabels()
	p.roleLabels = sortedSet(slices.AppendSeq(slices.Collect(maps.Keys(stable)), maps.Keys(canary)))
	for _, step := range r.Steps() {
		if step.Experiment == nil {
			continue
		}
		for _, t := range step.Experiment.Templates {
			p.arms = append(p.arms, arm{t.Name, t.Service.Name})
		}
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
	*profile
	Wiring
	// listedKinds are those of which only the objects in Routes follow the steps.
	listedKinds []Kind
	config      config
	problems    []Problem
}

func newSubject(r *Rollout, p *profile) *subject {
	rep := report{object: r.Ref}
	s := &subject{profile: p, config: readConfig(r, &rep)}
	s.wire()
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

// oldestFirst is the order in which Rollouts win what several ask for.
func oldestFirst(x, y *subject) int {
	return cmp.Or(x.created.Compare(y.created), x.ref.Compare(y.ref.ID))
}
