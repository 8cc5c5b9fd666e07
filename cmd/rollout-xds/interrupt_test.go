package main

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestCtrlCEndsACommandThatWaitsOnStdin(t *testing.T) {
	for _, args := range []string{"check", "plan", "render", "explain shop.test"} {
		t.Run(args, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, "rollout-xds", strings.Fields(args+" -f -")...)
			stdin, err := cmd.StdinPipe()
			if err != nil {
				t.Fatal(err)
			}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			// This is more than a pipe holds, so the command is reading by the time that it is written.
			if _, err := stdin.Write(make([]byte, 2<<20)); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Process.Signal(os.Interrupt); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != interrupted {
				t.Errorf("got %v, want exit status %d", err, interrupted)
			}
		})
	}
}
