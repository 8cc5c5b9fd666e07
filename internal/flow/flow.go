// Package flow recomputes only what a change touches, as a spreadsheet does.
//
// A stage is a function of one key, and a job is one call of it. A job reads Signals and Indexes, and
// adds to Indexes. The Graph records what it read, and runs it again when any of that changes. The
// new run's values then replace the old, and only values that differ wake other jobs.
//
// So a stage is written as if it ran once, on a fresh Graph. It must follow three rules:
//
//   - It looks at nothing that can change, but through a Signal or an Index.
//   - It does not rely on the order of values that different jobs added.
//   - No job depends on what it adds itself, directly or through others.
//
// Only one goroutine at a time may use a Graph, and all that belongs to it.
package flow

import "slices"

// Graph holds stages, and knows what each of their jobs has read. The zero value is ready for use.
type Graph struct {
	stages []interface{ drain() bool }
	// readers are by the hash of what they read. A collision costs only a needless run.
	readers map[uint64][]*job
	// running is nil between jobs. The slices hold what it has read and written so far.
	running *job
	reads   []uint64
	writes  []bucket
	runs    int
}

type job struct {
	wake   func()
	reads  []uint64
	writes []bucket
}

// Source is a Signal or an Index, whose keys are those of a stage's jobs.
type Source[K comparable] interface{ Keys() *Signal[K] }

type stage[K comparable] struct {
	graph   *Graph
	run     func(K)
	sources []*Signal[K]
	// jobs holds only those that wrote something, or read more than their own key.
	jobs   map[K]*job
	queue  []K
	queued map[K]bool
}

// Each adds a stage. It runs for a key whenever a source changes there, so also once nothing is left under it.
func Each[K comparable](g *Graph, run func(K), sources ...Source[K]) {
	s := newStage(g, run)
	for _, source := range sources {
		signal := source.Keys()
		signal.stages = append(signal.stages, s)
		s.sources = append(s.sources, signal)
	}
}

// Once adds a stage that has a single job.
func Once(g *Graph, run func()) {
	newStage(g, func(struct{}) { run() }).wake(struct{}{})
}

func newStage[K comparable](g *Graph, run func(K)) *stage[K] {
	s := &stage[K]{graph: g, run: run, jobs: map[K]*job{}}
	g.stages = append(g.stages, s)
	return s
}

// Run works until no job is due. Earlier stages go first, so add each after those that it reads.
func (g *Graph) Run() {
	for i := 0; i < len(g.stages); {
		if g.stages[i].drain() {
			i = 0
		} else {
			i++
		}
	}
}

// Size counts the things that some job has read.
func (g *Graph) Size() int { return len(g.readers) }

// Runs counts the jobs that have been run, as a measure of work.
func (g *Graph) Runs() int { return g.runs }

func (s *stage[K]) wake(key K) {
	if s.queued[key] {
		return
	}
	if s.queued == nil {
		s.queued = map[K]bool{}
	}
	s.queued[key] = true
	s.queue = append(s.queue, key)
}

// drain reports whether any job was due.
func (s *stage[K]) drain() bool {
	if len(s.queue) == 0 {
		return false
	}
	for len(s.queue) > 0 {
		key := s.queue[0]
		s.queue = s.queue[1:]
		delete(s.queued, key)
		s.runJob(key)
	}
	s.queue = nil
	s.queued = nil
	return true
}

func (s *stage[K]) runJob(key K) {
	g, j := s.graph, s.jobs[key]
	if j == nil {
		j = &job{wake: func() { s.wake(key) }}
	}
	g.running = j
	g.runs++
	s.run(key)
	g.running = nil

	// A source wakes the stage by itself, which saves a record for each job.
	for _, source := range s.sources {
		own := source.hash(key)
		g.reads = slices.DeleteFunc(g.reads, func(read uint64) bool { return read == own })
	}
	g.keepReads(j)
	g.keepWrites(j)
	if len(j.reads)+len(j.writes) == 0 {
		delete(s.jobs, key)
	} else {
		s.jobs[key] = j
	}
}

// keepReads touches only the records that differ, as thousands of jobs may read one thing.
func (g *Graph) keepReads(j *job) {
	slices.Sort(g.reads)
	reads := slices.Clone(slices.Compact(g.reads))
	g.reads = g.reads[:0]
	if g.readers == nil {
		g.readers = map[uint64][]*job{}
	}
	for _, read := range j.reads {
		if _, still := slices.BinarySearch(reads, read); still {
			continue
		}
		g.readers[read] = slices.DeleteFunc(g.readers[read], func(other *job) bool { return other == j })
		if len(g.readers[read]) == 0 {
			delete(g.readers, read)
		}
	}
	for _, read := range reads {
		if _, before := slices.BinarySearch(j.reads, read); !before {
			g.readers[read] = append(g.readers[read], j)
		}
	}
	j.reads = reads
}

func (g *Graph) keepWrites(j *job) {
	for _, b := range j.writes {
		b.replace(j)
	}
	for _, b := range g.writes {
		b.add(j)
	}
	j.writes = slices.Clone(g.writes)
	clear(g.writes)
	g.writes = g.writes[:0]
}
