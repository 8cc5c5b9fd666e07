package control

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// logTraffic logs each change of a Rollout's traffic, for whoever looks into an incident.
// It compares with the view, so call it before that is updated.
func (l *Loop) logTraffic(u rollout.Update) {
	for _, id := range u.Gone {
		l.options.Log.Info("no longer served", zap.Stringer("rollout", id))
	}
	for _, state := range u.States {
		if old := l.Rollout(state.ID); old != nil && sameTraffic(old, state) {
			continue
		}
		l.options.Log.Info("traffic changed",
			zap.Stringer("rollout", state.ID),
			zap.String("resourceVersion", state.ResourceVersion),
			zap.Int("step", state.Step),
			zap.Bool("aborted", state.Aborted),
			zap.String("split", splitText(state.Split)),
			zap.Strings("routes", routeTexts(state.Managed)),
			zap.Strings("hosts", hostTexts(state.Served)))
	}
}

func sameTraffic(a, b *traffic.State) bool {
	sameHosts := func(x, y traffic.Placement) bool { return x.Gateway == y.Gateway && slices.Equal(x.Hosts, y.Hosts) }
	return slices.Equal(a.Split, b.Split) &&
		reflect.DeepEqual(a.Managed, b.Managed) &&
		slices.EqualFunc(a.Served, b.Served, sameHosts)
}

func splitText(split []traffic.Share) string {
	var sum float64
	for _, share := range split {
		sum += float64(share.Weight)
	}
	var parts []string
	for _, share := range split {
		percent := 100 * float64(share.Weight) / sum
		part := fmt.Sprintf("%.4g%% %s %s", percent, share.Group, share.Role)
		parts = append(parts, strings.TrimSpace(part))
	}
	return strings.Join(parts, ", ")
}

// routeTexts leaves the matches out, as a header's value may be a secret.
func routeTexts(routes []traffic.ManagedRoute) (texts []string) {
	for _, route := range routes {
		if route.Live {
			texts = append(texts, string(route.Kind)+" "+route.Name)
		}
	}
	return texts
}

func hostTexts(served []traffic.Placement) (texts []string) {
	for _, at := range served {
		texts = append(texts, strings.Join(at.Hosts, ", ")+" on "+at.Gateway)
	}
	return texts
}
