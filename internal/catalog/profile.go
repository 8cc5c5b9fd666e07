package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Side says which of a Rollout's revisions a backend stands for.
type Side uint8

const (
	// BothSides follows the steps: it gets the split, and the managed routes.
	BothSides Side = iota
	// StableSide is the stable or the active revision.
	StableSide
	// CanarySide is the canary or the preview.
	CanarySide
	// PingSide is stable and canary in turn: it swaps with PongSide at each promotion.
	PingSide
	// PongSide is whichever of the two PingSide is not.
	PongSide
	// PinnedSide is the pods with the hash that a Service selects, though the Rollout does not name that Service.
	PinnedSide
)

// NamedService is a Service that a Rollout's strategy names, and the field that does.
type NamedService struct {
	ID    input.ID
	Field string
	Side  Side
}

// NamedServices lists the stable or the active one first.
func NamedServices(r *input.Rollout) (named []NamedService) {
	add := func(name, field string, side Side) {
		if name != "" {
			named = append(named, NamedService{input.ID{Namespace: r.Namespace, Name: name}, field, side})
		}
	}
	if b := r.Spec.Strategy.BlueGreen; b != nil {
		add(b.ActiveService, "spec.strategy.blueGreen.activeService", StableSide)
		add(b.PreviewService, "spec.strategy.blueGreen.previewService", CanarySide)
	} else if c := r.Spec.Strategy.Canary; c != nil {
		add(c.StableService, "spec.strategy.canary.stableService", StableSide)
		add(c.CanaryService, "spec.strategy.canary.canaryService", CanarySide)
		add(c.PingPong.PingService, "spec.strategy.canary.pingPong.pingService", PingSide)
		add(c.PingPong.PongService, "spec.strategy.canary.pingPong.pongService", PongSide)
	}
	return named
}

// ProfileSource holds the fields of a Rollout that its Profile is made from. None changes with a step or an image.
// It is cheap to make and to compare, so the Planner does that at each change of a Rollout.
type ProfileSource struct {
	Ref     input.Ref
	Created time.Time
	// MatchLabels are the selector's, so every pod of every revision has them.
	MatchLabels map[string]string
	// PodLabels, PodAnnotations and Ports are the pod template's.
	PodLabels      map[string]string
	PodAnnotations map[string]string
	Ports          []input.ContainerPort
	// RoleLabels are the names of the labels that Argo sets by a revision's role.
	RoleLabels []string

	BlueGreen bool
	// Services are those that the strategy names.
	Services map[string]Side
	Routing  input.TrafficRouting
	Arms     []Arm
	// Annotation is the text of our config, or nil.
	Annotation *string
	// PolicyFields are the annotations and labels that seem to choose policies, as a Rollout's cannot.
	PolicyFields []string
}

// Arm is a template of an experiment step, and the name that the step gives its Service, if any.
type Arm struct{ Template, Service string }

// Profile is all that the readers and the bind stage know of a Rollout. It is parsed once, for all of them.
type Profile struct {
	*ProfileSource
	Config config.Config
	// Routes are the route objects that it lists for Argo's routers.
	Routes []RouteReference
	// Problems are those of its config.
	Problems []input.Problem

	// listedKinds are the kinds that its routers edit. Of these, only the objects in Routes follow the steps.
	listedKinds []input.Kind
}

func newProfile(source *ProfileSource) *Profile {
	problems := report.List{Object: source.Ref}
	p := &Profile{ProfileSource: source, Config: config.Read(source.Annotation, source.Routing, &problems)}
	p.Config.RefuseFields(source.PolicyFields, &problems)
	p.readReferences()
	p.checkPlugins(&problems)
	p.checkPort(&problems)
	p.Problems = problems.Problems
	return p
}

// Template is the pod template, with one container that has every port.
func (p *Profile) Template() input.Template {
	return input.Template{
		Labels:      p.PodLabels,
		Annotations: p.PodAnnotations,
		Containers:  []input.Container{{Ports: p.Ports}},
	}
}

func (p *Profile) checkPlugins(problems *report.List) {
	names := slices.Sorted(maps.Keys(p.Routing.Plugins))
	namesUs := slices.Contains(names, input.PluginName) || slices.Contains(names, input.GatewayAPIPlugin)
	if !namesUs || len(names) == 1 {
		return
	}
	cause := fmt.Sprintf(
		"Argo asks %s in random order and keeps the last answer, so a step may end before the proxies have it",
		strings.Join(names, " and "))
	problems.Warn(input.CodeSeveralPlugins, config.RoutingField+".plugins", cause, "name only one plugin")
}

func (p *Profile) checkPort(problems *report.List) {
	port := p.Config.Port
	if !valid.IsNumber(port) || len(p.Ports) == 0 {
		return
	}
	if _, declared := FindPort(p.Ports, port); !declared {
		fix := fmt.Sprintf("declare it, or use %d", p.Ports[0].Number)
		problems.Warn(input.CodeUndeclaredPort, p.Config.Field("port"), "no container declares port "+port, fix)
	}
}

// FindPort looks up a port by its name or its number. An empty target finds the first.
func FindPort(ports []input.ContainerPort, target string) (input.ContainerPort, bool) {
	for _, p := range ports {
		if target == "" || p.Name == target || strconv.Itoa(int(p.Number)) == target {
			return p, true
		}
	}
	return input.ContainerPort{}, false
}

// PortsOf lists the ports of all containers.
func PortsOf(containers []input.Container) []input.ContainerPort {
	var ports []input.ContainerPort
	for _, c := range containers {
		ports = append(ports, c.Ports...)
	}
	return ports
}

// LeadsToPort reports whether a Service's port leads to a container port, by its name or by its number.
func LeadsToPort(ports []input.ContainerPort, servicePort input.ServicePort, port string) bool {
	if servicePort.Target == port {
		return true
	}
	declared, ok := FindPort(ports, port)
	return ok && (servicePort.Target == declared.Name || servicePort.Target == strconv.Itoa(int(declared.Number)))
}

// oldestFirst is the order in which Rollouts win what several ask for.
func oldestFirst(x, y *Profile) int {
	return age.OldestFirst(age.Age{Ref: x.Ref, Created: x.Created}, age.Age{Ref: y.Ref, Created: y.Created})
}

// ServiceNames are those that the strategy names, and then the Rollout's own.
func (p *Profile) ServiceNames() []string {
	return append(slices.Sorted(maps.Keys(p.Services)), p.Ref.Name)
}
