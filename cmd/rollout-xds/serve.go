package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/control"
	"github.com/rollout-xds/rollout-xds/internal/event"
	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/internal/page"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/internal/telemetry"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/xds"
)

type serveFlags struct {
	source       sourceFlags
	gateways     gatewayFlags
	trust        trustFlags
	xdsAddress   string
	adminAddress string
	peers        []string
	config       string
	grace        time.Duration
	logLevel     string
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Watch Rollouts and serve their traffic to Envoy",
		Example: `  rollout-xds serve --kubeconfig ~/.kube/config
  rollout-xds serve --files manifests/ --gateway default=127.0.0.1:10000`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	f.source.register(cmd)
	f.gateways.register(cmd)
	f.trust.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.xdsAddress, "xds-address", "127.0.0.1:18000", "`HOST:PORT` for proxies")
	flags.StringVar(&f.adminAddress, "admin-address", "127.0.0.1:18080", "`HOST:PORT` of the admin API")
	flags.StringArrayVar(&f.peers, "peers", nil, "the `URL` of the other replicas' admin API, so that reports cover all; repeatable")
	flags.StringVar(&f.config, "config", "", "a `FILE` of settings per gateway; watched")
	flags.DurationVar(&f.grace, "grace", 15*time.Second, "how long a proxy that lost its connection holds steps")
	flags.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
	return cmd
}

func (f *serveFlags) run(ctx context.Context) error {
	log, err := newLogger(f.logLevel)
	if err != nil {
		return err
	}
	// A step allocates next to nothing, so collecting sooner costs little, and lowers the peak of a mass reconnect.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	f.gateways.status = gatewayapi.NewStatusWriter()
	options, err := f.gateways.options()
	if err != nil {
		return err
	}
	if err := f.trust.check(f.xdsAddress, f.adminAddress); err != nil {
		return err
	}
	trust, err := f.trust.load(log)
	if err != nil {
		return err
	}
	source, cluster, err := f.source.open(log)
	if err != nil {
		return err
	}
	var meter *telemetry.Meter // It needs the loop, which needs the server. Nothing runs until all are made.
	server := xds.NewServer(xds.Options{
		Log:     log,
		TLS:     trust.xds,
		Grace:   f.grace,
		Rebuild: func(name string) (xds.Resource, error) { return snapshot.Cluster(rollout.Cluster(name)) },
		Load:    func(report []xds.Load) { meter.Load(report) },
	})
	loop := control.New(control.Options{
		Planner: options, Server: server, Log: log,
		Settled: func(d time.Duration) { meter.Settled(d) },
		Turned:  f.gateways.status.Turned,
	})
	meter = telemetry.NewMeter(loop)
	if err := f.loadSettings(loop, options.Gateways); err != nil {
		return err
	}
	var peers *admin.Client
	if len(f.peers) > 0 {
		if peers, err = admin.NewClient(f.peers, trust.token, f.trust.files.CA); err != nil {
			return usagef("--peers: %v", err)
		}
	}
	api := admin.NewServer(loop, admin.Options{Token: trust.token, Peers: peers})
	meter.Mount(api, version())
	page.Mount(api)
	explain.Mount(api, loop)

	xdsListener, err := net.Listen("tcp", f.xdsAddress)
	if err != nil {
		return fmt.Errorf("--xds-address: %w", err)
	}
	adminListener, err := net.Listen("tcp", f.adminAddress)
	if err != nil {
		return fmt.Errorf("--admin-address: %w", err)
	}
	if trust.admin != nil {
		adminListener = tls.NewListener(adminListener, trust.admin)
	}
	log.Info("listening", zap.String("version", version()), zap.Stringer("xds", xdsListener.Addr()), zap.Stringer("admin", adminListener.Addr()))

	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, server.Stop)
	group.Go(func() error { return server.Serve(xdsListener) })
	group.Go(func() error { return serveHTTP(ctx, adminListener, api.HTTPServer(ctx), log) })
	group.Go(func() error { return source(ctx, loop.Sink()) })
	group.Go(func() error { loop.Run(ctx); return nil })
	go meter.Pace(ctx, server.PaceReports)
	if f.config != "" {
		group.Go(func() error { return settings.Watch(ctx, f.config, loop.Configure, options.Gateways...) })
	}
	if cluster != nil {
		events, err := event.NewRecorder(cluster, log)
		if err != nil {
			return err
		}
		group.Go(func() error { return f.writeGatewayStatus(ctx, cluster, log) })
		go events.Run(ctx)
		go events.Problems(ctx, func() []*rollout.State {
			return loop.RolloutsWhere(func(state *rollout.State) bool { return len(state.Problems) > 0 })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	log.Info("stopped; proxies keep their config")
	return nil
}

func (f *serveFlags) loadSettings(loop *control.Loop, builtIn []rollout.Gateway) error {
	if f.config == "" {
		return nil
	}
	file, problems := settings.Load(f.config, builtIn...)
	if file == nil {
		errs := []error{errors.New("the settings cannot be used")}
		for _, p := range problems {
			errs = append(errs, errors.New(p.String()))
		}
		return errors.Join(errs...)
	}
	loop.Configure(file, problems)
	return nil
}

// serveHTTP ends open requests along with ctx: a waiting call must not vouch for proxies that are being dropped.
func serveHTTP(ctx context.Context, listener net.Listener, server *http.Server, log *zap.Logger) error {
	server.ErrorLog = zap.NewStdLog(log)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
