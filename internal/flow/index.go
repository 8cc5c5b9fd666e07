package flow

import (
	"reflect"
	"slices"
)

// Index holds the values that jobs have added under each key. A value must not change once it is added.
type Index[K comparable, V any] struct {
	// values is touched by any change under a key, and presence only by its first value and its last.
	values, presence *Signal[K]
	cells            map[K]*cell[K, V]
	// pending are the running job's values. They count once it has ended.
	pending map[*cell[K, V]][]V
}

// NewIndex returns an empty Index.
func NewIndex[K comparable, V any](g *Graph) *Index[K, V] {
	return &Index[K, V]{values: NewSignal[K](g), presence: NewSignal[K](g), cells: map[K]*cell[K, V]{}}
}

// bucket is a cell of any Index. Its methods take in what a job added.
type bucket interface {
	// replace is for a job that had values here before, and add for one that may not have.
	replace(*job)
	add(*job)
}

type cell[K comparable, V any] struct {
	index *Index[K, V]
	key   K
	// Each job's entries lie together.
	entries []entry[V]
}

type entry[V any] struct {
	by    *job
	value V
}

// Keys makes an Index a Source.
func (x *Index[K, V]) Keys() *Signal[K] { return x.values }

// Add may be called only by a job.
func (x *Index[K, V]) Add(key K, value V) {
	c := x.cells[key]
	if c == nil {
		c = &cell[K, V]{index: x, key: key}
		x.cells[key] = c
	}
	if x.pending == nil {
		x.pending = map[*cell[K, V]][]V{}
	}
	if x.pending[c] == nil {
		g := x.values.graph
		g.writes = append(g.writes, c)
	}
	x.pending[c] = append(x.pending[c], value)
}

// Get returns a new slice, in which each job's values are in the order in which it added them.
func (x *Index[K, V]) Get(key K) []V {
	x.values.Read(key)
	entries := x.entries(key)
	values := slices.Grow([]V(nil), len(entries))
	for _, e := range entries {
		values = append(values, e.value)
	}
	return values
}

// One is Get for a key that has at most one value. It is zero if there is none.
func (x *Index[K, V]) One(key K) (value V) {
	x.values.Read(key)
	if entries := x.entries(key); len(entries) > 0 {
		return entries[0].value
	}
	return value
}

// Len counts the values under a key.
func (x *Index[K, V]) Len(key K) int {
	x.values.Read(key)
	return x.Guess(key)
}

// Has is cheaper than Len, as the job is not run again while some value stays.
func (x *Index[K, V]) Has(key K) bool {
	x.presence.Read(key)
	return x.Guess(key) > 0
}

// Guess is Len with no record of the look. It may choose among ways to a result, but not the result.
func (x *Index[K, V]) Guess(key K) int { return len(x.entries(key)) }

func (x *Index[K, V]) entries(key K) []entry[V] {
	if c := x.cells[key]; c != nil {
		return c.entries
	}
	return nil
}

func (c *cell[K, V]) replace(j *job) {
	start := slices.IndexFunc(c.entries, func(e entry[V]) bool { return e.by == j })
	end := start
	for end < len(c.entries) && c.entries[end].by == j {
		end++
	}
	values := c.take()
	same := func(e entry[V], value V) bool { return reflect.DeepEqual(e.value, value) }
	if !slices.EqualFunc(c.entries[start:end], values, same) {
		c.splice(start, end, j, values)
	}
}

func (c *cell[K, V]) add(j *job) {
	if values := c.take(); len(values) > 0 {
		c.splice(len(c.entries), len(c.entries), j, values)
	}
}

func (c *cell[K, V]) take() []V {
	x := c.index
	values := x.pending[c]
	delete(x.pending, c)
	return values
}

func (c *cell[K, V]) splice(start, end int, j *job, values []V) {
	x, wasEmpty := c.index, len(c.entries) == 0
	entries := make([]entry[V], len(values))
	for i, value := range values {
		entries[i] = entry[V]{j, value}
	}
	c.entries = slices.Replace(c.entries, start, end, entries...)
	x.values.Touch(c.key)
	if wasEmpty || len(c.entries) == 0 {
		x.presence.Touch(c.key)
	}
	if len(c.entries) == 0 {
		delete(x.cells, c.key)
	}
}
