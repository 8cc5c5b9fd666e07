package inspect

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// routeObject is a Gateway API route or a VirtualService, as it is written. The readers give only what is
// served, and the checks must also speak of what is not. So they decode the few fields that they need.
type routeObject struct {
	*manifest.Entry
	parents  []parent
	backends []backend
	headers  []headerUse
	newPaths []newPath
	// unservable says why no flag would get it served. It is empty if one might.
	unservable string
}

// kindMesh is the kind of a VirtualService's parent that stands for sidecars.
const kindMesh input.Kind = "mesh"

// parent is what a route object attaches to, and the field that names it.
type parent struct {
	field string
	input.Ref
}

// backend is a Service that a route object sends or mirrors to.
type backend struct {
	service input.ID
	// port is 0 where the Service's only one is meant.
	port int32
	// forwarded says that it gets connections, and no requests.
	forwarded bool
}

func (b backend) means(service *input.Service, port input.ServicePort) bool {
	return port.Number == b.port || (b.port == 0 && len(service.Ports) == 1)
}

func forwards(kind input.Kind) bool { return kind == input.KindTCPRoute || kind == input.KindTLSRoute }

func (in *Input) readRouteObjects() []routeObject {
	var all []routeObject
	for _, kind := range catalog.GatewayAPIRoutes {
		for _, e := range in.ofKind(kind) {
			all = append(all, readGatewayRoute(e))
		}
	}
	for _, e := range in.ofKind(input.KindVirtualService) {
		all = append(all, readVirtualService(e))
	}
	return all
}

func (r routeObject) isOnlyForMesh() bool {
	isNotMesh := func(p parent) bool { return p.Kind != kindMesh && p.Kind != input.KindService }
	return len(r.parents) > 0 && !slices.ContainsFunc(r.parents, isNotMesh)
}
