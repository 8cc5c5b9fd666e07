package gate

import (
	"fmt"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Stage is where an update stands: at a step, at the promotion after the last one, or at the scale-down after that.
type Stage struct {
	Revision    string
	Step, Steps int
	Promoted    bool
}

// StageOf needs a State whose Next is set.
func StageOf(state *traffic.State) Stage {
	role := traffic.Canary
	if state.Promoted {
		role = traffic.Stable
	}
	return Stage{
		Revision: revisionIn(state, role).Hash,
		Step:     state.Step,
		Steps:    len(state.Steps),
		Promoted: state.Promoted,
	}
}

// String counts steps from 0, as --step does.
func (s Stage) String() string {
	switch {
	case s.Promoted:
		return "The scale-down of the revisions before " + s.Revision
	case s.Step >= s.Steps:
		return "The promotion of revision " + s.Revision
	}
	return fmt.Sprintf("Step %d/%d of revision %s", s.Step, s.Steps, s.Revision)
}
