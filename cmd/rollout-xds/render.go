package main

import (
	"cmp"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/internal/inspect"
)

func renderCommand() *cobra.Command {
	var manifests manifestFlags
	var stage inspect.Stage
	cmd := &cobra.Command{
		Use:   "render -f FILE|FOLDER|-",
		Short: "Print the xDS resources, with no cluster",
		Long:  "Prints what each gateway's proxies would be sent, as YAML or JSON. Private keys are left out.",
		Example: `  rollout-xds render -f manifests/ --step 2
  rollout-xds render -f manifests/ --config settings.yaml -o json`,
		Args: noFileArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			in, err := manifests.load(cmd)
			if err != nil {
				return err
			}
			rendering, err := in.Render(stage)
			if err != nil {
				return stepError(cmd, in, stage, err)
			}
			if manifests.output.json {
				return cmp.Or(printJSON(cmd.OutOrStdout(), rendering), reportProblems(cmd, rendering.Problems))
			}
			text, err := yaml.Marshal(inspect.Rendering{Gateways: rendering.Gateways})
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return cmp.Or(err, reportProblems(cmd, rendering.Problems))
		},
	}
	manifests.register(cmd)
	registerStep(cmd, &stage)
	return cmd
}
