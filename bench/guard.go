package main

import (
	"sync/atomic"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// memoryCap is in MiB.
const memoryCap = 1024

// guard ends a process whose resident memory passes the cap, as a container's limit would.
// An rlimit counts address space, of which Go reserves far more than it uses.
type guard struct {
	process *lab.Process
	limit   int64
	done    chan struct{}
	// highest is in MiB, and cpu in nanoseconds. Both outlast the process.
	highest, cpu atomic.Int64
}

// startGuard watches the process until it ends. The limit is in MiB.
func startGuard(p *lab.Process, limit int64) *guard {
	g := &guard{process: p, limit: limit, done: make(chan struct{})}
	go func() {
		defer close(g.done)
		for ; p.Running(); time.Sleep(5 * time.Millisecond) {
			if used, err := readMemory(p, peak); err == nil {
				g.highest.Store(int64(used))
				g.cpu.Store(max(g.cpu.Load(), int64(cpuTime(p))))
			}
			if g.highest.Load() > g.limit {
				p.Kill()
			}
		}
	}()
	return g
}

// end kills the process, and says in a word what had become of it, given the error of the last wait for it.
func (g *guard) end(err error) (fate string) {
	// A connection breaks a moment before its process is seen to have ended.
	if err != nil {
		time.Sleep(100 * time.Millisecond)
	}
	running := g.process.Running()
	g.process.Kill()
	<-g.done
	switch {
	case g.highest.Load() > g.limit:
		return "over the cap"
	case !running:
		return "died"
	case err != nil:
		return "stuck"
	default:
		return ""
	}
}

func (g *guard) peak(name string) figure { return figure{name, float64(g.highest.Load()), "MiB"} }
