package control

import (
	"fmt"
	"testing"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestWhatCountsAsAnUpdate(t *testing.T) {
	stable := traffic.Revision{Role: traffic.Stable, Pods: 1}
	for name, c := range map[string]struct {
		state traffic.State
		want  bool
	}{
		"at rest":                 {traffic.State{Revisions: []traffic.Revision{stable}}, false},
		"a first deploy":          {traffic.State{Revisions: []traffic.Revision{stable}, Phase: "Progressing"}, true},
		"a canary with no pod":    {traffic.State{Revisions: []traffic.Revision{stable, {Role: traffic.Canary}}}, true},
		"old pods winding down":   {traffic.State{Revisions: []traffic.Revision{stable, {Pods: 1}}}, true},
		"old weights, no pod":     {traffic.State{Revisions: []traffic.Revision{stable, {}}}, false},
		"aborted, with pods":      {traffic.State{Revisions: []traffic.Revision{stable, {Role: traffic.Canary, Pods: 1}}, Aborted: true}, true},
		"aborted and scaled down": {traffic.State{Revisions: []traffic.Revision{stable, {Role: traffic.Canary}}, Aborted: true}, false},
	} {
		if got := updating(&c.state); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAGatewayIsUpdatingUntilItsLastUpdateEnds(t *testing.T) {
	l, _ := newLoop("127.0.0.1")
	state := func(name, phase string) *traffic.State {
		return &traffic.State{ID: input.ID{Name: name}, Phase: phase, Served: []traffic.Placement{{Gateway: "edge"}}}
	}
	for _, c := range []struct {
		update rollout.Update
		want   string
	}{
		{rollout.Update{States: []*traffic.State{state("a", "Progressing"), state("b", "Progressing")}}, "map[edge:true]"},
		{rollout.Update{States: []*traffic.State{state("a", "Healthy"), state("b", "Progressing")}}, "map[edge:true]"},
		{rollout.Update{Gone: []input.ID{{Name: "b"}}}, "map[]"},
	} {
		l.view.update(c.update, true, zap.NewNop())
		if got := fmt.Sprint(l.Updating()); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
