package inspect

import (
	"errors"
	"strconv"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Stage is a moment of an update: a step's index, once that step has taken effect, or one of the constants.
type Stage int

// The stages that are not steps.
const (
	// AsWritten keeps the status and the pods of a Rollout that has a status, and is Before for any other.
	AsWritten Stage = -1 - iota
	Before
	Promoted
	Aborted
)

var stageNames = map[Stage]string{AsWritten: "", Before: "before", Promoted: "promoted", Aborted: "aborted"}

func (s Stage) isStep() bool { return s >= 0 }

func (s Stage) String() string {
	if name, ok := stageNames[s]; ok {
		return name
	}
	return strconv.Itoa(int(s))
}

// MarshalText writes a Stage as the flag takes it.
func (s Stage) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a step's index or a stage's name.
func (s *Stage) UnmarshalText(text []byte) error {
	for stage, name := range stageNames {
		if name == string(text) {
			*s = stage
			return nil
		}
	}
	n, err := strconv.ParseUint(string(text), 10, 16)
	if err != nil {
		return errors.New("use a step's index, counted from 0, or before, promoted or aborted")
	}
	*s = Stage(n)
	return nil
}

// ErrNoSuchStep is the error for a Stage that no Rollout reaches.
var ErrNoSuchStep = errors.New("no Rollout has that step; `plan` lists the steps")

// stepCount counts a Rollout's stages between Before and Promoted. Blue-green has one: the preview.
func stepCount(r *input.Rollout) int {
	if r.Spec.Strategy.BlueGreen != nil {
		return 1
	}
	return len(r.Steps())
}

// hasStage is false only for a step past the Rollout's last.
func hasStage(r *input.Rollout, stage Stage) bool {
	return !stage.isStep() || int(stage) < stepCount(r)
}
