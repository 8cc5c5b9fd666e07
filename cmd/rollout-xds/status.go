package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout"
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
			file, ok := out.(*os.File)
			view := statusView{client: client, args: args, json: output.json}
			view.terminal = ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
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

type statusView struct {
	client         *admin.Client
	args           []string
	json, terminal bool
}

func (v statusView) print(out io.Writer, report admin.Report) error {
	if v.json {
		return printJSON(out, report)
	}
	statusPrinter{out, v.terminal && os.Getenv("NO_COLOR") == ""}.report(report)
	return nil
}

// watch outlasts a server's restart: a failure is shown like any other change.
func (v statusView) watch(ctx context.Context, out io.Writer) error {
	for shown := ""; ; {
		var screen strings.Builder
		report, err := v.fetch(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			stopClocks(report)
			err = v.print(&screen, report)
		case v.json:
			err = printJSON(&screen, map[string]string{"error": err.Error()})
		default:
			_, err = fmt.Fprintln(&screen, harmless(err.Error()))
		}
		if err == nil && screen.String() != shown {
			if !v.json && v.terminal {
				fmt.Fprint(out, "\x1b[H\x1b[2J")
			} else if !v.json && shown != "" {
				fmt.Fprintln(out, "---")
			}
			shown = screen.String()
			_, err = io.WriteString(out, shown)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// stopClocks clears what would make every look a change.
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
	name := v.args[0]
	var found []admin.Rollout
	var names []string
	for _, r := range report.Rollouts {
		if r.Name == name || r.String() == name {
			found, names = append(found, r), append(names, r.String())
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
	if slices.ContainsFunc(problems, func(p rollout.Problem) bool { return p.Severity == rollout.Error }) {
		return errProblems
	}
	return nil
}
