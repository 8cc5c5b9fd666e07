// Command rollout-xds is an Envoy control plane for Argo Rollouts.
//
// Each subcommand has a file of its name. serve.go is where the parts of the server are put together.
// The other files hold flags that several subcommands share, and the printing of text.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
)

// usageError is a wrong command line: exit status 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errProblems gives exit status 1 once a command has printed what it found.
var errProblems = errors.New("problems found")

// interrupted is the exit status that a shell gives for Ctrl-C.
const interrupted = 130

// exitOnInterrupt are the commands that Ctrl-C ends on the spot. They have nothing to wind down, and
// neither a read of stdin nor the Planner heeds a context.
var exitOnInterrupt = []string{"check", "plan", "render", "explain"}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "rollout-xds",
		Short:         "An Envoy control plane for Argo Rollouts",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		bootstrapCommand(),
		drainCommand(),
		certsCommand(),
		copyCommand(),
		pluginCommand(),
		statusCommand(),
		checkCommand(),
		planCommand(),
		renderCommand(),
		explainCommand(),
		serveCommand(),
		tokenCommand(),
		versionCommand(),
	)
	return root
}

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	root := rootCommand()
	// cobra does not tell its own errors from a command's, but all of them come before RunE.
	started := false
	for _, cmd := range root.Commands() {
		runE := cmd.RunE
		if runE == nil {
			continue
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started = true
			if slices.Contains(exitOnInterrupt, cmd.Name()) {
				cancelExit := context.AfterFunc(ctx, func() { os.Exit(interrupted) })
				defer cancelExit()
			}
			return runE(cmd, args)
		}
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errProblems):
		return 1
	case !started || errors.As(err, &usageError{}):
		fmt.Fprintf(os.Stderr, "rollout-xds: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return 2
	default:
		fmt.Fprintf(os.Stderr, "rollout-xds: %v\n", err)
		return 1
	}
}
