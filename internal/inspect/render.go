package inspect

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

// Rendering is what each gateway's proxies would be sent.
type Rendering struct {
	Gateways []Rendered        `json:"gateways"`
	Problems []rollout.Problem `json:"problems,omitempty"`
}

// Rendered holds one gateway's xDS resources, each in protobuf's JSON form with its "@type".
type Rendered struct {
	Name      string            `json:"name"`
	Withheld  bool              `json:"withheld,omitempty"`
	Resources []json.RawMessage `json:"resources"`
}

// Render encodes the manifests at one stage. Private keys are left out.
func (in *Input) Render(stage Stage) (Rendering, error) {
	s, err := in.at(stage)
	if err != nil {
		return Rendering{}, err
	}
	out := Rendering{Problems: in.locate(s.problems())}
	for _, g := range s.Gateways() {
		plan, settings := s.Plan(g.Name), in.settings.Gateway(g.Name)
		for i, c := range plan.Certificates {
			plan.Certificates[i].Key = rollout.PrivateKey(c.Key.String())
		}
		resources, err := snapshot.Resources(plan, settings)
		extra, extraErr := snapshot.Extra(settings)
		if err := errors.Join(err, extraErr); err != nil {
			return out, fmt.Errorf("gateway %s: %w", g.Name, err)
		}
		rendered := Rendered{Name: g.Name, Withheld: g.Withheld, Resources: []json.RawMessage{}}
		for _, r := range append(resources, extra...) {
			data, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(&anypb.Any{TypeUrl: r.Type.URL(), Value: r.Bytes})
			if err != nil {
				return out, fmt.Errorf("gateway %s: %s: %w", g.Name, r.Key, err)
			}
			rendered.Resources = append(rendered.Resources, data)
		}
		out.Gateways = append(out.Gateways, rendered)
	}
	return out, nil
}
