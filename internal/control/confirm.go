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

// Survey looks as Confirm does, for many Rollouts at once. A Lack's Question indexes states.
func (l *Loop) Survey(states []*rollout.State) []xds.Cohort {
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

func keysAt(place rollout.Placement) []xds.Key {
	keys := make([]xds.Key, 0, len(place.Tables)+len(place.Clusters))
	for _, table := range place.Tables {
		keys = append(keys, xds.Key{Type: xds.Table, Name: table})
	}
	for _, cluster := range place.Clusters {
		keys = append(keys, xds.Key{Type: xds.Endpoints, Name: string(cluster)})
	}
	return keys
}

// rejections stand for the resources that could not be encoded: an ACK of the version before must not pass for theirs.
func (f failures) rejections(gateway string, keys []xds.Key) (rejections []xds.Rejection) {
	for _, key := range keys {
		if reason, ok := f[gatewayKey{gateway, key}]; ok {
			rejections = append(rejections, xds.Rejection{Resource: key.String(), Reason: reason})
		}
	}
	return rejections
}

func (f failures) addTo(cohort *xds.Cohort, gateway string, questions []xds.Question) {
	for _, q := range questions {
		rejections := f.rejections(gateway, q.Keys)
		if rejections == nil {
			continue
		}
		i := slices.IndexFunc(cohort.Lacks, func(lack xds.Lack) bool { return lack.Question == q.ID })
		if i < 0 {
			i = len(cohort.Lacks)
			cohort.Lacks = append(cohort.Lacks, xds.Lack{Question: q.ID})
		}
		cohort.Lacks[i].Rejected = append(cohort.Lacks[i].Rejected, rejections...)
	}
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
