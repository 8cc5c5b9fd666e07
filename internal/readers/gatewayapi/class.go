package gatewayapi

import (
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// class is a GatewayClass. The zero one stands for another controller's, or for one that does not exist.
type class struct {
	ours bool
	// refused also refuses the class's Gateways.
	refused *fault
}

// readClass is the stage that finds our own classes.
func (r *reader) readClass(doc *input.Document) {
	spec, faults := decodeSpec[gw.GatewayClassSpec](doc)
	if spec.ControllerName != ControllerName {
		return
	}
	var refused *fault
	switch {
	case spec.ParametersRef != nil:
		refused = withReason(gw.GatewayClassReasonInvalidParameters, unsupportedParameters("spec.parametersRef"))
	case len(faults) > 0:
		refused = withReason(gw.GatewayClassReasonUnsupported, faults[0])
	}
	if refused != nil {
		r.fail(GatewayRefused, doc.Ref, refused)
	}
	r.classes.Add(doc.Name, class{ours: true, refused: refused})
}

func unsupportedParameters(field string) *fault {
	const fix = "remove it, and put the gateway's settings in the file that --config names"
	return newFault(field, "no kind of parameters is supported", fix)
}
