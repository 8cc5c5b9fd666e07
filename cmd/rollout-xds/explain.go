package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/internal/inspect"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

type explainFlags struct {
	manifests manifestFlags
	servers   serverFlags
	stage     inspect.Stage
	request   explain.Request
}

func explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain URL",
		Short: "Say which route takes a request or a connection, where it goes, and why",
		Long: "Follows a request through a running server's routes, or with -f through manifests.\n" +
			"A tcp:// or tls:// URL stands for a connection. Nothing is sent to the URL.",
		Example: `  rollout-xds explain http://shop.example.com/cart -H 'x-canary: yes'
  rollout-xds explain -X POST shop.example.com/orders -f manifests/ --step 2
  rollout-xds explain tls://db.example.com:443`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.request.URL = args[0]
			if err := f.request.Validate(); err != nil {
				return usageError{err}
			}
			e, err := f.explain(cmd)
			if err != nil {
				return err
			}
			if f.manifests.output.json {
				return cmp.Or(printJSON(cmd.OutOrStdout(), e), reportProblems(cmd, e.Problems))
			}
			printExplanation(printerTo(cmd.OutOrStdout()), f.request, e)
			return reportProblems(cmd, e.Problems)
		},
	}
	f.manifests.register(cmd)
	f.servers.register(cmd)
	registerStep(cmd, &f.stage)
	cmd.MarkFlagsMutuallyExclusive("filename", "server")
	cmd.Flags().StringVarP(&f.request.Method, "request", "X", "GET", "the request's `METHOD`")
	cmd.Flags().StringArrayVarP(&f.request.Headers, "header", "H", nil, "a request header, as `'NAME: VALUE'`; repeatable")
	completeFlag(cmd, "request", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
	return cmd
}

