package plugin

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	goplugin "github.com/hashicorp/go-plugin"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/event"
	"github.com/rollout-xds/rollout-xds/internal/gate"
)

// Options are all required.
type Options struct {
	// Name is the one under which Argo has started this process.
	Name  string
	Admin *admin.Client
	Kube  *rest.Config
	Log   *zap.Logger
	// Wait is how long one call waits for the proxies.
	Wait time.Duration
	// Grace is how long the proxies of a replica that is gone hold steps.
	Grace time.Duration
	// MaxHold is how long errors may hold one stage of a Rollout. It is also how long stable may be short
	// of pods before the plugin takes the steps.
	MaxHold time.Duration
}

// Plugin serves all Rollouts. Argo's calls for one Rollout never overlap.
type Plugin struct {
	name          string
	replicas      *replicas
	kube          kube
	events        *event.Recorder
	log           *zap.Logger
	wait, maxHold time.Duration
	now           func() time.Time
	// instance is the instance id of Argo's controller. It is nil until its first call about a Rollout.
	instance atomic.Pointer[string]
	// shortages belong to the goroutine of watchShortages.
	shortages map[string]*shortage // by UID

	mu       sync.Mutex
	memories map[string]*memory // by UID
}

// New dials nothing.
func New(o Options) (*Plugin, error) {
	kube, err := newKube(o.Kube)
	if err != nil {
		return nil, err
	}
	events, err := event.NewRecorder(o.Kube, o.Log)
	if err != nil {
		return nil, err
	}
	return &Plugin{
		name:     o.Name,
		replicas: &replicas{client: o.Admin, wait: o.Wait, roster: gate.NewRoster(o.Grace)},
		kube:     kube,
		events:   events,
		log:      o.Log,
		wait:     o.Wait,
		maxHold:  o.MaxHold,
		now:      time.Now,
		memories: map[string]*memory{},
	}, nil
}

var handshake = goplugin.HandshakeConfig{
	ProtocolVersion:  1,
	MagicCookieKey:   "ARGO_ROLLOUTS_RPC_PLUGIN",
	MagicCookieValue: "trafficrouter",
}

// StartedByArgo reports whether the Argo Rollouts controller has started this process.
func StartedByArgo() bool { return os.Getenv(handshake.MagicCookieKey) == handshake.MagicCookieValue }

// OwnName is the name under which Argo knows this process, which it runs from a copy at plugin-bin/ORG/NAME.
func OwnName() string {
	return filepath.Base(filepath.Dir(os.Args[0])) + "/" + filepath.Base(os.Args[0])
}

// Serve answers the controller until it hangs up or dies, or ctx ends.
func (p *Plugin) Serve(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	parent := os.Getppid()
	go p.events.Run(ctx)
	go everySecond(ctx, p.replicas.poll)
	go p.watchVerdicts(ctx)
	go everySecond(ctx, p.watchStalled)
	go everySecond(ctx, p.watchShortages)
	go everySecond(ctx, func(context.Context) { p.forgetIdle() })
	// A killed controller does not tell its plugins to stop, and go-plugin would wait for ever.
	go everySecond(ctx, func(context.Context) {
		if os.Getppid() != parent {
			cancel()
		}
	})
	go func() {
		defer cancel()
		goplugin.Serve(&goplugin.ServeConfig{
			HandshakeConfig: handshake,
			Plugins:         goplugin.PluginSet{"RpcTrafficRouterPlugin": dispenser{p}},
		})
	}()
	<-ctx.Done()
}

// everySecond calls f now, and again a second after each return.
func everySecond(ctx context.Context, f func(context.Context)) {
	for ctx.Err() == nil {
		f(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// The reasons of the plugin's Events. The gate's warnings have their Problem's code instead.
const (
	stepHeld         = "StepHeld"
	stepTaken        = "StepTaken"
	holdExpired      = "HoldExpired"
	weightsNotSaved  = "WeightsNotSaved"
	analysisFailed   = "AnalysisFailed"
	abortUnconfirmed = "AbortUnconfirmed"
	guardFailed      = "GuardFailed"
)

// isOwn is false for a Rollout of another Argo controller.
func (p *Plugin) isOwn(r *argoRollout) bool {
	own := p.instance.Load()
	return own == nil || *own == r.instance()
}

// warn writes a Warning Event on the Rollout, and logs it.
func (p *Plugin) warn(r *argoRollout, reason, message string) {
	p.log.Warn(message, zap.Stringer("rollout", r.id()), zap.String("reason", reason))
	p.events.Warn(event.Warning{Rollout: r.id(), UID: r.ObjectMeta.UID, Reason: reason, Message: message})
}
