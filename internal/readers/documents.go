package readers

import (
	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// Documents is what EachDocument needs of the stored objects.
type Documents interface {
	Changes(rollout.Kind) *flow.Signal[rollout.ID]
	Document(rollout.Ref) *rollout.Document
}

// EachDocument adds a stage with a job for each Document of a kind. It does not call run for one that
// has been deleted: the Graph takes back what that job had added.
func EachDocument(g *flow.Graph, documents Documents, kind rollout.Kind, run func(*rollout.Document)) {
	flow.Each(g, func(id rollout.ID) {
		if doc := documents.Document(rollout.Ref{Kind: kind, ID: id}); doc != nil {
			run(doc)
		}
	}, documents.Changes(kind))
}
