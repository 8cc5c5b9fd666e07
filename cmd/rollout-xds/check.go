package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/internal/inspect"
	"github.com/rollout-xds/rollout-xds/rollout"
)

type checkFlags struct {
	manifests manifestFlags
	strict    bool
	ignore    []string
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
	cmd.Flags().StringSliceVar(&f.ignore, "ignore", nil, "leave out the Problems with this `CODE`; repeatable")
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("ignore", cobra.FixedCompletions(inspect.Codes(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command) error {
	ignore, err := f.ignoredCodes()
	if err != nil {
		return err
	}
	in, err := f.manifests.load(cmd)
	if err != nil {
		return err
	}
	istio, err := f.manifests.gateways.istioOptions(nil)
	if err != nil {
		return err
	}
	report := in.Check(inspect.CheckOptions{IstioGateways: istio.Workloads, Ignore: ignore})
	if f.manifests.output.json {
		err = printJSON(cmd.OutOrStdout(), report)
	} else {
		f.print(printerTo(cmd.OutOrStdout()), report)
	}
	if err == nil && (slices.ContainsFunc(report.Problems, isError) || f.strict && len(report.Problems) > 0) {
		return errProblems
	}
	return err
}

func (f *checkFlags) ignoredCodes() (codes []rollout.Code, err error) {
	for _, code := range f.ignore {
		if slices.Contains(inspect.Codes(), code) {
			codes = append(codes, rollout.Code(code))
		} else if near := rollout.Nearest(code, inspect.Codes()); near != "" {
			return nil, usagef("--ignore %q: no Problem has this code; did you mean %q?", code, near)
		} else {
			return nil, usagef("--ignore %q: no Problem has this code; give the word that follows error or warning in a message", code)
		}
	}
	return codes, nil
}

func (f *checkFlags) print(out statusPrinter, report inspect.Report) {
	failures := 0
	for _, p := range report.Problems {
		out.line(problemStyle(p), "%s", p)
		if isError(p) {
			failures++
		}
	}
	checked := counted(len(report.Checked), "Rollout") + " among " + counted(report.Objects, "object")
	if len(f.manifests.files) == 0 {
		checked = "the settings"
	} else if report.Settings != "" {
		checked += ", and the chart's settings"
	}
	found := counted(failures, "error") + ", " + counted(len(report.Problems)-failures, "warning")
	if len(f.ignore) > 0 {
		found += fmt.Sprintf(", %d ignored", len(report.IgnoredProblems))
	}
	out.line(bold, "Checked %s: %s.", checked, found)
}
