package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/telemetry"
)

func tokenCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "token NAMESPACE",
		Short: "Print the token for one namespace's analysis",
		Long: `Print a token that opens /v1/rollouts/NAMESPACE/NAME/analysis and nothing else.

It is derived from the admin token, so it changes when that does.`,
		Example: `  kubectl create secret generic rollout-xds-analysis -n shop \
    --from-literal=token="$(rollout-xds token shop --token-file admin-token)"`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if faults := validation.IsDNS1123Label(args[0]); len(faults) > 0 {
				return usagef("%q is not the name of a namespace: %s", args[0], faults[0])
			}
			if file == "" {
				return usagef("--token-file must name the file with the admin token")
			}
			token, err := admin.LoadToken(file)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), telemetry.AnalysisToken(token.Current(), args[0]))
			return err
		},
	}
	cmd.Flags().StringVar(&file, "token-file", "", "file with the admin token, as given to serve; /dev/stdin reads a pipe")
	return cmd
}
