package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"
)

// site is one host on one listener.
type site struct {
	gateway string
	port    uint32
	host    string
}

// claim is a rule that wants a place on a site.
type claim struct {
	rule
	gateway  string
	port     uint32
	hostPort string
	field    string
	created  time.Time
	rank     int
	tied     []*subject
}

// Claims are tried by rank. A Rollout's own claim ranks by the length of its prefix, above zero.
const (
	rankWholeHost = -1
	rankReader    = 0
)

var meshSuffixes = []string{".svc.cluster.local", ".svc", ""}

func (b *binder) claim(host, hostPort string, c claim) {
	if c.hostPort = hostPort; hostPort != "" {
		c.match.Headers = append(slices.Clip(c.match.Headers), Condition{Name: ":authority", Text: Text{Op: Regex, Value: ".*:" + hostPort}})
	}
	at := site{c.gateway, c.port, host}
	b.claims[at] = append(b.claims[at], c)
}

func (b *binder) builtIn(name string) *Gateway {
	if i := slices.IndexFunc(b.options.Gateways, func(g Gateway) bool { return g.Name == name }); i >= 0 {
		return &b.options.Gateways[i]
	}
	return nil
}

// admit orders the claims on a site, and refuses those that may not have it.
func (b *binder) admit(at site, claims []claim) []claim {
	refuse := func(c claim, code Code, cause, fix string) bool {
		b.problems = append(b.problems, Problem{Code: code, Severity: Error, Object: c.source, Field: c.field, Cause: cause, Fix: fix})
		return true
	}
	if b.builtIn(at.gateway) != nil {
		owners, why := b.ownersOf(at, claims)
		claims = slices.DeleteFunc(claims, func(c claim) bool {
			return !slices.Contains(owners, c.source.Namespace) && refuse(c, CodeHostTaken,
				fmt.Sprintf("on gateway %s, host %s %s", at.gateway, at.host, why()),
				"use another host, or have the operator assign this one to namespace "+c.source.Namespace)
		})
	}
	slices.SortStableFunc(claims, func(x, y claim) int {
		return cmp.Or(boolOrder(x.hostPort != "", y.hostPort != ""), cmp.Compare(x.hostPort, y.hostPort), y.rank-x.rank)
	})
	first := map[[2]string]Ref{}
	return slices.DeleteFunc(claims, func(c claim) bool {
		if c.rank == rankReader {
			return false
		}
		path := [2]string{c.hostPort, cmp.Or(c.match.Path.Value, "/")}
		if older, taken := first[path]; taken {
			return refuse(c, CodePathTaken, fmt.Sprintf("%s already serves %s%s on gateway %s", older, at.host, path[1], at.gateway), "use another host or pathPrefix")
		}
		first[path] = c.source
		return false
	})
}

// ownersOf gives the namespaces that may use a host on a built-in gateway, and the reason.
func (b *binder) ownersOf(at site, claims []claim) ([]string, func() string) {
	for pattern, rest := at.host, at.host; ; {
		if owners, ok := b.hostOwners[at.gateway][pattern]; ok {
			return owners, func() string { return fmt.Sprintf("is assigned to the namespaces %v", owners) }
		} else if pattern == "*" {
			break
		}
		_, rest, _ = strings.Cut(rest, ".")
		pattern = strings.TrimSuffix("*."+rest, ".")
	}
	if s := b.bearerOf(at); s != nil {
		owners := []string{s.ref.Namespace}
		for _, c := range claims {
			if b.objects.trusts(s, c.source) {
				owners = append(owners, c.source.Namespace)
			}
		}
		return owners, func() string { return "is an internal name of " + s.ref.String() }
	}
	// Any other internal name is first of all that of the namespace in it.
	home := func(c claim) bool {
		return at.gateway == b.options.MeshGateway && strings.HasSuffix(shortName(at.host), "."+c.source.Namespace)
	}
	holder := slices.MinFunc(claims, func(x, y claim) int {
		return cmp.Or(boolOrder(home(x), home(y)), x.created.Compare(y.created), x.source.compare(y.source))
	})
	oldest := holder.source
	for _, c := range claims {
		// The older object may have added the host only now, and taken it from a live one.
		if c.source.Namespace != oldest.Namespace && !home(holder) {
			b.problems = append(b.problems, Problem{Code: codeHostContested, Severity: Warning, Object: oldest, Field: holder.field,
				Cause: fmt.Sprintf("on gateway %s, this takes host %s from %s, only because it is the older object", at.gateway, at.host, c.source),
				Fix:   "remove the host if it is not yours, or have the operator assign it with hostOwners"})
		}
	}
	return []string{oldest.Namespace}, func() string {
		return fmt.Sprintf("belongs to namespace %s, where %s claimed it", oldest.Namespace, oldest)
	}
}

