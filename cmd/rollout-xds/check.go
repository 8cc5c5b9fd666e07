package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/internal/inspect"
	"github.com/rollout-xds/rollout-xds/internal/report"
)

type checkFlags struct {
	manifests manifestFlags
	strict    bool
}

func checkCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check -f FILE|FOLDER|-",
		Short: "Find Problems in manifests, with no cluster",
		Long: "Finds what a server with the same flags would report, what Argo would refuse, steps that can never act,\n" +
			"and what no gateway serves. The exit status is 1 if there is an error.",
		Example: `  rollout-xds check -f manifests/
  helm template ./chart | rollout-xds check --strict -n prod --ignore CertificateRefInvalid -f -
  rollout-xds check --config settings.yaml --mesh-gateway default -f manifests/ -o json`,
		Args: noFileArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.manifests.register(cmd)
	cmd.Flags().BoolVar(&f.strict, "strict", false, "exit with status 1 on a warning too")
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command) error {
	in, options, err := f.manifests.read(cmd)
	if err != nil {
		return err
	}
	result := in.Check(options)
	if f.manifests.output.json {
		err = printJSON(cmd.OutOrStdout(), result)
	} else {
		f.print(printerTo(cmd.OutOrStdout()), result)
	}
	if err != nil {
		return err
	}
	failsStrict := f.strict && len(result.Problems) > 0
	if failsStrict || report.HasError(result.Problems) {
		return errProblems
	}
	return nil
}

func (f *checkFlags) print(out statusPrinter, result inspect.Report) {
	failures := 0
	for _, p := range result.Problems {
		out.line(problemStyle(p), "%s", p)
		if report.IsError(p) {
			failures++
		}
	}
	checked := counted(len(result.Checked), "Rollout") + " among " + counted(result.Objects, "object")
	if len(f.manifests.files) == 0 {
		checked = "the settings"
	} else if result.Settings != "" {
		checked += ", and the chart's settings"
	}
	found := counted(failures, "error") + ", " + counted(len(result.Problems)-failures, "warning")
	if len(f.manifests.ignore) > 0 {
		found += fmt.Sprintf(", %d ignored", len(result.IgnoredProblems))
	}
	out.line(bold, "Checked %s: %s.", checked, found)
}
