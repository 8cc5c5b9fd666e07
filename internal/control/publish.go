package control

import (
	"errors"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/xds"
)

// publisher encodes a Plan's changes and hands them to the server.
type publisher struct {
	server   *xds.Server
	settings *settings.File
	// extra holds, by gateway, the keys of the resources that come from the settings.
	extra    map[string][]xds.Key
	failures failures
	policies knownPolicies
}

// publish applies one gateway's change to the server, which starts to push it.
// It returns the resources that it encoded from change.Put.
func (p *publisher) publish(change traffic.Change) []xds.Resource {
	gateway := change.Gateway
	gatewaySettings := p.settings.Gateway(gateway)
	resources, err := snapshot.Resources(change.Put, gatewaySettings)
	out := xds.Change{Mode: xds.Served, Put: resources, Drop: snapshot.Keys(change.Drop)}
	switch {
	case change.Removed:
		out.Mode = xds.Unknown
		out.Drop = append(out.Drop, p.extra[gateway]...)
		delete(p.extra, gateway)
	case change.Withheld:
		out.Mode = xds.Withheld
	}
	// A new gateway puts its listeners, and so do new settings.
	if len(change.Put.Listeners) > 0 {
		err = errors.Join(err, p.replaceExtra(gateway, gatewaySettings, &out))
	}
	p.failures.record(gateway, change.Put, out, err)
	p.policies.record(change)
	p.server.Apply(gateway, out)
	return resources
}

// replaceExtra adds the settings' resources to out, and drops those that they no longer have.
func (p *publisher) replaceExtra(gateway string, s snapshot.Settings, out *xds.Change) error {
	extra, err := snapshot.Extra(s)
	keys := keysOf(extra)
	for _, old := range p.extra[gateway] {
		if !slices.Contains(keys, old) {
			out.Drop = append(out.Drop, old)
		}
	}
	out.Put = append(out.Put, extra...)
	p.extra[gateway] = keys
	return err
}

func keysOf(resources []xds.Resource) []xds.Key {
	keys := make([]xds.Key, len(resources))
	for i, r := range resources {
		keys[i] = r.Key
	}
	return keys
}
