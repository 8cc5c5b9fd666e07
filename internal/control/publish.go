package control

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/xds"
)

const codeNotEncoded rollout.Code = "NotEncoded"

// publisher encodes a Plan's changes and hands them to the server.
type publisher struct {
	server   *xds.Server
	settings *settings.File
	// extra holds the keys of each gateway's clusters from the settings.
	extra    map[string][]xds.Key
	failures failures
}

// failures says why a resource could not be encoded. Proxies keep its last version meanwhile.
type failures map[gatewayKey]string

type gatewayKey struct {
	gateway string
	xds.Key
}

// publish returns the resources that it put.
func (p *publisher) publish(change rollout.Change) []xds.Resource {
	name, s := change.Gateway, p.settings.Gateway(change.Gateway)
	put, err := snapshot.Resources(change.Put, s)
	c := xds.Change{Mode: xds.Served, Put: put, Drop: snapshot.Keys(change.Drop)}
	switch {
	case change.Removed:
		c.Mode, c.Drop = xds.Unknown, append(c.Drop, p.extra[name]...)
		delete(p.extra, name)
	case change.Withheld:
		c.Mode = xds.Withheld
	}
	// Only listeners name the operator's clusters, so the two change together.
	if len(change.Put.Listeners) > 0 {
		extra, extraErr := snapshot.Extra(s)
		keys := keysOf(extra)
		c.Drop = append(c.Drop, slices.DeleteFunc(p.extra[name], func(k xds.Key) bool { return slices.Contains(keys, k) })...)
		c.Put, p.extra[name], err = append(c.Put, extra...), keys, errors.Join(err, extraErr)
	}
	p.record(name, change.Put, c, err)
	p.server.Apply(name, c)
	return put
}

func (p *publisher) record(gateway string, asked rollout.Plan, c xds.Change, err error) {
	if err != nil {
		for _, key := range snapshot.Keys(asked) {
			p.failures[gatewayKey{gateway, key}] = err.Error()
		}
	}
	if len(p.failures) > 0 {
		for _, key := range append(keysOf(c.Put), c.Drop...) {
			delete(p.failures, gatewayKey{gateway, key})
		}
	}
}

func keysOf(resources []xds.Resource) []xds.Key {
	keys := make([]xds.Key, len(resources))
	for i, r := range resources {
		keys[i] = r.Key
	}
	return keys
}

func (f failures) problems() []rollout.Problem {
	var problems []rollout.Problem
	for _, key := range slices.SortedFunc(maps.Keys(f), func(a, b gatewayKey) int {
		return cmp.Or(cmp.Compare(a.gateway, b.gateway), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
	}) {
		problems = append(problems, rollout.Problem{
			Code: codeNotEncoded, Severity: rollout.Error,
			Cause: fmt.Sprintf("%s of gateway %s keeps its last version: %s", key.Key, key.gateway, f[key]),
			Fix:   "undo the last change to it, and report this as a bug",
		})
	}
	return problems
}