// bearerOf gives the Rollout with our config whose internal name a site is, whether or not it is served there.
func (b *binder) bearerOf(at site) *subject {
	if at.gateway != b.options.MeshGateway {
		return nil
	}
	name, namespace, _ := strings.Cut(shortName(at.host), ".")
	id := ID{namespace, name}
	s := cmp.Or(b.objects.owners.naming[id], b.subjects[id])
	if s == nil || s.config.root == "" {
		return nil
	}
	return s
}

func shortName(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(host, meshSuffixes[0]), meshSuffixes[1])
}

func tableName(port uint32, host string) string { return strconv.Itoa(int(port)) + "/" + host }

// buildTables gives each exact host a table, and each listener one for its wildcard hosts. Only the
// three forms of an internal name share one: a host that moved between tables could lose requests.
func (b *binder) buildTables() {
	for _, g := range b.gateways {
		for _, l := range g.Listeners {
			b.tables[tableKey{g.Name, tableName(l.Port, "*")}] = &tableSpec{port: l.Port}
		}
	}
	sites := slices.SortedFunc(maps.Keys(b.claims), func(x, y site) int {
		return cmp.Or(strings.Compare(x.host, y.host), cmp.Compare(x.port, y.port))
	})
	for _, at := range sites {
		claims := b.admit(at, b.claims[at])
		if len(claims) == 0 {
			continue
		}
		b.noteRefusals(at.host, claims)
		host := hostSpec{names: []string{at.host}, rules: make([]rule, len(claims))}
		for i, c := range claims {
			host.rules[i] = c.rule
		}
		name, short := tableName(at.port, at.host), tableName(at.port, shortName(at.host))
		if strings.HasPrefix(at.host, "*") {
			name = tableName(at.port, "*")
			table := b.tables[tableKey{at.gateway, name}]
			table.hosts = append(table.hosts, host)
		} else if table := b.tables[tableKey{at.gateway, short}]; table != nil && at.gateway == b.options.MeshGateway && reflect.DeepEqual(table.hosts[0].rules, host.rules) {
			name, table.hosts[0].names = short, append(table.hosts[0].names, at.host)
		} else {
			b.tables[tableKey{at.gateway, name}] = &tableSpec{at.port, []hostSpec{host}}
		}
		for _, c := range claims {
			b.record(at, name, c)
		}
	}
}

// record notes what an admitted claim needs of Rollouts and Services.
func (b *binder) record(at site, table string, c claim) {
	for _, s := range c.tied {
		bound := b.binding(s)
		if bound.uses[at.gateway] == nil {
			bound.uses[at.gateway] = &use{lanes: map[unique.Handle[laneSpec]]bool{}}
		}
		u := bound.uses[at.gateway]
		u.hosts = append(u.hosts, at.host)
		u.tables = append(u.tables, table)
		for _, p := range slices.Concat(c.parts, c.mirrors) {
			if p.rollout == s.ref.ID {
				u.lanes[p.lane] = u.lanes[p.lane] || b.objects.trusts(s, c.source)
				bound.followed = bound.followed || p.follows()
			}
		}
	}
	for _, p := range slices.Concat(c.parts, c.mirrors) {
		if parts, ok := p.cluster.Parts(); ok {
			if b.services[parts.Owner.ID] == nil {
				b.services[parts.Owner.ID] = map[string]map[Cluster]unique.Handle[upstream]{}
			}
			gateways := b.services[parts.Owner.ID]
			if gateways[at.gateway] == nil {
				gateways[at.gateway] = map[Cluster]unique.Handle[upstream]{}
			}
			gateways[at.gateway][p.cluster] = p.upstream
		}
	}
}
