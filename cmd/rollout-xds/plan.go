package main

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/internal/inspect"
	"github.com/rollout-xds/rollout-xds/rollout"
)

func planCommand() *cobra.Command {
	var manifests manifestFlags
	cmd := &cobra.Command{
		Use:   "plan -f FILE|FOLDER|-",
		Short: "Show the traffic at every step, with no cluster",
		Long:  "Shows where traffic goes during an update from a revision called old to one called new,\nonce each step's pods are ready.",
		Example: `  rollout-xds plan -f rollout.yaml
  kustomize build overlays/prod | rollout-xds plan -f - -o json`,
		Args: noFileArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			in, err := manifests.load(cmd)
			if err != nil {
				return err
			}
			plan := in.Plan()
			if manifests.output.json {
				return cmp.Or(printJSON(cmd.OutOrStdout(), plan), reportProblems(cmd, plan.Problems))
			}
			out := printerTo(cmd.OutOrStdout())
			for i, walk := range plan.Rollouts {
				if i > 0 {
					out.line(unstyled, "")
				}
				printWalk(out, walk)
			}
			if len(plan.Rollouts) == 0 {
				out.line(unstyled, "There is no Rollout among the manifests.")
			}
			return reportProblems(cmd, plan.Problems)
		},
	}
	manifests.register(cmd)
	return cmd
}

func printWalk(out statusPrinter, walk inspect.Walk) {
	out.line(bold, "%s", walk.ID)
	for _, at := range walk.Served {
		out.row(unstyled, "Hosts", "%s on gateway %s", hostsText(at.Hosts), at.Gateway)
	}
	if len(walk.Served) == 0 {
		out.row(yellow, "Hosts", "none: no gateway serves it with these flags")
	}
	for _, note := range walk.Notes {
		out.row(unstyled, "Note", "%s", note)
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSTEP\tACTION\tSPLIT\tROUTES")
	for _, row := range walk.Rows {
		cells := fmt.Sprintf("%s\t%s\t%s", row.Stage, harmless(row.Step), harmless(sharesText(row.Split)))
		if len(row.Managed) == 0 {
			fmt.Fprintln(table, cells+"\t")
		}
		for _, m := range row.Managed {
			action := "to new"
			if m.Kind == rollout.MirrorRoute {
				action = fmt.Sprintf("%g%% copied to new", m.Percent)
			}
			if !m.Live {
				action += ", but it has no pod"
			}
			fmt.Fprintf(table, "%s\t%s\n", cells, harmless(fmt.Sprintf("%s: %s: %s", m.Name, matchesText(m.Matches), action)))
			cells = "\t\t"
		}
	}
	_ = table.Flush() // A Builder takes any write.
	for line := range strings.Lines(text.String()) {
		out.line(unstyled, "%s", strings.TrimRight("  "+line, " \n"))
	}
}

func sharesText(shares []rollout.Share) string {
	var total float64
	for _, s := range shares {
		total += float64(s.Weight)
	}
	var parts []string
	for _, s := range shares {
		parts = append(parts, fmt.Sprintf("%s %.4g%%", s.Group, 100*float64(s.Weight)/total))
	}
	return strings.Join(parts, ", ")
}
