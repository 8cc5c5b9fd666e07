package gatewayapi

import (
	"fmt"
	"slices"
	"strconv"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// reasonConflicted is named by GEP-1294, which defines routes whose parent is a Service. The API has no constant.
const reasonConflicted = "Conflicted"

// portAndKind is the key of the routes of one kind on one port of a Service.
type portAndKind struct {
	service input.ID
	port    int32
	kind    input.Kind
}

// serviceGroups may go with the kind Service. Linkerd writes "core". The last is the default, and so a slip.
var serviceGroups = []gw.Group{"", "core", gw.GroupName}

func isService(parent gw.ParentReference) bool {
	isKind := ptr.Deref(parent.Kind, "") == gw.Kind(input.KindService)
	return isKind && slices.Contains(serviceGroups, ptr.Deref(parent.Group, gw.GroupName))
}

// selectedPorts finds the ports of a Service that a route may attach to. It gives a fault if there are none.
func (r *reader) selectedPorts(route input.Ref, field string, parent gw.ParentReference) ([]int32, *fault) {
	id := referencedID(route, parent.Namespace, parent.Name)
	noParent := func(cause, fix string) *fault {
		return withReason(gw.RouteReasonNoMatchingParent, newFault(field, cause, fix))
	}
	if ptr.Deref(parent.Group, gw.GroupName) == gw.GroupName {
		return nil, noParent("the group "+gw.GroupName+", which is the default, has no kind Service", `add group: ""`)
	}
	if id.Namespace != route.Namespace {
		cause := fmt.Sprintf("Service %s is in another namespace, and the mesh gateway cannot tell who calls it", id)
		f := newFault(field, cause, "move the route to namespace "+id.Namespace+", where it holds for all callers")
		return nil, withReason(gw.RouteReasonUnsupportedValue, f)
	}
	service := r.Service(id)
	if service == nil {
		return nil, noParent(fmt.Sprintf("there is no Service %s", id), "correct the name, or put the route in its namespace")
	}
	var ports []int32
	for _, port := range service.Ports {
		name := gw.SectionName(port.Name)
		if ptr.Deref(parent.Port, port.Number) == port.Number && ptr.Deref(parent.SectionName, name) == name {
			ports = append(ports, port.Number)
		}
	}
	if len(ports) == 0 {
		cause := fmt.Sprintf("Service %s has no such TCP port", id)
		return nil, noParent(cause, "list it in the Service's ports, or correct port or sectionName")
	}
	return ports, nil
}

// attachToService adds the route to each port that the parentRef selects. Its hostnames mean nothing there.
func (job *attachJob) attachToService(field string, parent gw.ParentReference) *fault {
	route := job.route
	ports, notAttached := job.selectedPorts(route.Ref, field, parent)
	if notAttached != nil {
		return notAttached
	}
	id := input.ID{Namespace: route.Namespace, Name: string(parent.Name)}
	var conflict *fault
	attached := false
	for _, port := range ports {
		if f := job.checkGRPCRoutes(field, id, port); f != nil {
			conflict = f
			continue
		}
		attached = true
		l := &listener{Listener: gw.Listener{Protocol: gw.HTTPProtocolType, Port: port}}
		job.onService.Add(portAndKind{id, port, route.Kind}, job.addRulesOn(l, route))
	}
	if !attached {
		return conflict
	}
	if conflict != nil {
		job.warn(RouteNotAttached, route.Ref, conflict)
	}
	job.parentServices.Add(id, struct{}{})
	for _, ref := range routeNeeds {
		job.Need(job.Mesh.Name, ref)
	}
	return nil
}

// checkGRPCRoutes refuses an HTTPRoute a port that has a GRPCRoute, whichever is the older.
func (job *attachJob) checkGRPCRoutes(field string, service input.ID, port int32) *fault {
	if job.route.Kind == input.KindGRPCRoute {
		return nil
	}
	others := job.onService.Get(portAndKind{service, port, input.KindGRPCRoute})
	if len(others) == 0 {
		return nil
	}
	cause := fmt.Sprintf("%s has port %d of Service %s, and goes before any HTTPRoute",
		slices.MinFunc(others, oldestFirst).Ref, port, service)
	return withReason(reasonConflicted, newFault(field, cause, "give each route's parentRef a port of its own"))
}

// passOver tells the Rollouts behind a route why it is not served, unless why is nil.
func (r *reader) passOver(route *route, why *fault) {
	if why == nil {
		return
	}
	reason := readers.PassedOver{Cause: fmt.Sprintf("%s leads to it, but %s", route.Ref, why.cause), Fix: why.fix}
	for _, rule := range route.rules {
		for _, backend := range rule.writtenRoute(route.Ref).Backends {
			for _, p := range r.Behind(backend.Service) {
				if r.Lists(p, route.Ref) || (p.Config.Exists() && r.Trusts(p, route.Ref)) {
					r.PassOver(p.Ref.ID, reason)
				}
			}
		}
	}
}

var noMeshGateway = newFault("", "its parent is a Service, and there is no mesh gateway", "pass --mesh-gateway")

// serveService is the stage that places a Service's routes on its internal names.
func (r *reader) serveService(id input.ID) {
	if r.parentServices.Len(id) == 0 {
		return
	}
	service := r.Service(id)
	if service == nil {
		return
	}
	for _, port := range service.Ports {
		tier := r.tierOnPort(id, port.Number)
		for _, hostPort := range hostPortsOf(service, port.Number) {
			r.placeOnMesh(id, hostPort, tier)
		}
	}
}

func (r *reader) tierOnPort(service input.ID, port int32) readers.Tier {
	var routes []attachment
	for _, kind := range httpKinds {
		routes = append(routes, r.onService.Get(portAndKind{service, port, kind})...)
	}
	// Two parentRefs of one route may select the same port.
	return readers.Tier{Rules: slices.Compact(rulesOfTier(routes))}
}

// hostPortsOf lists what a Host header may have for a port, each as in readers.Claim. One port's requests must not
// fall to another's routes.
func hostPortsOf(service *input.Service, port int32) []string {
	if len(service.Ports) == 1 {
		return []string{""}
	}
	hostPorts := []string{strconv.Itoa(int(port))}
	if port == mesh.DefaultPort(service.Ports) {
		hostPorts = append(hostPorts, readers.NoPort)
	}
	return hostPorts
}

func (r *reader) placeOnMesh(service input.ID, hostPort string, tier readers.Tier) {
	for _, l := range r.Mesh.Listeners {
		for _, host := range r.Mesh.Names(service) {
			at := readers.ListenerHost{ListenerID: readers.ListenerID{Gateway: r.Mesh.Name, Port: l.Port}, Host: host}
			r.PlaceOnPort(at, hostPort, tier)
		}
	}
}
