package lab

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// T is the part of [testing.TB] that the lab uses.
type T interface {
	Name() string
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Patience is how long anything is waited for. It is long, as only a failure ever uses it up.
const Patience = 2 * time.Minute

// Await polls until check returns nil. If it never does, its last error explains the failure.
func Await(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if errors.As(err, new(hopeless)) || time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// Until is [Await] for a condition that has nothing to explain.
func Until(t T, what string, done func() bool) {
	t.Helper()
	Await(t, what, func() error {
		if done() {
			return nil
		}
		return errors.New("it never happened")
	})
}

// hopeless ends an Await at once.
type hopeless struct{ error }

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// TempDir makes a folder that is removed at the end, unless there was a failure to look into.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lab-")
	must(t, err)
	t.Cleanup(func() {
		if !t.Failed() {
			_ = os.RemoveAll(dir)
		}
	})
	return dir
}

// WriteFile replaces a file in one step, so that no reader sees half of it, and returns its path.
func WriteFile(t T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	draft := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".tmp")
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(draft, []byte(content), 0o600))
	must(t, os.Rename(draft, path))
	return path
}

// Main runs a plain program with a T, cleans up and exits: with status 1 if the T failed.
// SIGINT and SIGTERM clean up too, so a program that is to stay up ends with "select {}".
func Main(run func(T)) {
	p := new(program)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		os.Exit(p.finish())
	}()
	run(p)
	os.Exit(p.finish())
}

// program is the T of whatever outlives a test.
type program struct {
	failed, ending atomic.Bool
	mu             sync.Mutex
	cleanups       []func()
}

func (*program) Name() string       { return "lab" }
func (*program) Helper()            {}
func (p *program) Failed() bool     { return p.failed.Load() }
func (p *program) Cleanup(f func()) { p.mu.Lock(); p.cleanups = append(p.cleanups, f); p.mu.Unlock() }

func (*program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *program) Errorf(format string, args ...any) {
	p.failed.Store(true)
	p.Logf(format, args...)
}

func (p *program) Fatalf(format string, args ...any) {
	// What is still running while the lab is taken down is bound to fail, and has nothing to report.
	if !p.ending.Load() {
		p.Errorf(format, args...)
	}
	os.Exit(p.finish())
}

// finish runs the cleanups and returns the exit status. A second caller, be it a cleanup that
// failed, carries on with those that are left.
func (p *program) finish() int {
	p.ending.Store(true)
	for {
		p.mu.Lock()
		if len(p.cleanups) == 0 {
			p.mu.Unlock()
			break
		}
		f := p.cleanups[len(p.cleanups)-1]
		p.cleanups = p.cleanups[:len(p.cleanups)-1]
		p.mu.Unlock()
		f()
	}
	if p.Failed() {
		return 1
	}
	return 0
}
