package inspect

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

// Rendering is what each gateway's proxies would be sent.
type Rendering struct {
	Gateways []Rendered      `json:"gateways"`
	Problems []input.Problem `json:"problems,omitempty"`
}

// Rendered holds one gateway's xDS resources, each in protobuf's JSON form with its "@type".
type Rendered struct {
	Name      string            `json:"name"`
	Withheld  bool              `json:"withheld,omitempty"`
	Resources []json.RawMessage `json:"resources"`
}

// Render encodes the manifests at one stage. Private keys are left out.
func (in *Input) Render(stage Stage) (Rendering, error) {
	sim, err := in.simulate(stage)
	if err != nil {
		return Rendering{}, err
	}
	rendering := Rendering{Problems: in.finishProblems(sim.problems())}
	for _, gateway := range sim.Gateways() {
		resources, err := renderResources(sim.Plan(gateway.Name), in.settings.Gateway(gateway.Name))
		if err != nil {
			return rendering, fmt.Errorf("gateway %s: %w", gateway.Name, err)
		}
		rendered := Rendered{Name: gateway.Name, Withheld: gateway.Withheld, Resources: resources}
		rendering.Gateways = append(rendering.Gateways, rendered)
	}
	return rendering, nil
}

func renderResources(plan traffic.Plan, settings snapshot.Settings) ([]json.RawMessage, error) {
	// A PrivateKey prints as a placeholder, which takes the key's place.
	for i, certificate := range plan.Certificates {
		plan.Certificates[i].Key = input.PrivateKey(certificate.Key.String())
	}
	for i, credential := range plan.Credentials {
		plan.Credentials[i].Key = input.PrivateKey(credential.Key.String())
	}
	resources, err := snapshot.Resources(plan, settings)
	extra, extraErr := snapshot.Extra(settings)
	if err := errors.Join(err, extraErr); err != nil {
		return nil, err
	}
	encoder := protojson.MarshalOptions{UseProtoNames: true}
	rendered := []json.RawMessage{}
	for _, resource := range append(resources, extra...) {
		text, err := encoder.Marshal(&anypb.Any{TypeUrl: resource.Type.URL(), Value: resource.Bytes})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", resource.Key, err)
		}
		rendered = append(rendered, text)
	}
	return rendered, nil
}
