package inspect

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// survey sets the manifests as they are written beside what a server makes of them.
type survey struct {
	*Input
	scene     *scene
	workloads []istio.Workload
	// said are the server's own Problems, which are not said again.
	said     []rollout.Problem
	saidOf   map[rollout.Ref][]rollout.Problem
	routes   []routeObject
	served   map[rollout.Ref][]rollout.Route
	namedBy  map[rollout.ID][]*rollout.Rollout
	selected map[rollout.ID][]*rollout.Rollout
}

func newSurvey(s *scene, workloads []istio.Workload) *survey {
	v := &survey{
		Input:     s.in,
		scene:     s,
		workloads: workloads,
		said:      s.problems(),
		saidOf:    map[rollout.Ref][]rollout.Problem{},
		routes:    s.in.routeObjects(),
		served:    map[rollout.Ref][]rollout.Route{},
		namedBy:   map[rollout.ID][]*rollout.Rollout{},
		selected:  map[rollout.ID][]*rollout.Rollout{},
	}
	for _, p := range v.said {
		v.saidOf[p.Object] = append(v.saidOf[p.Object], p)
	}
	for _, g := range s.Gateways() {
		for _, table := range s.Plan(g.Name).Tables {
			for _, host := range table.Hosts {
				for _, route := range host.Routes {
					v.served[route.Source] = append(v.served[route.Source], route)
				}
			}
		}
	}
	for _, r := range v.rollouts {
		for _, named := range servicesOf(r) {
			v.namedBy[named.id] = append(v.namedBy[named.id], r)
		}
	}
	return v
}

// hasSaid reports whether the server has a Problem of this code for an object.
func (v *survey) hasSaid(object rollout.Ref, code rollout.Code) bool {
	return slices.ContainsFunc(v.saidOf[object], func(p rollout.Problem) bool { return p.Code == code })
}

// ours reports whether a Rollout asks to be served, or a served route leads to it.
func (v *survey) ours(r *rollout.Rollout) bool { return v.scene.State(r.ID) != nil }

// behind lists the Rollouts that name a Service, or else those whose pods it selects.
func (v *survey) behind(id rollout.ID) []*rollout.Rollout {
	if named := v.namedBy[id]; named != nil {
		return named
	}
	service := v.service(id)
	found, known := v.selected[id]
	if known || service == nil || len(service.Selector) == 0 {
		return found
	}
	for _, r := range v.rollouts {
		if r.Namespace != id.Namespace {
			continue
		}
		if template, _ := v.templateOf(r); len(template.Labels) > 0 && fits(service.Selector, template.Labels) {
			found = append(found, r)
		}
	}
	v.selected[id] = found
	return found
}

// fits leaves out the hash, which Argo writes into selectors and pods.
func fits(selector, labels map[string]string) bool {
	for key, want := range selector {
		if have, ok := labels[key]; key != rollout.HashLabel && (!ok || have != want) {
			return false
		}
	}
	return true
}

// namedService is a Service that a strategy names, and the field that does.
type namedService struct {
	field string
	id    rollout.ID
}

func servicesOf(r *rollout.Rollout) (named []namedService) {
	add := func(field, name string) {
		if name != "" {
			named = append(named, namedService{field, rollout.ID{Namespace: r.Namespace, Name: name}})
		}
	}
	if b := r.Spec.Strategy.BlueGreen; b != nil {
		add(blueGreenField+".activeService", b.ActiveService)
		add(blueGreenField+".previewService", b.PreviewService)
	} else if c := r.Spec.Strategy.Canary; c != nil {
		add(canaryField+".stableService", c.StableService)
		add(canaryField+".canaryService", c.CanaryService)
		add(canaryField+".pingPong.pingService", c.PingPong.PingService)
		add(canaryField+".pingPong.pongService", c.PingPong.PongService)
	}
	return named
}
