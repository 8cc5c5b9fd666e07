package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/snapshot"
)

func drainCommand() *cobra.Command {
	var (
		admin          string
		delay, timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Take the local Envoy out of service, as its preStop hook",
		Long: `Take the local Envoy out of service, as its preStop hook.

Readiness fails at once, and from then on Envoy closes each HTTP connection after
its next response. It goes on serving for --delay, while the load balancer notices.
Then drain waits up to --timeout for the last connection to end, be it HTTP, TCP or TLS.`,
		Example: "  rollout-xds drain --delay 15s --timeout 30s",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, _, err := net.SplitHostPort(admin); err != nil {
				return usagef("--envoy-admin-address %q is not HOST:PORT", admin)
			}
			if delay < 0 || timeout < 0 {
				return usagef("--delay and --timeout cannot be negative")
			}
			return drain(cmd.Context(), cmd.OutOrStdout(), envoyAdmin(admin), delay, timeout)
		},
	}
	f := cmd.Flags()
	f.StringVar(&admin, "envoy-admin-address", defaultEnvoyAdmin, "`HOST:PORT` of Envoy's admin API")
	f.DurationVar(&delay, "delay", 10*time.Second, "how long the load balancer takes to notice that readiness fails")
	f.DurationVar(&timeout, "timeout", 15*time.Second, "how long to wait for connections to end, after the delay")
	return cmd
}

// drain never closes a listener: to serve a late connection is better than to refuse it.
func drain(ctx context.Context, out io.Writer, admin envoyAdmin, delay, timeout time.Duration) error {
	if _, err := admin.call(ctx, http.MethodPost, "/healthcheck/fail"); err != nil {
		return err
	}
	fmt.Fprintf(out, "Readiness fails; serving for %s more.\n", delay)
	deadline := time.Now().Add(delay + timeout)
	for wait := delay; ; wait = 200 * time.Millisecond {
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped before the proxy had drained: %w", context.Cause(ctx))
		case <-time.After(wait):
		}
		open, err := admin.connections(ctx)
		switch {
		case err != nil:
			return err
		case open == 0:
			fmt.Fprintln(out, "Drained.")
			return nil
		case time.Now().After(deadline):
			// This is no failure: an idle connection, a WebSocket or a forwarded connection may stay for ever.
			fmt.Fprintf(out, "Timed out; connections still open: %d.\n", open)
			return nil
		}
	}
}

// envoyAdmin is the address of an Envoy's admin API.
type envoyAdmin string

// listenerGauge fits a listener's count of connections, which has the forwarded ones too. It is named for the
// address, with underscores for colons. Each worker's count, and the admin API's, have letters that no address has.
const listenerGauge = `^listener\.[0-9a-f.\[\]_]+_\d+\.downstream_cx_active$`

// connections counts those on the gateway's listeners, removed ones included, and so no probes or scrapes.
func (a envoyAdmin) connections(ctx context.Context) (int, error) {
	others, err := a.otherGauges(ctx)
	if err != nil {
		return 0, err
	}
	body, err := a.call(ctx, http.MethodGet, "/stats?format=json&type=Gauges&filter="+url.QueryEscape(listenerGauge))
	if err != nil {
		return 0, err
	}
	var answer struct {
		Stats []struct {
			Name  string
			Value int
		}
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return 0, fmt.Errorf("%s did not answer with Envoy's statistics: %w", a, err)
	}
	open := 0
	for _, s := range answer.Stats {
		if !others[s.Name] {
			open += s.Value
		}
	}
	return open, nil
}

// otherGauges names those of the listeners that are not the gateway's, such as that of --stats-address.
func (a envoyAdmin) otherGauges(ctx context.Context) (map[string]bool, error) {
	body, err := a.call(ctx, http.MethodGet, "/listeners")
	gauges := map[string]bool{}
	for line := range strings.Lines(string(body)) {
		name, address, _ := strings.Cut(strings.TrimSpace(line), "::")
		if !strings.HasPrefix(name, snapshot.ListenerPrefix) {
			gauges["listener."+strings.ReplaceAll(address, ":", "_")+".downstream_cx_active"] = true
		}
	}
	return gauges, err
}

func (a envoyAdmin) call(ctx context.Context, method, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+string(a)+path, nil)
	if err != nil {
		return nil, err
	}
	// A transport of its own, as the default one would follow HTTP_PROXY.
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("no answer from Envoy's admin API; check --envoy-admin-address: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s; check --envoy-admin-address", method, req.URL, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
