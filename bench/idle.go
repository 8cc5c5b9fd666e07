package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// idle waits until a process has done all that a write gave it to do, or has ended. Unlike settle it outlasts
// a watch's delay, seconds of work, and a wait for a core.
func idle(p *lab.Process) {
	const window = 15 * time.Millisecond
	for end := time.Now().Add(lab.Patience); p.Running() && time.Now().Before(end); {
		before := cpuTime(p)
		time.Sleep(window)
		if cpuTime(p)-before < window/100 && !runnable(p) {
			return
		}
	}
}

// runnable reports whether a thread of the process has a core, or waits for one.
func runnable(p *lab.Process) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID()))
	for _, thread := range threads {
		if stat, _ := os.ReadFile(thread); bytes.Contains(stat, []byte(") R ")) {
			return true
		}
	}
	return false
}
