package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/internal/admin"
)

func statusCommand() *cobra.Command {
	var (
		servers serverFlags
		output  outputFlag
		watch   bool
	)
	cmd := &cobra.Command{
		Use:   "status [[NAMESPACE/]ROLLOUT]",
		Short: "Show the live split and routes, and which proxy is behind or rejecting",
		Long:  "Shows what a running server serves. The exit status is 1 if there is an error Problem.",
		Example: `  rollout-xds status
  rollout-xds status shop/cart -w
  rollout-xds status --server https://localhost:18080 --tls-ca ca.crt --token-file token -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := servers.client()
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			view := statusView{client: client, args: args, json: output.json, terminal: isTerminal(out)}
			if watch {
				return view.watch(cmd.Context(), out)
			}
			report, err := view.fetch(cmd.Context())
			if err != nil {
				return errors.New(harmless(err.Error()))
			}
			return cmp.Or(view.print(out, report), statusExit(report))
		},
	}
	servers.register(cmd)
	output.register(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "print again at each change, until interrupted")
	return cmd
}

// statusView fetches and prints the report. args has the name of a Rollout, or nothing.
type statusView struct {
	client         *admin.Client
	args           []string
	json, terminal bool
}

func (v statusView) print(out io.Writer, report admin.Report) error {
	if v.json {
		return printJSON(out, report)
	}
	newPrinter(out, v.terminal).report(report)
	return nil
}

// watch prints the report again whenever it changes. It outlasts a server's restart: a failure is shown
// like any other change.
func (v statusView) watch(ctx context.Context, out io.Writer) error {
	shown := ""
	for {
		report, fetchErr := v.fetch(ctx)
		if ctx.Err() != nil {
			return nil
		}
		screen, err := v.screen(report, fetchErr)
		if err != nil {
			return err
		}
		if screen != shown {
			if _, err := io.WriteString(out, v.separator(shown == "")+screen); err != nil {
				return err
			}
			shown = screen
		}
		select {
		case <-ctx.Done():
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// screen is what watch shows for the result of one fetch.
func (v statusView) screen(report admin.Report, fetchErr error) (string, error) {
	var text strings.Builder
	var err error
	switch {
	case fetchErr == nil:
		stopClocks(report)
		err = v.print(&text, report)
	case v.json:
		err = printJSON(&text, map[string]string{"error": fetchErr.Error()})
	default:
		fmt.Fprintln(&text, harmless(fetchErr.Error()))
	}
	return text.String(), err
}

// separator is what watch writes before a screen.
func (v statusView) separator(first bool) string {
	const clearScreen = "\x1b[H\x1b[2J"
	switch {
	case v.json:
		return ""
	case v.terminal:
		return clearScreen
	case first:
		return ""
	}
	return "---\n"
}

// stopClocks clears the times that move by themselves, which would make every fetch look like a change.
func stopClocks(report admin.Report) {
	for i := range report.Replicas {
		report.Replicas[i].ServingSeconds = 0
	}
	for i := range report.Proxies {
		report.Proxies[i].Heard = time.Time{}
	}
	for i, r := range report.Rollouts {
		report.Rollouts[i].Notice.At = time.Time{}
		for j := range r.Behind {
			r.Behind[j].Heard = time.Time{}
		}
	}
}

// fetch gets the report, cut down to the Rollout that was named, if any.
func (v statusView) fetch(ctx context.Context) (admin.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	report, err := v.client.Report(ctx)
	if err != nil || len(v.args) == 0 {
		return report, err
	}
	return onlyNamed(report, v.args[0])
}

// onlyNamed cuts a report down to the Rollout with this NAME or NAMESPACE/NAME.
func onlyNamed(report admin.Report, name string) (admin.Report, error) {
	var found []admin.Rollout
	var names []string
	for _, r := range report.Rollouts {
		if r.Name == name || r.String() == name {
			found = append(found, r)
			names = append(names, r.String())
		}
	}
	switch len(found) {
	case 0:
		if !slices.ContainsFunc(report.Replicas, func(r admin.Replica) bool { return r.Ready }) {
			return report, fmt.Errorf("no replica is in sync with its source of objects, so %s is not known", name)
		}
		return report, fmt.Errorf("no Rollout %s is served; `status` with no name lists those that are", name)
	case 1:
		return report.Only(found[0]), nil
	}
	return report, fmt.Errorf("several Rollouts are named %s; say which: %s", name, strings.Join(names, ", "))
}

func statusExit(report admin.Report) error {
	problems := slices.Clone(report.Problems)
	for _, r := range report.Rollouts {
		problems = append(problems, r.Problems...)
	}
	return problemsExit(problems)
}
