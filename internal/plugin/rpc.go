package plugin

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"path/filepath"
	"time"

	goplugin "github.com/hashicorp/go-plugin"
)

var handshake = goplugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "ARGO_ROLLOUTS_RPC_PLUGIN", MagicCookieValue: "trafficrouter"}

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
	go every(ctx, p.replicas.callRoll)
	go every(ctx, p.watchStalled)
	go every(ctx, p.watchShortages)
	go every(ctx, func(context.Context) { p.forgetIdle() })
	// A killed controller says no goodbye, and go-plugin would wait for it for ever.
	go every(ctx, func(context.Context) {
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

// every calls f now, and again a second after each return.
func every(ctx context.Context, f func(context.Context)) {
	for ctx.Err() == nil {
		f(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

type dispenser struct{ plugin *Plugin }

func (d dispenser) Server(*goplugin.MuxBroker) (any, error) { return router(d), nil }

func (dispenser) Client(*goplugin.MuxBroker, *rpc.Client) (any, error) {
	return nil, errors.New("only Argo is a client")
}

// net/rpc takes only exported or unnamed types, hence the aliases.
type (
	rpcError       = struct{ ErrorString string }
	verifyResponse = struct {
		Verified verdict
		Err      rpcError
	}
)

// router has the methods that Argo calls. In one pass they come in the order below.
type router struct{ plugin *Plugin }

func (router) InitPlugin(_ any, _ *rpcError) error { return nil }

func (router) Type(_ any, name *string) error {
	*name = "rollout-xds"
	return nil
}

func (r router) RemoveManagedRoutes(args any, reply *rpcError) error {
	return call(args, reply, func(a *removeArgs) error {
		r.plugin.removeManagedRoutes(&a.Rollout)
		return nil
	})
}

func (r router) SetHeaderRoute(args any, reply *rpcError) error {
	return call(args, reply, func(a *headerArgs) error { return r.plugin.setRoute(&a.Rollout) })
}

func (r router) SetMirrorRoute(args any, reply *rpcError) error {
	return call(args, reply, func(a *mirrorArgs) error { return r.plugin.setRoute(&a.Rollout) })
}

func (r router) UpdateHash(args any, reply *rpcError) error {
	return call(args, reply, func(a *updateHashArgs) error { return r.plugin.updateHash(&a.Rollout, a.CanaryHash, a.StableHash) })
}

func (r router) SetWeight(args any, reply *rpcError) error {
	return call(args, reply, func(a *weightArgs) error {
		return r.plugin.setWeight(&a.Rollout, a.DesiredWeight, a.AdditionalDestinations)
	})
}

// VerifyWeight never answers with an error: past the last step, Argo would then promote.
func (r router) VerifyWeight(args any, reply *verifyResponse) error {
	var failure rpcError
	_ = call(args, &failure, func(a *weightArgs) error {
		reply.Verified = r.plugin.verifyWeight(&a.Rollout, a.DesiredWeight, a.AdditionalDestinations)
		return nil
	})
	if failure.ErrorString != "" {
		r.plugin.log.Error(failure.ErrorString)
	}
	return nil
}

// call keeps a fault in one Rollout's call from ending the process, which all Rollouts share.
func call[Args any](args any, reply *rpcError, f func(*Args) error) error {
	defer func() {
		if cause := recover(); cause != nil {
			reply.ErrorString = fmt.Sprint("rollout-xds: internal error: ", cause)
		}
	}()
	if err := f(args.(*Args)); err != nil {
		reply.ErrorString = err.Error()
	}
	return nil
}
