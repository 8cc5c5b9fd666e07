package main

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/internal/inspect"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func planCommand() *cobra.Command {
	var manifests manifestFlags
	cmd := &cobra.Command{
		Use:   "plan -f FILE|FOLDER|-",
		Short: "Show the traffic at every step, with no cluster",
		Long: "Shows where traffic goes during an update from a revision called old to one called new,\n" +
			"once each step's pods are ready.",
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
	out.hosts(walk.Served)
	if len(walk.Served) == 0 {
		out.row(yellow, "Hosts", "none: no gateway serves it with these flags")
	}
	out.policies(walk.Policies)
	out.backends(walk.Backends)
	for _, note := range walk.Notes {
		out.row(unstyled, "Note", "%s", note)
	}
	printSteps(out, walk)
}

// printSteps prints a table with a line for each step, and more if it has several managed routes.
func printSteps(out statusPrinter, walk inspect.Walk) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSTEP\tACTION\tSPLIT"+safeguardCells(walk, "GUARD", "RESCUE")+"\tROUTES")
	for _, row := range walk.Rows {
		cells := fmt.Sprintf("%s\t%s\t%s", row.Stage, harmless(row.Step), harmless(sharesText(row.Split)))
		cells += safeguardCells(walk, trialText(row.Trial), rescuedText(walk, row))
		if len(row.Managed) == 0 {
			fmt.Fprintln(table, cells+"\t")
		}
		for _, route := range row.Managed {
			fmt.Fprintf(table, "%s\t%s\n", cells, harmless(managedRouteText(route, "new", "but it has no pod")))
			cells = "\t\t" + safeguardCells(walk, "", "")
		}
	}
	_ = table.Flush() // A Builder takes any write.
	for line := range strings.Lines(text.String()) {
		out.line(unstyled, "%s", strings.TrimRight("  "+line, " \n"))
	}
}

// safeguardCells has a cell for each of the two that the Rollout's config has.
func safeguardCells(walk inspect.Walk, guard, rescue string) string {
	cells := ""
	if walk.Guard != nil {
		cells += "\t" + guard
	}
	if walk.Rescue != nil {
		cells += "\t" + rescue
	}
	return cells
}

func trialText(trial *traffic.Trial) string {
	if trial == nil {
		return "-"
	}
	text := "judges errors"
	if trial.Kind == traffic.SideBySide {
		text = "compares"
	}
	if trial.ReportsOnly != "" {
		text += ", only reports"
	}
	return text
}

func rescuedText(walk inspect.Walk, row inspect.Row) string {
	if !row.Rescued {
		return "-"
	}
	return strings.Join(walk.Rescue.Methods, ", ")
}

func sharesText(shares []traffic.Share) string {
	total := totalWeight(shares)
	var parts []string
	for _, s := range shares {
		parts = append(parts, fmt.Sprintf("%s %.4g%%", s.Group, 100*float64(s.Weight)/total))
	}
	return strings.Join(parts, ", ")
}
