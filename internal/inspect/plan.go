package inspect

import (
	"maps"
	"slices"
	"sync"

	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Plan is the traffic of every Rollout through one update.
type Plan struct {
	Rollouts []Walk          `json:"rollouts"`
	Problems []input.Problem `json:"problems"`
}

// Walk is one Rollout's update, from a revision called old to one called new.
type Walk struct {
	input.ID
	// Served is empty if no gateway serves the Rollout.
	Served []traffic.Placement `json:"served"`
	Rows   []Row               `json:"stages"`
	Notes  []string            `json:"notes,omitempty"`
	// Backends and Policies are as in a State.
	Backends []string `json:"backends,omitempty"`
	Policies []string `json:"policies,omitempty"`
	// Guard and Rescue are the config's, unless the Rollout gets only connections. The Rows say when they act.
	Guard  *traffic.Guard  `json:"guard,omitempty"`
	Rescue *traffic.Rescue `json:"rescue,omitempty"`
}

// Row is the traffic at one stage.
type Row struct {
	Stage   Stage                  `json:"stage"`
	Step    string                 `json:"step,omitempty"`
	Split   []traffic.Share        `json:"split"`
	Managed []traffic.ManagedRoute `json:"managedRoutes,omitempty"`
	// Trial is set if some route reports to the guard.
	Trial *traffic.Trial `json:"trial,omitempty"`
	// Rescued says that some route has the rescue.
	Rescued bool `json:"rescued,omitempty"`
}

// Plan walks every Rollout, served or not, through its steps, a promotion and an abort.
func (in *Input) Plan() Plan {
	sim := in.simulateBefore()
	problems := in.finishProblems(sim.problems())
	return Plan{Rollouts: sim.walk(), Problems: problems}
}

// walk gives a Walk for each of the Input's Rollouts, in their order.
// The simulation must be at Before, and is left at Aborted.
func (s *simulation) walk() []Walk {
	rollouts := slices.Clone(s.in.rollouts)
	walks := make([]Walk, len(rollouts))
	for i, r := range rollouts {
		walks[i] = Walk{ID: r.ID, Served: []traffic.Placement{}}
		if state := s.State(r.ID); state != nil {
			walks[i].Served = state.Served
			walks[i].Notes = state.Notes
			walks[i].Backends = state.Backends
			walks[i].Policies = state.Policies
			if !explain.OnlyForwarded(state.Served) {
				walks[i].Guard = state.Guard
				walks[i].Rescue = state.Rescue
			}
		} else {
			rollouts[i] = withConfigAnnotation(r)
		}
	}
	for _, stage := range allStages(rollouts) {
		for _, r := range rollouts {
			if hasStage(r, stage) {
				s.move(r, stage)
			}
		}
		s.Flush()
		inEffect := sync.OnceValue(s.safeguards)
		for i, r := range rollouts {
			if hasStage(r, stage) {
				state := s.State(r.ID)
				row := newRow(r, stage, state)
				if state.Guard != nil || state.Rescue != nil {
					inEffect().addTo(&row, state)
				}
				walks[i].Rows = append(walks[i].Rows, row)
			}
		}
	}
	return walks
}

// withConfigAnnotation gives a copy of a Rollout that asks to be served. The Planner has no State for any other.
func withConfigAnnotation(r *input.Rollout) *input.Rollout {
	annotated := *r
	annotated.Annotations = map[string]string{input.ConfigAnnotation: ""}
	maps.Copy(annotated.Annotations, r.Annotations)
	return &annotated
}

// allStages lists, in order, each stage that any of the Rollouts has.
func allStages(rollouts []*input.Rollout) []Stage {
	mostSteps := 0
	for _, r := range rollouts {
		mostSteps = max(mostSteps, stepCount(r))
	}
	stages := []Stage{Before}
	for step := range mostSteps {
		stages = append(stages, Stage(step))
	}
	return append(stages, Promoted, Aborted)
}

func newRow(r *input.Rollout, stage Stage, state *traffic.State) Row {
	row := Row{Stage: stage, Split: state.Split}
	if !explain.OnlyForwarded(state.Served) {
		row.Managed = state.Managed
	}
	if !stage.isStep() {
		return row
	}
	if r.Spec.Strategy.BlueGreen != nil {
		row.Step = "preview"
	} else {
		row.Step = state.Steps[stage]
	}
	return row
}

// safeguards are the trials that some route reports to, and the Rollouts that some route rescues.
type safeguards struct {
	trials  map[string]bool
	rescued map[input.ID]bool
}

func (s *simulation) safeguards() safeguards {
	found := safeguards{trials: map[string]bool{}, rescued: map[input.ID]bool{}}
	for _, routes := range s.hostRoutes() {
		for _, route := range routes {
			if route.Guarded != nil {
				for _, id := range route.Guarded.Trials {
					found.trials[id] = true
				}
			}
			if route.Rescue != nil {
				parts, _ := route.Rescue.To.Parts()
				found.rescued[parts.Owner.ID] = true
			}
		}
	}
	return found
}

func (s safeguards) addTo(row *Row, state *traffic.State) {
	row.Rescued = s.rescued[state.ID]
	if g := state.Guard; g != nil && g.Trial != nil && s.trials[g.Trial.ID] {
		row.Trial = g.Trial
	}
}
