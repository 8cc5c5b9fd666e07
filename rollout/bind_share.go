package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Hosts with the same rules share a table if there are more than fewHosts, or if their copies would
// weigh more than lightCopies. Others have one each, so that its name is the host's and never changes.
const (
	fewHosts    = 4
	lightCopies = 500
)

// layout says which rules some hosts of one listener have.
type layout struct {
	port  uint32
	hosts []string
	sets  []laid
}

// laid is an admitted claim.
type laid struct {
	rules    RulesID
	hostPort string
	// joins says that it is in the same tier as the one before.
	joins     bool
	inherited bool
	weight    int
}

// likeness is equal for the hosts that can share a table.
type likeness struct {
	gateway string
	hash    [16]byte
}

type tableKey struct{ gateway, name string }

func tableName(port uint32, host string) string { return strconv.Itoa(int(port)) + "/" + host }

func isWildcard(host string) bool { return strings.HasPrefix(host, "*") }

// lay files a site with the others that have the same claims.
func (b *binder) lay(at site, claims []claimant) {
	l := layout{port: at.port, hosts: []string{at.host}}
	// The weights stay out of the hash, so that an edit of the rules keeps the table's name.
	text := fmt.Appendln(nil, at.port, isWildcard(at.host))
	for i, c := range claims {
		joins := i > 0 && c.sameTier(claims[i-1])
		l.sets = append(l.sets, laid{c.rules, c.hostPort, joins, c.inherited, c.weight})
		source := c.source()
		for _, word := range []string{string(source.Kind), source.Namespace, source.Name, c.rules.Variant, c.hostPort, strconv.FormatBool(joins), strconv.FormatBool(c.inherited)} {
			text = append(append(text, word...), 0)
		}
		if c.byHost && !isWildcard(at.host) {
			text = append(text, at.host...)
		}
	}
	hash := sha256.Sum256(text)
	b.alike.Add(likeness{at.gateway, [16]byte(hash[:])}, l)
}

func (c claimant) sameTier(other claimant) bool {
	return c.rank == rankReader && other.rank == rankReader && c.hostPort == other.hostPort && c.reader == other.reader && c.tier == other.tier
}

// share is the stage that gives hosts their tables. Each listener has one for all its wildcard hosts.
func (b *binder) share(like likeness) {
	sites := b.alike.Get(like)
	if len(sites) == 0 {
		return
	}
	l := sites[0]
	var hosts []string
	for _, s := range sites {
		hosts = append(hosts, s.hosts...)
	}
	slices.Sort(hosts)
	groups := b.usualGroups(like.gateway, hosts)
	weight := 0
	for _, set := range l.sets {
		weight += set.weight
	}
	shared := len(groups) > fewHosts || len(groups) > 1 && len(groups)*weight > lightCopies
	if shared {
		groups = [][]string{hosts}
	}

	for _, group := range groups {
		name := group[0]
		if isWildcard(name) {
			name = "*"
		} else if shared {
			name = "+" + hex.EncodeToString(like.hash[:])
		}
		b.layouts.Add(tableKey{like.gateway, tableName(l.port, name)}, layout{l.port, group, l.sets})
	}
	for _, set := range l.sets {
		b.loads.Add(set.rules.Source, copies{set, tableKey{like.gateway, tableName(l.port, "")}, len(groups)})
	}
}

// usualGroups keeps sorted hosts apart, but for the three forms of an internal name.
func (b *binder) usualGroups(gateway string, hosts []string) (groups [][]string) {
	groupOf := map[string]int{}
	for _, host := range hosts {
		i, found := groupOf[shortName(host)]
		if found && gateway == b.options.MeshGateway && !isWildcard(host) {
			groups[i] = append(groups[i], host)
			continue
		}
		groupOf[host] = len(groups)
		groups = append(groups, []string{host})
	}
	return groups
}
