package control

import (
	"context"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Confirm waits, as xds.Server.Wait does, for the proxies of a Rollout's gateways to acknowledge its
// tables and endpoints, and describes them against those. With a ctx that has ended, it only looks.
func (l *Loop) Confirm(ctx context.Context, state *rollout.State) []xds.ProxyState {
	l.viewMu.RLock()
	failed := l.view.failures
	l.viewMu.RUnlock()

	var all []xds.ProxyState
	for _, place := range state.Served {
		var keys []xds.Key
		for _, table := range place.Tables {
			keys = append(keys, xds.Key{Type: xds.Table, Name: table})
		}
		for _, cluster := range place.Clusters {
			keys = append(keys, xds.Key{Type: xds.Endpoints, Name: string(cluster)})
		}
		proxies := l.options.Server.Wait(ctx, place.Gateway, keys)
		// An ACK of the version before the one that failed must not pass for this one's.
		for _, key := range keys {
			if reason, ok := failed[gatewayKey{place.Gateway, key}]; ok {
				for i := range proxies {
					proxies[i].Keeps = false
					proxies[i].Rejected = append(proxies[i].Rejected, xds.Rejection{Resource: key.String(), Reason: reason})
				}
			}
		}
		all = append(all, proxies...)
	}
	return all
}

// push is what one event sent to one gateway.
type push struct {
	since     time.Time
	gateway   string
	resources []xds.Resource
}

// followFor bounds the wait for a proxy that never answers.
const followFor = 30 * time.Second

// offer drops p if an earlier push is still being followed.
func (l *Loop) offer(p push) {
	select {
	case l.follow <- p:
	default:
	}
}

func (l *Loop) timePushes(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case p := <-l.follow:
			l.timePush(ctx, p)
		}
	}
}

func (l *Loop) timePush(ctx context.Context, p push) {
	keys := slices.DeleteFunc(keysOf(p.resources), func(k xds.Key) bool { return k.Type != xds.Table && k.Type != xds.Endpoints })
	if len(keys) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, followFor)
	defer cancel()
	if l.options.Server.Follow(ctx, p.gateway, keys) {
		l.options.Settled(time.Since(p.since))
	}
}
