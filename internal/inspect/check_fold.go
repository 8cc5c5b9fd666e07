package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	// maxUnfolded is how many objects may have the same warning before it is folded into one.
	maxUnfolded = 3
	// maxNamed bounds the objects that a folded warning names, its own included.
	maxNamed = 10
)

// foldedCodes are those of the warnings that an object is not served.
var foldedCodes = []input.Code{
	GatewayNotServed, RouteNotServed, RolloutNotServed, KindNotRead, istio.VirtualServiceNotServed,
}

// foldKey is what Problems have in common if they say the same of different objects.
type foldKey struct {
	code  input.Code
	kind  input.Kind
	cause string
	fix   string
}

func foldKeyOf(p input.Problem) foldKey {
	return foldKey{code: p.Code, kind: p.Object.Kind, cause: p.Cause, fix: p.Fix}
}

// foldAlike keeps only the first of many warnings that say the same, and names the other objects in it.
func foldAlike(problems []input.Problem) []input.Problem {
	objects := map[foldKey][]string{}
	for _, p := range problems {
		if slices.Contains(foldedCodes, p.Code) {
			key := foldKeyOf(p)
			objects[key] = append(objects[key], p.Object.ID.String())
		}
	}
	kept := []input.Problem{}
	folded := map[foldKey]bool{}
	for _, p := range problems {
		key := foldKeyOf(p)
		if folded[key] {
			continue
		}
		if names := objects[key]; len(names) > maxUnfolded {
			folded[key] = true
			p.Cause += describeOthers(names)
		}
		kept = append(kept, p)
	}
	return kept
}

// describeOthers words all the names but the first.
func describeOthers(names []string) string {
	others := strings.Join(names[1:min(len(names), maxNamed)], ", ")
	if len(names) > maxNamed {
		others += ", ..."
	}
	return fmt.Sprintf(" (so too for %d more: %s)", len(names)-1, others)
}
