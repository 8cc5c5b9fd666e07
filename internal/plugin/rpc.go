package plugin

import (
	"errors"
	"fmt"
	"net/rpc"

	goplugin "github.com/hashicorp/go-plugin"
)

// dispenser hands the router to go-plugin.
type dispenser struct{ plugin *Plugin }

func (d dispenser) Server(*goplugin.MuxBroker) (any, error) { return router(d), nil }

func (dispenser) Client(*goplugin.MuxBroker, *rpc.Client) (any, error) {
	return nil, errors.New("only Argo is a client")
}

// net/rpc takes only exported or unnamed types, hence the aliases.
type (
	rpcError       = struct{ ErrorString string }
	verifyResponse = struct {
		Verified rpcVerified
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
	return call(args, reply, func(a *updateHashArgs) error {
		return r.plugin.updateHash(&a.Rollout, a.CanaryHash, a.StableHash)
	})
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

// call runs f on Argo's arguments, and puts its error in the reply. It recovers from a panic, as all
// Rollouts share this process.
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
