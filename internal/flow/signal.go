package flow

import "hash/maphash"

// Signal stands for things that are kept outside the Graph, one for each key.
type Signal[K comparable] struct {
	graph  *Graph
	seed   maphash.Seed
	stages []*stage[K]
}

// NewSignal returns a Signal that no job has read yet.
func NewSignal[K comparable](g *Graph) *Signal[K] {
	return &Signal[K]{graph: g, seed: maphash.MakeSeed()}
}

// Keys makes a Signal a Source.
func (s *Signal[K]) Keys() *Signal[K] { return s }

func (s *Signal[K]) hash(key K) uint64 { return maphash.Comparable(s.seed, key) }

// Read says that the running job, if there is one, looks at the thing.
func (s *Signal[K]) Read(key K) {
	if s.graph.running != nil {
		s.graph.reads = append(s.graph.reads, s.hash(key))
	}
}

// Touch says that the thing has changed.
func (s *Signal[K]) Touch(key K) {
	for _, stage := range s.stages {
		stage.wake(key)
	}
	for _, j := range s.graph.readers[s.hash(key)] {
		j.wake()
	}
}
