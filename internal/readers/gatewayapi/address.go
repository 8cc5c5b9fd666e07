package gatewayapi

import (
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// readAddresses is the stage that gives a Gateway the addresses of a Service that carries its name as a label.
func (r *reader) readAddresses(id input.ID) {
	service := r.Service(id)
	if service == nil {
		return
	}
	name := service.Labels[gw.GatewayNameLabelKey]
	if name == "" {
		return
	}
	for _, address := range service.Addresses {
		r.addressesByGateway.Add(input.ID{Namespace: id.Namespace, Name: name}, address)
	}
}

func (r *reader) addressesOf(g *gateway) []string {
	addresses := r.addressesByGateway.Get(g.ID)
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// checkAddresses finds the first address that the Gateway asks for and its Service does not have.
func (r *reader) checkAddresses(g *gateway) *fault {
	for i, address := range g.spec.Addresses {
		if address.Value == "" || slices.Contains(r.addressesOf(g), address.Value) {
			continue
		}
		cause := fmt.Sprintf("no Service labelled %s=%s has the address %q", gw.GatewayNameLabelKey, g.Name, address.Value)
		return newFault(jsonfield.Index("spec.addresses", i), cause, "ask for it on that Service")
	}
	return nil
}
