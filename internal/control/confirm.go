package control

import (
	"context"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Confirm waits, as xds.Server.Wait does, for the proxies of a Rollout's gateways to acknowledge its
// tables and endpoints, and says what each still lacks. With a ctx that has ended, it answers at once.
func (l *Loop) Confirm(ctx context.Context, state *traffic.State) []xds.ProxyState {
	l.viewMu.RLock()
	failed := l.view.failures
	l.viewMu.RUnlock()

	var all []xds.ProxyState
	for _, place := range state.Served {
		keys := keysAt(place)
		proxies := l.options.Server.Wait(ctx, place.Gateway, keys)
		if rejections := failed.rejections(place.Gateway, keys); rejections != nil {
			for i := range proxies {
				proxies[i].Keeps = false
				proxies[i].Rejected = append(proxies[i].Rejected, rejections...)
			}
		}
		all = append(all, proxies...)
	}
	return all
}

// Survey is Confirm for many Rollouts at once, without the wait. A Lack's Question is an index into states.
func (l *Loop) Survey(states []*traffic.State) []xds.Cohort {
	l.viewMu.RLock()
	failed := l.view.failures
	l.viewMu.RUnlock()

	questions := map[string][]xds.Question{}
	for i, state := range states {
		for _, place := range state.Served {
			questions[place.Gateway] = append(questions[place.Gateway], xds.Question{ID: i, Keys: keysAt(place)})
		}
	}
	cohorts := l.options.Server.Survey(questions)
	if len(failed) > 0 {
		for i := range cohorts {
			gateway := cohorts[i].Proxies[0].Gateway
			failed.addTo(&cohorts[i], gateway, questions[gateway])
		}
	}
	return cohorts
}

// keysAt names the resources that carry a Rollout's traffic on one gateway.
func keysAt(place traffic.Placement) []xds.Key {
	keys := make([]xds.Key, 0, len(place.Tables)+len(place.Clusters))
	for _, table := range place.Tables {
		key := xds.Key{Type: xds.Table, Name: table}
		if traffic.IsForwarder(table) {
			key.Type = xds.Forwarder
		}
		keys = append(keys, key)
	}
	for _, cluster := range place.Clusters {
		keys = append(keys, xds.Key{Type: xds.Endpoints, Name: string(cluster)})
		if twin := cluster.ForWebSockets(); twin != cluster {
			keys = append(keys, xds.Key{Type: xds.Endpoints, Name: string(twin)})
		}
	}
	return keys
}
