package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/internal/plugin"
)

type pluginFlags struct {
	servers    serverFlags
	kubeconfig string
	options    plugin.Options
}

func pluginCommand() *cobra.Command {
	var f pluginFlags
	cmd := &cobra.Command{
		Use:   "plugin",
		Short: "Be the Argo Rollouts plugin that ends a step only when every proxy has it",
		Long:  "The Argo Rollouts controller starts this command, as the traffic router rollout-xds/envoy.",
		Example: `  # In the ConfigMap argo-rollouts-config:
  trafficRouterPlugins: |
    - name: rollout-xds/envoy
      location: file:///opt/rollout-xds/rollout-xds
      args: [plugin, --server=http://rollout-xds-peers.rollout-xds.svc:18080]`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	f.servers.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "",
		"kubeconfig `file` (default: the usual kubeconfig, then in-cluster, as for Argo)")
	flags.DurationVar(&f.options.Wait, "wait", 2*time.Second, "how long one call from Argo waits for the proxies")
	flags.DurationVar(&f.options.Grace, "grace", 15*time.Second,
		"how long the proxies of a replica that is gone hold steps")
	flags.DurationVar(&f.options.MaxHold, "max-hold", 30*time.Second,
		"how long errors may hold a Rollout, and how long stable may be short of pods before the plugin takes the steps")
	return cmd
}

func (f *pluginFlags) run(ctx context.Context) error {
	options := f.options
	switch {
	case options.Wait <= 0 || options.Wait > admin.MaxWait:
		return usagef("--wait must be above 0s and at most %s", admin.MaxWait)
	case options.Grace < 0 || options.MaxHold < 0:
		return usagef("--grace and --max-hold must not be negative")
	case !plugin.StartedByArgo():
		return usagef("only the Argo Rollouts controller can start the plugin: list it in argo-rollouts-config")
	}
	var err error
	options.Admin, err = f.servers.client()
	if err != nil {
		return err
	}
	options.Kube, err = kube.Kubeconfig(f.kubeconfig).ClientConfig()
	if err != nil {
		return fmt.Errorf("the plugin writes to the API server; outside a cluster give it --kubeconfig: %w", err)
	}
	options.Log = newPluginLogger()
	options.Name = plugin.OwnName()
	p, err := plugin.New(options)
	if err != nil {
		return err
	}
	p.Serve(ctx)
	return nil
}

// newPluginLogger writes the keys that Argo reads from a plugin's standard error, to put the lines in its own log.
func newPluginLogger() *zap.Logger {
	encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		LevelKey:    "@level",
		MessageKey:  "@message",
		EncodeLevel: zapcore.LowercaseLevelEncoder,
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.InfoLevel))
}
