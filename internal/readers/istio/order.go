package istio

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rollout-xds/rollout-xds/internal/age"
)

// oldestFirst differs from age.OldestFirst in its ties: Istio's sortConfigByCreationTime compares the name
// before the namespace. Ties are common, as a timestamp counts whole seconds.
func oldestFirst(a, b age.Age) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
}

// sortOldestFirst puts objects in the order in which Istio merges them.
func sortOldestFirst[T proto.Message](docs []*decoded[T]) []*decoded[T] {
	slices.SortFunc(docs, func(a, b *decoded[T]) int { return oldestFirst(a.Age, b.Age) })
	return docs
}

// mergeOrder is where a VirtualService's rules go among those of the others on one host, as Istio merges them.
type mergeOrder struct {
	// server is the index of the first server that leads to the host.
	server     int
	visibility visibility
	age        age.Age
}

// visibility is why a gateway can see a VirtualService. The narrowest goes first.
type visibility int

const (
	inOwnNamespace visibility = iota
	exportedByName
	exportedToAll
)

func mergeOrderOf(vs *virtualServiceDoc, at *virtualHost) mergeOrder {
	if at.onMesh() {
		return mergeOrder{visibility: exportedToAll, age: vs.Age}
	}
	order := mergeOrder{server: at.firstServer.index, age: vs.Age}
	switch {
	case ExportedToAll(vs.spec.ExportTo):
		order.visibility = exportedToAll
	case vs.Namespace == at.client.Namespace:
		order.visibility = inOwnNamespace
	default:
		order.visibility = exportedByName
	}
	return order
}

func (a mergeOrder) compare(b mergeOrder) int {
	return cmp.Or(cmp.Compare(a.server, b.server), cmp.Compare(a.visibility, b.visibility), oldestFirst(a.age, b.age))
}
