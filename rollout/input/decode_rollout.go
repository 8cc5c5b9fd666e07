package input

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/valid"
)

// rolloutSpec reads rollbackWindow.revisions, for which Spec.RollbackWindow has no room.
type rolloutSpec struct {
	Spec
	Window *struct {
		Revisions int32 `json:"revisions"`
	} `json:"rollbackWindow"`
}

func decodeRollout(data []byte) (Object, error) {
	var in wire[rolloutSpec, Status]
	var c cutter
	if err := jsonfield.Unmarshal(data, &in, c.options()); err != nil {
		return nil, err
	}
	m, err := in.meta(KindRollout)
	if err != nil {
		return nil, err
	}
	if err := checkStatusNames(&in.Status); err != nil {
		return nil, err
	}
	r := &Rollout{m, in.Spec.Spec, in.Status}
	if window := in.Spec.Window; window != nil {
		r.Spec.RollbackWindow = &struct{}{}
		r.Spec.RollbackRevisions = window.Revisions
	}
	c.finish(r)
	return r, nil
}

// checkStatusNames covers those that become part of a cluster's name.
func checkStatusNames(s *Status) error {
	names := []string{s.StableRS, s.CurrentPodHash, s.BlueGreen.ActiveSelector, s.BlueGreen.PreviewSelector}
	if w := s.Canary.Weights; w != nil {
		for _, entry := range append([]Weight{w.Canary, w.Stable}, w.Additional...) {
			names = append(names, entry.PodTemplateHash, entry.ServiceName)
		}
	}
	for _, name := range names {
		if name != "" && !valid.IsLabelValue(name) {
			return badField("status", "%.300q is neither a pod template hash nor a Service's name", name)
		}
	}
	return nil
}

// UnmarshalJSONFrom reads trafficRouting.istio. It moves additionalSubsetNames up, as the type of
// DestinationRule is released and can get no field.
func (r *IstioRouting) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	type fields IstioRouting
	type subsets = struct {
		Name             string `json:"name"`
		CanarySubsetName string `json:"canarySubsetName"`
		StableSubsetName string `json:"stableSubsetName"`
	}
	var in struct {
		fields
		DestinationRule *struct {
			subsets
			Additional []string `json:"additionalSubsetNames"`
		} `json:"destinationRule"`
	}
	err := json.UnmarshalDecode(dec, &in)
	*r = IstioRouting(in.fields)
	if rule := in.DestinationRule; rule != nil {
		r.DestinationRule = &rule.subsets
		r.AdditionalSubsets = rule.Additional
	}
	return err
}
