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
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/internal/control"
	"github.com/rollout-xds/rollout-xds/internal/event"
	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/internal/page"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/internal/telemetry"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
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
	flags.StringArrayVar(&f.peers, "peers", nil,
		"the `URL` of the other replicas' admin API, so that reports cover all; repeatable")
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
	// A step allocates next to nothing, so collecting sooner costs little. It lowers the peak of a mass reconnect.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	r, err := f.newReplica(log)
	if err != nil {
		return err
	}
	xdsListener, adminListener, err := f.listen(r.adminTLS)
	if err != nil {
		return err
	}
	log.Info("listening",
		zap.String("version", version()),
		zap.Stringer("xds", xdsListener.Addr()),
		zap.Stringer("admin", adminListener.Addr()))
	if err := r.serve(ctx, xdsListener, adminListener); err != nil {
		return err
	}
	log.Info("stopped; proxies keep their config")
	return nil
}

// replica has the parts of one server. Objects go from source through loop to xds, and the rest looks on.
type replica struct {
	flags *serveFlags
	log   *zap.Logger

	source watch.Source
	loop   *control.Loop
	xds    *xds.Server
	meter  *telemetry.Meter
	trials *telemetry.Trials
	admin  *admin.Server

	builtIn settings.BuiltIn
	// cluster is nil with --files, and adminTLS without --admin-tls.
	cluster  *rest.Config
	adminTLS *tls.Config
}

// newReplica makes the parts and connects them. None of them runs yet.
func (f *serveFlags) newReplica(log *zap.Logger) (*replica, error) {
	f.gateways.status = gatewayapi.NewStatusWriter()
	options, err := f.gateways.options()
	if err != nil {
		return nil, err
	}
	if err := f.trust.check(f.xdsAddress, f.adminAddress); err != nil {
		return nil, err
	}
	trust, err := f.trust.load(log)
	if err != nil {
		return nil, err
	}
	builtIn := settings.BuiltIn{Gateways: options.Gateways, Mesh: options.MeshGateway}
	r := &replica{flags: f, log: log, builtIn: builtIn, adminTLS: trust.admin}
	r.source, r.cluster, err = f.source.open(log)
	if err != nil {
		return nil, err
	}

	// Telemetry needs the loop, which needs the xDS server. So each reaches the later ones through closures.
	r.xds = xds.NewServer(xds.Options{
		Log:     log,
		TLS:     trust.xds,
		Grace:   f.grace,
		Rebuild: func(name string) (xds.Resource, error) { return r.loop.Rebuild(name) },
		PodsOf:  func(name string) string { return string(traffic.Cluster(name).WithoutPolicy()) },
		Load:    func(report []xds.Load) { r.meter.Load(report) },
		Tries:   func(tries []xds.Try) { r.trials.Record(tries) },
	})
	r.loop = control.New(control.Options{
		Planner: options,
		Server:  r.xds,
		Log:     log,
		Settled: func(d time.Duration) { r.meter.Settled(d) },
		Turned:  f.gateways.status.Turned,
	})
	r.meter = telemetry.NewMeter(r.loop)
	if trust.xds != nil {
		r.meter.CertificateExpiry = func() time.Time { return certs.Expiry(trust.xds) }
	}
	r.trials = telemetry.NewTrials(r.loop)
	if err := f.loadSettings(r.loop, r.builtIn); err != nil {
		return nil, err
	}

	peers, err := f.peerClient(trust.token)
	if err != nil {
		return nil, err
	}
	r.admin = admin.NewServer(r.loop, admin.Options{
		Token:     trust.token,
		Peers:     peers,
		Tally:     r.trials.Tally,
		HasPlugin: r.cluster != nil,
	})
	r.meter.Mount(r.admin, version())
	page.Mount(r.admin)
	explain.Mount(r.admin, r.loop)
	return r, nil
}

// serve runs the parts until ctx ends or one of them fails.
func (r *replica) serve(ctx context.Context, xdsListener, adminListener net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, r.xds.Stop)
	group.Go(func() error { return r.xds.Serve(xdsListener) })
	group.Go(func() error { return serveHTTP(ctx, adminListener, r.admin.HTTPServer(ctx), r.log) })
	group.Go(func() error { return r.source(ctx, r.loop.Sink()) })
	group.Go(func() error {
		r.loop.Run(ctx)
		return nil
	})
	go r.meter.Pace(ctx, r.xds.PaceReports)
	go r.trials.Run(ctx)
	if r.flags.config != "" {
		group.Go(func() error { return settings.Watch(ctx, r.flags.config, r.loop.Configure, r.builtIn) })
	}
	if r.cluster != nil {
		events, err := event.NewRecorder(r.cluster, r.log)
		if err != nil {
			return err
		}
		group.Go(func() error { return r.flags.writeGatewayStatus(ctx, r.cluster, r.log) })
		go events.Run(ctx)
		go events.Problems(ctx, r.rolloutsWithProblems)
	}
	return group.Wait()
}

func (r *replica) rolloutsWithProblems() []*traffic.State {
	return r.loop.RolloutsWhere(func(state *traffic.State) bool { return len(state.Problems) > 0 })
}

func (f *serveFlags) listen(adminTLS *tls.Config) (xdsListener, adminListener net.Listener, err error) {
	xdsListener, err = net.Listen("tcp", f.xdsAddress)
	if err != nil {
		return nil, nil, fmt.Errorf("--xds-address: %w", err)
	}
	adminListener, err = net.Listen("tcp", f.adminAddress)
	if err != nil {
		return nil, nil, fmt.Errorf("--admin-address: %w", err)
	}
	if adminTLS != nil {
		adminListener = tls.NewListener(adminListener, adminTLS)
	}
	return xdsListener, adminListener, nil
}

// peerClient is nil without --peers.
func (f *serveFlags) peerClient(token *admin.Token) (*admin.Client, error) {
	if len(f.peers) == 0 {
		return nil, nil
	}
	peers, err := admin.NewClient(f.peers, token, f.trust.files.CA)
	if err != nil {
		return nil, usagef("--peers: %v", err)
	}
	return peers, nil
}

func (f *serveFlags) loadSettings(loop *control.Loop, builtIn settings.BuiltIn) error {
	if f.config == "" {
		return nil
	}
	file, problems := settings.Load(f.config, builtIn)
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
