package xds

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// This file is rule 3. When a host's scope names another table, Envoy switches at once, and has no route
// for the host until that table has come. Yet it subscribes only to tables that some scope names.
// So a move takes three steps, for each proxy:
//
//  1. Send a preload scope, which names the new table and matches no request.
//  2. Envoy subscribes to the table, and gets it.
//  3. Once both are accepted, send the host's scope. The preload scope is then removed.

// preloadSuffix follows a table's name in the name and key of its preload scope.
// A request's scope key is cut at its first colon, so none can match.
const preloadSuffix = ":next"

func preloadKey(table *slot) Key { return Key{Scope, table.Name + preloadSuffix} }

// noteMove marks a changed slot as moving, if it is a scope that the proxy may have.
// All that can change in a scope is its table.
func (p *proxy) noteMove(s *slot) {
	if s.Type != Scope {
		return
	}
	sub := &p.subs[Scope]
	if sub.mayHave(s.id) || sub.inFlight.Test(s.id) {
		p.moves = append(p.moves, s)
	}
}

// forgetFinishedMoves also forgets the moves of scopes that have been dropped, and so name no table.
func (p *proxy) forgetFinishedMoves() {
	p.moves = slices.DeleteFunc(p.moves, func(scope *slot) bool {
		return len(scope.current.needs) == 0 || p.hasMoved(scope)
	})
}

// hasMoved is false while the scope is in flight, as that response may move it away again.
func (p *proxy) hasMoved(scope *slot) bool {
	sub := &p.subs[Scope]
	return sub.hasExactly(scope.current) && !sub.inFlight.Test(scope.id)
}

// movingTo reports whether one of a table's hosts is still served by an old table.
func (p *proxy) movingTo(table *slot) bool {
	return slices.ContainsFunc(p.moves, func(scope *slot) bool {
		return slices.Contains(scope.current.needs, table) && !p.hasMoved(scope)
	})
}

// movesTooSoon reports whether a scope would send a host that the proxy serves to a table that it may lack.
func (p *proxy) movesTooSoon(scope *entry) bool {
	accepted := p.subs[Scope].acceptedAt(scope.slot.id)
	if accepted == nil || accepted.sameVersion(scope) || len(scope.needs) == 0 {
		return false
	}
	// The table's ACK is not enough: Envoy drops a table with the last scope that names it, which may
	// have happened since. A preload scope that is accepted rules that out.
	table := scope.needs[0]
	preload := p.gateway.find(preloadKey(table))
	ready := preload != nil && p.subs[Scope].hasAnyVersion(preload) && p.subs[Table].hasAnyVersion(table)
	return !ready
}

// updatePreloads works out which preload scopes the proxy needs now, and marks them dirty.
// It returns the table of each, by the preload scope's slot.
func (p *proxy) updatePreloads() (tables map[*slot]*slot) {
	p.forgetFinishedMoves()
	for _, scope := range p.moves {
		if !p.movesTooSoon(scope.current) {
			continue
		}
		if tables == nil {
			tables = map[*slot]*slot{}
		}
		table := scope.current.needs[0]
		preload := p.gateway.findOrAdd(preloadKey(table))
		tables[preload] = table
	}

	// A preload scope belongs to one stream, and its slot's current entry stays absent.
	// So marking an earlier one dirty removes it, unless it is still needed.
	sub := &p.subs[Scope]
	for _, preload := range p.preloads {
		sub.dirty.Set(preload.id)
	}
	p.preloads = p.preloads[:0]
	for preload := range tables {
		sub.dirty.Set(preload.id)
		p.preloads = append(p.preloads, preload)
	}
	return tables
}

// lacksPreload reports whether a preload scope that is needed has to be sent.
func (p *proxy) lacksPreload(preload *slot) bool {
	sub := &p.subs[Scope]
	if _, rejected := sub.rejected[preload.id]; rejected {
		return false
	}
	return !sub.hasAnyVersion(preload) || sub.forced.Test(preload.id)
}

// newPreload encodes a preload scope.
func (g *gateway) newPreload(preload, table *slot) *entry {
	const (
		nameField      = 1 // of a ScopedRouteConfiguration
		tableField     = 2
		keyField       = 3
		fragmentsField = 1 // of its Key
		stringKeyField = 1 // of a Fragment
	)
	fragment := appendField(nil, stringKeyField, preload.Name)
	key := appendField(nil, fragmentsField, fragment)
	b := appendField(nil, nameField, preload.Name)
	b = appendField(b, tableField, table.Name)
	b = appendField(b, keyField, key)
	return g.newEntry(preload, Resource{Key: preload.Key, Version: xxhash.Sum64(b), Bytes: b})
}
