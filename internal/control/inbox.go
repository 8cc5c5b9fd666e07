package control

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
)

// inbox is the Loop's watch.Sink. It merges what arrives while a turn is under way.
type inbox struct {
	wake chan struct{}
	mu   sync.Mutex
	mail mail
	// gateways are those of the last turn.
	gateways atomic.Pointer[[]rollout.Gateway]
}

type mail struct {
	// objects holds nil for one that was deleted, and since is when the first came.
	objects         map[rollout.Ref]rollout.Object
	since           time.Time
	problemsChanged bool
	// together says that a batch had several objects, which must take effect as one.
	together bool

	// The rest is kept from turn to turn.
	listed, synced   bool
	blind            bool
	settings         *settings.File
	sourceProblems   []rollout.Problem
	settingsProblems []rollout.Problem
}

// kept is what stays for the next turn.
func (m mail) kept() mail {
	m.objects = nil
	m.since = time.Time{}
	m.problemsChanged = false
	m.together = false
	return m
}

func (in *inbox) post(edit func(*mail)) {
	in.mu.Lock()
	edit(&in.mail)
	in.mu.Unlock()
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// take hands out nothing before the first sync: a Plan made from part of the objects would delete live config.
func (in *inbox) take() (mail, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	m := in.mail
	if m.listed {
		in.mail = m.kept()
	}
	return m, m.listed
}

func (in *inbox) Apply(batch watch.Batch) {
	in.post(func(m *mail) {
		if m.objects == nil {
			m.objects, m.since = map[rollout.Ref]rollout.Object{}, time.Now()
		}
		m.together = m.together || len(batch.Put)+len(batch.Delete) > 1
		for _, ref := range batch.Delete {
			m.objects[ref] = nil
		}
		for _, object := range batch.Put {
			m.objects[object.Metadata().Ref] = object
		}
	})
}

func (in *inbox) Synced(synced bool) {
	in.post(func(m *mail) { m.listed, m.synced = m.listed || synced, synced })
}

// Blind says whether the source has stopped following Pods.
func (in *inbox) Blind(blind bool) {
	in.post(func(m *mail) { m.blind = blind })
}

// Secrets lists those that listeners name, for a source that cannot list them all.
func (in *inbox) Secrets() (ids []rollout.ID) {
	gateways := in.gateways.Load()
	if gateways == nil {
		return nil
	}
	for _, g := range *gateways {
		for _, ref := range g.Needs {
			if ref.Kind == rollout.KindSecret {
				ids = append(ids, ref.ID)
			}
		}
	}
	return ids
}

func (in *inbox) Problems(problems []rollout.Problem) {
	in.post(func(m *mail) { m.sourceProblems, m.problemsChanged = problems, true })
}