func (f *explainFlags) explain(cmd *cobra.Command) (explain.Explanation, error) {
	if len(f.manifests.files) > 0 {
		in, err := f.manifests.load(cmd)
		if err != nil {
			return explain.Explanation{}, err
		}
		e, err := in.Explain(f.request, f.stage)
		return e, stepError(cmd, in, f.stage, err)
	}
	offlineOnly := []string{"step", "ignore", "config", "namespace", "gateway", "mesh-gateway", "mesh-short-names"}
	for _, name := range offlineOnly {
		if cmd.Flags().Changed(name) {
			return explain.Explanation{}, usagef("--%s needs -f: a server explains only what it serves now", name)
		}
	}
	client, err := f.servers.client()
	if err != nil {
		return explain.Explanation{}, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
	defer cancel()
	var failures []string
	replies := admin.Gather[explain.Explanation](ctx, client, admin.ExplainRoute.Path(), f.request.Query())
	for _, reply := range replies {
		if reply.Err == nil {
			return reply.Value, nil
		}
		failures = append(failures, fmt.Sprintf("%s: %v", reply.Address, reply.Err))
	}
	message := "no server answered (" + strings.Join(failures, "; ") + "); give --server, or -f to work offline"
	return explain.Explanation{}, errors.New(harmless(message))
}

func printExplanation(out statusPrinter, r explain.Request, e explain.Explanation) {
	for i, a := range e.Answers {
		if i > 0 {
			out.line(unstyled, "")
		}
		if a.Connection != nil {
			printConnection(out, a)
			continue
		}
		printAnswer(out, a)
		printReasons(out, a)
	}
	if len(e.Answers) == 0 && r.IsConnection() {
		out.line(yellow, "%-8s no listener forwards this connection", "Answer")
	} else if len(e.Answers) == 0 {
		out.line(yellow, "%-8s 404: no host matches", "Answer")
	}
	for _, note := range e.Notes {
		out.line(unstyled, "Note: %s", note)
	}
}

// printAnswer says what becomes of the request.
func printAnswer(out statusPrinter, a explain.Answer) {
	say := func(s style, label, format string, args ...any) {
		out.line(s, "%-8s %s", label, fmt.Sprintf(format, args...))
	}
	switch {
	case a.Route == nil && a.Path != "":
		say(yellow, "Answer", "%d to %s: the path has an escaped slash", a.Status, a.Path)
	case a.Route == nil && a.Status == http.StatusBadRequest:
		say(yellow, "Answer", "%d: the gateway's settings refuse the request", a.Status)
	case a.Route == nil && a.Status == http.StatusMisdirectedRequest:
		say(yellow, "Answer", "%d: the Host is not served on a connection to the URL's host", a.Status)
	case a.Route == nil:
		say(yellow, "Answer", "%d: no route matches", a.Status)
	case a.Route.Policy.Respond != nil:
		say(bold, "Answer", "%d, from the proxy", a.Status)
	case a.Route.Policy.Redirect != nil:
		r := a.Route.Policy.Redirect
		host := cmp.Or(r.Host, "HOST")
		if r.Port != 0 {
			host += fmt.Sprint(":", r.Port)
		}
		say(bold, "Answer", "%d to %s//%s%s", a.Status, strings.TrimPrefix(r.Scheme+":", ":"), host, a.Path)
	case a.Status != 0:
		say(yellow, "Answer", "%d: there is no revision to send to", a.Status)
	}
	for _, t := range a.Destinations {
		say(bold, "Goes to", "%s", destinationText(t))
		printPolicy(out, t.Policy)
	}
	for _, t := range a.Copies {
		say(bold, "Copy to", "%s", destinationText(t))
		printPolicy(out, t.Policy)
	}
}

// printPolicy goes under its destination, past the percentage.
func printPolicy(out statusPrinter, policy *traffic.ClusterPolicy) {
	if policy != nil && policy.Describe() != "" {
		out.line(unstyled, "%16s %s", "", policy.Describe())
	}
}

// printReasons says how the request got there.
func printReasons(out statusPrinter, a explain.Answer) {
	out.row(unstyled, "Gateway", "%s, port %d, host %s", a.Gateway, a.Port, a.Host)
	if a.Route != nil {
		printRoute(out, a)
	}
	for _, p := range a.Skipped {
		out.row(unstyled, "Skipped", "%s: %s", p.Route, p.Reason)
	}
}

func printRoute(out statusPrinter, a explain.Answer) {
	policy := a.Route.Policy
	out.row(green, "Route", "%s (%s route): %s", a.Route.Name, a.Route.Kind, a.Route.Match.Describe())
	if len(policy.Named) > 0 {
		out.row(yellow, "Policies", "%s; the answer above is for a request that passes", strings.Join(policy.Named, ", "))
	}
	if a.AuthServer != nil {
		out.row(yellow, "Auth", "it must be allowed by %s", clusterText(*a.AuthServer))
	}
	if a.Status == 0 && (policy.RewritePath != nil || policy.RewriteHost != "") {
		out.row(unstyled, "Rewrite", "to %s%s", policy.RewriteHost, a.Path)
	}
	if s := a.Route.Sticky; len(a.Destinations) > 1 && s.Header != "" {
		out.row(unstyled, "Sticky", "by the header %s: one value stays on one side", s.Header)
	} else if len(a.Destinations) > 1 && s.Cookie != "" {
		out.row(unstyled, "Sticky", "by the cookie %s: one value stays on one side", s.Cookie)
	}
	if f := policy.Fault; f != nil {
		out.row(yellow, "Fault", "%g%% are delayed by %s, and %g%% are failed", f.DelayPercent, f.Delay, f.AbortPercent)
	}
	if a.Status == 0 && policy.Timeout > 0 {
		out.row(unstyled, "Timeout", "%s, for the whole request", policy.Timeout)
	}
	if a.Status == 0 && policy.NoIdleTimeout {
		out.row(unstyled, "Timeout", "none, however long the request is silent")
	}
	printSafeguards(out, a)
}

func printSafeguards(out statusPrinter, a explain.Answer) {
	switch {
	case a.Rescuer != nil && a.Route.Rescue.After > 0:
		out.row(
			unstyled,
			"Rescue",
			"a failure, or no answer in %s, goes to %s",
			a.Route.Rescue.After,
			clusterText(*a.Rescuer),
		)
	case a.Rescuer != nil:
		out.row(unstyled, "Rescue", "a failure goes to %s", clusterText(*a.Rescuer))
	case a.NotRescued != "":
		out.row(unstyled, "Rescue", "none: %s", a.NotRescued)
	}
	switch {
	case a.Route.Guarded != nil:
		out.row(unstyled, "Guard", "%.4g%% of such requests are reported", 100*a.Route.Guarded.Sample)
	case a.NotGuarded != "":
		out.row(unstyled, "Guard", "not reported: %s", a.NotGuarded)
	}
}

func destinationText(t explain.Destination) string {
	return fmt.Sprintf("%5.4g%%  %s", t.Percent, clusterText(t))
}

func clusterText(t explain.Destination) string {
	var text string
	parts, ok := t.Cluster.Parts()
	switch {
	case !ok:
		return "an unusable backend, which answers 500"
	case parts.Owner.Kind == input.KindRollout:
		text = fmt.Sprintf("%s of %s, revision %s", cmp.Or(t.Role, "an old part"), parts.Owner, parts.Group)
	case parts.Group != "-":
		text = fmt.Sprintf("%s, subset %s", parts.Owner, parts.Group)
	default:
		text = parts.Owner.String()
	}
	return text + fmt.Sprintf(", port %s, %s", parts.Port, counted(t.Ready, "ready endpoint"))
}
