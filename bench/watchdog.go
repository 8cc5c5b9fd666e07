package main

import (
	"sync/atomic"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// memoryCap is in MiB.
const memoryCap = 1024

// watchdog ends a process whose resident memory passes the cap, as a container's limit would.
// An rlimit counts address space, of which Go reserves far more than it uses.
type watchdog struct {
	process *lab.Process
	limit   int64
	done    chan struct{}
	// highest is in MiB, and cpu in nanoseconds. Both outlast the process.
	highest, cpu atomic.Int64
}

// startWatchdog watches the process until it ends. The limit is in MiB.
func startWatchdog(p *lab.Process, limit int64) *watchdog {
	w := &watchdog{process: p, limit: limit, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		for ; p.Running(); time.Sleep(5 * time.Millisecond) {
			if used, err := readMemory(p, peak); err == nil {
				w.highest.Store(int64(used))
				w.cpu.Store(max(w.cpu.Load(), int64(cpuTime(p))))
			}
			if w.highest.Load() > w.limit {
				p.Kill()
			}
		}
	}()
	return w
}

// end kills the process, and says in a word what had become of it, given the error of the last wait for it.
func (w *watchdog) end(err error) (fate string) {
	// A connection breaks a moment before its process is seen to have ended.
	if err != nil {
		time.Sleep(100 * time.Millisecond)
	}
	running := w.process.Running()
	w.process.Kill()
	<-w.done
	switch {
	case w.highest.Load() > w.limit:
		return "over the cap"
	case !running:
		return "died"
	case err != nil:
		return "stuck"
	default:
		return ""
	}
}

func (w *watchdog) peak(name string) figure { return figure{name, float64(w.highest.Load()), "MiB"} }
