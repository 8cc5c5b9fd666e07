package inspect

import (
	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

// Explain follows a request through the manifests at one stage.
func (in *Input) Explain(r explain.Request, stage Stage) (explain.Explanation, error) {
	sim, err := in.simulate(stage)
	if err != nil {
		return explain.Explanation{}, err
	}
	explanation, err := explain.Follow(simulatedServer{sim}, r)
	explanation.Problems = in.finishProblems(sim.problems())
	return explanation, err
}

// simulatedServer makes an explain.Server of a simulation.
type simulatedServer struct{ *simulation }

func (s simulatedServer) Ready() bool { return true }

func (s simulatedServer) Rollout(id input.ID) *traffic.State { return s.State(id) }

func (s simulatedServer) Settings(gateway string) snapshot.Settings {
	return s.in.settings.Gateway(gateway)
}
