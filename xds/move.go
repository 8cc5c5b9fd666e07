package xds

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/encoding/protowire"
)

// Envoy follows a scope to its new table at once, and has no route for that host until the table has
// come. Yet it asks only for tables that a scope names. So a herald goes ahead: a scope that names
// the new table, and that no request fits. It belongs to one stream, and goes once the move is made.

// heraldSuffix starts with the character at which a request's key ends.
const heraldSuffix = ":next"

// noteMove takes a slot that has changed. A scope changes only when it moves.
func (p *proxy) noteMove(s *slot) {
	if sub := &p.subs[Scope]; s.Type == Scope && (sub.mayHold(s.id) || sub.flying.Test(s.id)) {
		p.moves = append(p.moves, s)
	}
}

// endMoves forgets those that are made.
func (p *proxy) endMoves() {
	p.moves = slices.DeleteFunc(p.moves, func(s *slot) bool { return len(s.current.needs) == 0 || p.arrived(s) })
}

// arrived is false while a response is under way, which may move the scope away again.
func (p *proxy) arrived(scope *slot) bool {
	sub := &p.subs[Scope]
	return sub.matches(scope.current) && !sub.flying.Test(scope.id)
}

// movingTo reports whether a table has yet to get one of its hosts, which an old table still serves.
func (p *proxy) movingTo(table *slot) bool {
	return slices.ContainsFunc(p.moves, func(s *slot) bool { return slices.Contains(s.current.needs, table) && !p.arrived(s) })
}

// movesTooSoon reports whether e would send a host that the proxy serves to a table that it may lack.
func (p *proxy) movesTooSoon(e *entry) bool {
	held := p.subs[Scope].holds(e.slot.id)
	if held == nil || held.same(e) || len(e.needs) == 0 {
		return false
	}
	// Only a herald's ACK shows that the proxy has not dropped the table since, with the last scope that named it.
	table := e.needs[0]
	herald := p.gateway.find(Key{Scope, table.Name + heraldSuffix})
	return herald == nil || !p.subs[Scope].acknowledged(herald) || !p.subs[Table].acknowledged(table)
}

// acknowledged reports whether the proxy took some version on this stream, or is known to have the present one.
func (sub *subscription) acknowledged(s *slot) bool {
	held := sub.holds(s.id)
	return held != nil && !held.foreign
}

// awaitTables marks a herald's slot for each table that a scope waits for, and returns the tables by those slots.
func (p *proxy) awaitTables() (tables map[*slot]*slot) {
	g, sub := p.gateway, &p.subs[Scope]
	p.endMoves()
	for _, s := range p.moves {
		if p.movesTooSoon(s.current) {
			table := s.current.needs[0]
			if tables == nil {
				tables = map[*slot]*slot{}
			}
			tables[g.slot(Key{Scope, table.Name + heraldSuffix})] = table
		}
	}
	// One that is no longer awaited must be looked at again, to be removed.
	for _, herald := range p.heralds {
		sub.dirty.Set(herald.id)
	}
	p.heralds = p.heralds[:0]
	for herald := range tables {
		sub.dirty.Set(herald.id)
		p.heralds = append(p.heralds, herald)
	}
	return tables
}

// herald encodes a ScopedRouteConfiguration.
func (g *gateway) herald(s, table *slot) *entry {
	const nameField, tableField, keyField, fragmentField, textField protowire.Number = 1, 2, 3, 1, 1
	b := appendField(nil, nameField, s.Name)
	b = appendField(b, tableField, table.Name)
	b = appendField(b, keyField, appendField(nil, fragmentField, appendField(nil, textField, s.Name)))
	return g.entry(s, Resource{Key: s.Key, Version: xxhash.Sum64(b), Bytes: b})
}
