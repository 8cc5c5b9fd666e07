package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"
)

// outputFlag is the -o of commands that report.
type outputFlag struct{ json bool }

func (o *outputFlag) register(cmd *cobra.Command) {
	cmd.Flags().VarP(o, "output", "o", "text or json")
	completeFlag(cmd, "output", "text", "json")
}

// completeFlag has the shell offer these values for a flag, and no file names.
func completeFlag(cmd *cobra.Command, flag string, values ...string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

func (o *outputFlag) Type() string { return "format" }

func (o *outputFlag) String() string {
	if o.json {
		return "json"
	}
	return "text"
}

func (o *outputFlag) Set(value string) error {
	if value != "text" && value != "json" {
		return errors.New("use text or json")
	}
	o.json = value == "json"
	return nil
}

func printJSON[T any](w io.Writer, value T) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(value)
}
