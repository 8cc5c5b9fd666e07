package control

import (
	"context"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/xds"
)

// push is what one event sent to one gateway.
type push struct {
	// since is when the event arrived.
	since     time.Time
	gateway   string
	resources []xds.Resource
}

// maxTimedPush bounds the wait for a proxy that never answers.
const maxTimedPush = 30 * time.Second

// offerForTiming drops p if an earlier push is still being timed.
func (l *Loop) offerForTiming(p push) {
	select {
	case l.toTime <- p:
	default:
	}
}

func (l *Loop) timePushes(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case p := <-l.toTime:
			l.timePush(ctx, p)
		}
	}
}

// timePush reports the time from the event to the last ACK of its tables and endpoints.
func (l *Loop) timePush(ctx context.Context, p push) {
	keys := slices.DeleteFunc(keysOf(p.resources), func(k xds.Key) bool {
		return k.Type != xds.Table && k.Type != xds.Forwarder && k.Type != xds.Endpoints
	})
	if len(keys) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, maxTimedPush)
	defer cancel()
	if l.options.Server.Follow(ctx, p.gateway, keys) {
		l.options.Settled(time.Since(p.since))
	}
}
