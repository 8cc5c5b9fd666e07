package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
)

const (
	// foldAbove is the number of objects that may each have the same warning of their own.
	foldAbove = 3
	// mostNamed bounds the names in a folded warning.
	mostNamed = 10
)

// fold makes one warning of many that say the same of different objects that are passed over.
func fold(problems []rollout.Problem) []rollout.Problem {
	passed := []rollout.Code{GatewayNotServed, RouteNotServed, RolloutNotServed, KindNotRead, istio.VirtualServiceNotServed}
	gist := func(p rollout.Problem) rollout.Problem {
		return rollout.Problem{Code: p.Code, Object: rollout.Ref{Kind: p.Object.Kind}, Cause: p.Cause, Fix: p.Fix}
	}
	alike := map[rollout.Problem][]string{}
	for _, p := range problems {
		if slices.Contains(passed, p.Code) {
			alike[gist(p)] = append(alike[gist(p)], p.Object.ID.String())
		}
	}
	folded := []rollout.Problem{}
	done := map[rollout.Problem]bool{}
	for _, p := range problems {
		key := gist(p)
		if done[key] {
			continue
		}
		if names := alike[key]; len(names) > foldAbove {
			done[key] = true
			others := strings.Join(names[1:min(len(names), mostNamed)], ", ")
			if len(names) > mostNamed {
				others += ", ..."
			}
			p.Cause += fmt.Sprintf(" (so too for %d more: %s)", len(names)-1, others)
		}
		folded = append(folded, p)
	}
	return folded
}
