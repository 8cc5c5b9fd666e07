package main

import (
	"slices"
	"sync"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// scope is a T that can end before the run does, so that what one case starts does not weigh on the next.
type scope struct {
	lab.T
	mu       sync.Mutex
	cleanups []func()
}

func (s *scope) Cleanup(f func()) {
	once := sync.OnceFunc(f)
	s.T.Cleanup(once)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, once)
}

func (s *scope) end() {
	s.mu.Lock()
	cleanups := slices.Clone(s.cleanups)
	s.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}
