package inspect

import (
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// Plan is the traffic of every Rollout through one update.
type Plan struct {
	Rollouts []Walk            `json:"rollouts"`
	Problems []rollout.Problem `json:"problems"`
}

// Walk is one Rollout's update, from a revision called old to one called new.
type Walk struct {
	rollout.ID
	// Served is empty if no gateway serves the Rollout.
	Served []rollout.Placement `json:"served"`
	Rows   []Row               `json:"stages"`
	Notes  []string            `json:"notes,omitempty"`
}

// Row is the traffic at one stage.
type Row struct {
	Stage   Stage                  `json:"stage"`
	Step    string                 `json:"step,omitempty"`
	Split   []rollout.Share        `json:"split"`
	Managed []rollout.ManagedRoute `json:"managedRoutes,omitempty"`
}

// Plan walks every Rollout, served or not, through its steps, a promotion and an abort.
func (in *Input) Plan() Plan {
	s, _ := in.at(Before) // It fails only for a step.
	problems := in.locate(s.problems())
	return Plan{in.walk(s), problems}
}

// walk starts from a scene at Before, and moves it on.
func (in *Input) walk(s *scene) []Walk {
	walks, rollouts, most := make([]Walk, len(in.rollouts)), slices.Clone(in.rollouts), 0
	for i, r := range rollouts {
		walks[i], most = Walk{ID: r.ID, Served: []rollout.Placement{}}, max(most, stepsOf(r))
		if state := s.State(r.ID); state != nil {
			walks[i].Served, walks[i].Notes = state.Served, state.Notes
			continue
		}
		// Only a Rollout that asks to be served has a State to read.
		asking := *r
		asking.Annotations = map[string]string{rollout.ConfigAnnotation: ""}
		maps.Copy(asking.Annotations, r.Annotations)
		rollouts[i] = &asking
	}
	stages := []Stage{Before}
	for step := range most {
		stages = append(stages, Stage(step))
	}
	for _, stage := range append(stages, Promoted, Aborted) {
		for _, r := range rollouts {
			if int(stage) < stepsOf(r) {
				s.move(r, stage)
			}
		}
		s.Flush()
		for i, r := range rollouts {
			if int(stage) >= stepsOf(r) {
				continue
			}
			state := s.State(r.ID)
			row := Row{Stage: stage, Split: state.Split, Managed: state.Managed}
			if stage >= 0 && r.Spec.Strategy.BlueGreen != nil {
				row.Step = "preview"
			} else if stage >= 0 {
				row.Step = state.Steps[stage]
			}
			walks[i].Rows = append(walks[i].Rows, row)
		}
	}
	return walks
}
