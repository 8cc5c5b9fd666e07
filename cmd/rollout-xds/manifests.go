package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rollout-xds/rollout-xds/internal/inspect"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// manifestFlags name the input of the offline commands, and take serve's flags that shape the routes.
type manifestFlags struct {
	files    []string
	config   string
	gateways gatewayFlags
	output   outputFlag
}

func (f *manifestFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.files, "filename", "f", nil, "a `FILE` or folder of manifests, or - for stdin; repeatable")
	cmd.Flags().StringVar(&f.config, "config", "", "the server's `FILE` of settings per gateway")
	// These fail only for a flag that does not exist.
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	f.gateways.register(cmd)
	f.output.register(cmd)
}

func (f *manifestFlags) load(cmd *cobra.Command) (*inspect.Input, error) {
	if len(f.files) == 0 && (f.config == "" || cmd.Name() != "check") {
		return nil, usagef("name the manifests with -f FILE, -f FOLDER or -f -")
	}
	options, err := f.gateways.options()
	if err != nil {
		return nil, err
	}
	return inspect.Load(f.files, cmd.InOrStdin(), f.config, options), nil
}

func registerStep(cmd *cobra.Command, stage *inspect.Stage) {
	cmd.Flags().TextVar(stage, "step", inspect.AsWritten, "the `STEP` to look at: its index from 0, or before, promoted or aborted (default: the manifests' status, else before)")
	_ = cmd.RegisterFlagCompletionFunc("step", cobra.FixedCompletions([]string{"before", "0", "promoted", "aborted"}, cobra.ShellCompDirectiveNoFileComp))
}

// stepError blames a missing step on a file that cannot be read, if there is one.
func stepError(cmd *cobra.Command, in *inspect.Input, stage inspect.Stage, err error) error {
	if !errors.Is(err, inspect.ErrNoSuchStep) {
		return err
	} else if err := reportProblems(cmd, in.Unread()); err != nil {
		return err
	}
	return usagef("--step %s: %w", stage, err)
}

func printerTo(out io.Writer) statusPrinter {
	file, ok := out.(*os.File)
	return statusPrinter{out, ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == ""}
}

func isError(p rollout.Problem) bool { return p.Severity == rollout.Error }

// reportProblems prints Problems beside a command's result, and fails if one is an error.
func reportProblems(cmd *cobra.Command, problems []rollout.Problem) error {
	for _, p := range problems {
		printerTo(cmd.ErrOrStderr()).line(problemStyle(p), "%s", p)
	}
	if slices.ContainsFunc(problems, isError) {
		return errProblems
	}
	return nil
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
