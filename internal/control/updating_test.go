package control

import (
	"fmt"
	"testing"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/rollout"
)

func TestWhatCountsAsAnUpdate(t *testing.T) {
	stable := rollout.Revision{Role: rollout.Stable, Pods: 1}
	for name, c := range map[string]struct {
		state rollout.State
		want  bool
	}{
		"at rest":                 {rollout.State{Revisions: []rollout.Revision{stable}}, false},
		"a first deploy":          {rollout.State{Revisions: []rollout.Revision{stable}, Phase: "Progressing"}, true},
		"a canary with no pod":    {rollout.State{Revisions: []rollout.Revision{stable, {Role: rollout.Canary}}}, true},
		"old pods winding down":   {rollout.State{Revisions: []rollout.Revision{stable, {Pods: 1}}}, true},
		"old weights, no pod":     {rollout.State{Revisions: []rollout.Revision{stable, {}}}, false},
		"aborted, with pods":      {rollout.State{Revisions: []rollout.Revision{stable, {Role: rollout.Canary, Pods: 1}}, Aborted: true}, true},
		"aborted and scaled down": {rollout.State{Revisions: []rollout.Revision{stable, {Role: rollout.Canary}}, Aborted: true}, false},
	} {
		if got := updating(&c.state); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAGatewayIsUpdatingUntilItsLastUpdateEnds(t *testing.T) {
	l, _ := newLoop("127.0.0.1")
	state := func(name, phase string) *rollout.State {
		return &rollout.State{ID: rollout.ID{Name: name}, Phase: phase, Served: []rollout.Placement{{Gateway: "edge"}}}
	}
	for _, c := range []struct {
		update rollout.Update
		want   string
	}{
		{rollout.Update{States: []*rollout.State{state("a", "Progressing"), state("b", "Progressing")}}, "map[edge:true]"},
		{rollout.Update{States: []*rollout.State{state("a", "Healthy"), state("b", "Progressing")}}, "map[edge:true]"},
		{rollout.Update{Gone: []rollout.ID{{Name: "b"}}}, "map[]"},
	} {
		l.view.update(c.update, true, zap.NewNop())
		if got := fmt.Sprint(l.Updating()); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
