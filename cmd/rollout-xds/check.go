package main

import (
	"github.com/spf13/cobra"
)

const unservedHint = "it does not name the plugin, and no served route leads to it (see --mesh-gateway and --gateway-class)"

func checkCommand() *cobra.Command {
	var manifests manifestFlags
	var strict bool
	cmd := &cobra.Command{
		Use:   "check -f FILE|FOLDER|-",
		Short: "Find Problems in manifests, with no cluster",
		Long:  "Finds what a server with the same flags would report, and steps that can never act.\nThe exit status is 1 if there is an error.",
		Example: `  rollout-xds check -f manifests/
  helm template ./chart | rollout-xds check --strict -f -
  rollout-xds check --config settings.yaml --mesh-gateway default -f manifests/ -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			in, err := manifests.load(cmd)
			if err != nil {
				return err
			}
			report, failures := in.Check(), 0
			for _, p := range report.Problems {
				if isError(p) {
					failures++
				}
			}
			if manifests.output.json {
				err = printJSON(cmd.OutOrStdout(), report)
			} else {
				out := printerTo(cmd.OutOrStdout())
				for _, p := range report.Problems {
					out.line(problemStyle(p), "%s", p)
				}
				for _, id := range report.Ignored {
					out.line(unstyled, "Rollout %s was not checked: %s", id, unservedHint)
				}
				checked := counted(len(report.Checked), "Rollout") + " among " + counted(report.Objects, "object")
				if !cmd.Flags().Changed("filename") {
					checked = "the settings"
				}
				out.line(bold, "Checked %s: %s, %s.", checked, counted(failures, "error"), counted(len(report.Problems)-failures, "warning"))
			}
			if err == nil && (failures > 0 || strict && len(report.Problems) > 0) {
				return errProblems
			}
			return err
		},
	}
	manifests.register(cmd)
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with status 1 on a warning too")
	return cmd
}
