package catalog

import (
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Objects holds the Services, Secrets, ConfigMaps, Documents and Profiles. What it returns must not be modified.
type Objects struct {
	// Mesh never changes.
	Mesh mesh.Gateway

	graph *flow.Graph

	profiles   map[input.ID]*Profile
	services   map[input.ID]*input.Service
	secrets    map[input.ID]*input.Secret
	configMaps map[input.ID]*input.ConfigMap
	documents  map[input.Kind]map[input.ID]*input.Document
	rollouts   rolloutIndexes

	trustDomains       map[string]string
	trustDomainsChange *flow.Signal[struct{}]
	policies           map[string]map[string]traffic.NamedPolicy
	policiesChange     *flow.Signal[struct{}]

	// keyPairs keeps what Validate said of a Secret, as that takes a millisecond.
	keyPairs map[input.ID]error
	// names holds the names of each kind in each namespace, under a Ref with no name.
	names map[input.Ref]map[string]struct{}

	changes map[input.Kind]*flow.Signal[input.ID]
	// versions also signals a Document's versions that differ only in their status.
	versions    map[input.Kind]*flow.Signal[input.ID]
	nameChanges *flow.Signal[input.Ref]
	anyChange   *flow.Signal[struct{}]
}

// New adds its stages to the graph, so call it before adding any that use it.
func New(g *flow.Graph, meshGateway mesh.Gateway) *Objects {
	o := &Objects{
		Mesh:        meshGateway,
		graph:       g,
		profiles:    map[input.ID]*Profile{},
		services:    map[input.ID]*input.Service{},
		secrets:     map[input.ID]*input.Secret{},
		documents:   map[input.Kind]map[input.ID]*input.Document{},
		configMaps:  map[input.ID]*input.ConfigMap{},
		keyPairs:    map[input.ID]error{},
		names:       map[input.Ref]map[string]struct{}{},
		changes:     map[input.Kind]*flow.Signal[input.ID]{},
		versions:    map[input.Kind]*flow.Signal[input.ID]{},
		nameChanges: flow.NewSignal[input.Ref](g),
		anyChange:   flow.NewSignal[struct{}](g),

		trustDomainsChange: flow.NewSignal[struct{}](g),
		policiesChange:     flow.NewSignal[struct{}](g),
	}
	o.indexRollouts()
	return o
}

func (o *Objects) signal(of map[input.Kind]*flow.Signal[input.ID], kind input.Kind) *flow.Signal[input.ID] {
	if of[kind] == nil {
		of[kind] = flow.NewSignal[input.ID](o.graph)
	}
	return of[kind]
}

// Changes is the source of a stage that has a job for each object of a kind.
func (o *Objects) Changes(kind input.Kind) *flow.Signal[input.ID] { return o.signal(o.changes, kind) }

// Versions is Changes for a stage that reads a Document's status too.
func (o *Objects) Versions(kind input.Kind) *flow.Signal[input.ID] { return o.signal(o.versions, kind) }

// Profile is nil for a Rollout that does not exist.
func (o *Objects) Profile(id input.ID) *Profile {
	o.Changes(input.KindRollout).Read(id)
	return o.profiles[id]
}

// Service is nil for one that does not exist.
func (o *Objects) Service(id input.ID) *input.Service {
	o.Changes(input.KindService).Read(id)
	return o.services[id]
}

// Secret is nil for one that does not exist.
func (o *Objects) Secret(id input.ID) *input.Secret {
	o.Changes(input.KindSecret).Read(id)
	return o.secrets[id]
}

// Document is nil for one that does not exist. A job that reads its status, its resourceVersion or its
// generation must also read Versions.
func (o *Objects) Document(ref input.Ref) *input.Document {
	o.Changes(ref.Kind).Read(ref.ID)
	return o.documents[ref.Kind][ref.ID]
}

// All makes the job run again at any change, so it is only for a plain rollout.Reader.
func (o *Objects) All() (
	services map[input.ID]*input.Service,
	secrets map[input.ID]*input.Secret,
	documents map[input.Kind]map[input.ID]*input.Document,
) {
	o.anyChange.Read(struct{}{})
	return o.services, o.secrets, o.documents
}

// KeyPair reports whether a TLS Secret exists, and why Envoy would refuse it.
func (o *Objects) KeyPair(id input.ID) (exists bool, fault error) {
	secret := o.Secret(id)
	if secret == nil || len(secret.Chain) == 0 {
		return false, nil
	}
	fault, known := o.keyPairs[id]
	if !known {
		fault = secret.Validate()
		o.keyPairs[id] = fault
	}
	return true, fault
}

// maxNames bounds the search for a name that was meant, which is made again at each new name.
const maxNames = 256

// Names lists the objects of a kind in a namespace, to suggest one. With no namespace it lists all Documents of
// the kind. It is empty if there are many.
func (o *Objects) Names(kind input.Kind, namespace string) []input.ID {
	list := allOf(kind, namespace)
	o.nameChanges.Read(list)
	if o.count(list) > maxNames {
		return nil
	}
	if namespace == "" {
		return slices.SortedFunc(maps.Keys(o.documents[kind]), input.ID.Compare)
	}
	var ids []input.ID
	for _, name := range slices.Sorted(maps.Keys(o.names[list])) {
		ids = append(ids, input.ID{Namespace: namespace, Name: name})
	}
	return ids
}

// allOf is the Ref that stands for all objects of a kind in a namespace.
func allOf(kind input.Kind, namespace string) input.Ref {
	return input.Ref{Kind: kind, ID: input.ID{Namespace: namespace}}
}

func (o *Objects) count(list input.Ref) int {
	if list.Namespace == "" {
		return len(o.documents[list.Kind])
	}
	return len(o.names[list])
}
