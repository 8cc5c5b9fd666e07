package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Hosts with the same rules share a table if there are more than fewHosts, or if their copies would
// cost more than cheapCopies. Others have one each, so that its name is the host's and never changes.
const (
	fewHosts    = 4
	cheapCopies = 500
)

// hostGroup is hosts of one listener that have the same claims.
type hostGroup struct {
	port   uint32
	hosts  []string
	claims []admittedClaim
}

// admittedClaim is as much of a claim as a table needs.
type admittedClaim struct {
	rules    readers.RulesID
	hostPort string
	// continuesTier says that it is in the same tier as the one before.
	continuesTier bool
	inherited     bool
	cost          int
}

// claimsHash is equal for the hosts that can share a table.
type claimsHash struct {
	gateway string
	hash    [16]byte
}

type tableID struct{ gateway, name string }

func tableName(port uint32, host string) string { return strconv.Itoa(int(port)) + "/" + host }

func isWildcardTable(name string) bool { return strings.HasSuffix(name, "/"+hostname.Any) }

// addHost files a host with the others that have the same claims.
func (b *binder) addHost(at readers.ListenerHost, claims []claim) {
	group := hostGroup{port: at.Port, hosts: []string{at.Host}}
	isWildcard := hostname.IsWildcard(at.Host)
	// The hash names a shared table. It leaves out the cost, so that an edit of the rules keeps that name.
	text := fmt.Appendln(nil, at.Port, isWildcard)
	for i, c := range claims {
		admitted := admittedClaim{
			rules:         c.Rules,
			hostPort:      c.HostPort,
			continuesTier: i > 0 && sameTier(claims[i-1], c),
			inherited:     c.Inherited,
			cost:          c.cost,
		}
		group.claims = append(group.claims, admitted)
		text = admitted.appendText(text)
		if c.needsHost && !isWildcard {
			text = append(text, at.Host...)
		}
	}
	hash := sha256.Sum256(b.appendAdmission(text, at))
	b.hostsByClaims.Add(claimsHash{at.Gateway, [16]byte(hash[:])}, group)
}

func (c admittedClaim) appendText(text []byte) []byte {
	source := c.rules.Source
	words := []string{
		string(source.Kind), source.Namespace, source.Name, c.rules.Variant, c.hostPort,
		strconv.FormatBool(c.continuesTier), strconv.FormatBool(c.inherited),
	}
	for _, word := range words {
		text = append(text, word...)
		text = append(text, 0)
	}
	return text
}

func sameTier(x, y claim) bool {
	if x.priority != readerPriority || y.priority != readerPriority {
		return false
	}
	return x.HostPort == y.HostPort && x.Reader == y.Reader && x.Tier == y.Tier
}

// assignTables is the stage that gives tables to the hosts that have the same claims. Each listener has one table for
// all its wildcard hosts.
func (b *binder) assignTables(key claimsHash) {
	found := b.hostsByClaims.Get(key)
	if len(found) == 0 {
		return
	}
	port := found[0].port
	claims := found[0].claims
	var hosts []string
	for _, one := range found {
		hosts = append(hosts, one.hosts...)
	}
	slices.Sort(hosts)

	groups := b.unsharedGroups(key.gateway, hosts)
	shared := shouldShare(len(groups), claims)
	if shared {
		groups = [][]string{hosts}
	}
	for _, group := range groups {
		name := group[0]
		if hostname.IsWildcard(name) {
			name = hostname.Any
		} else if shared {
			name = "+" + hex.EncodeToString(key.hash[:])
		}
		b.tableHosts.Add(tableID{key.gateway, tableName(port, name)}, hostGroup{port, group, claims})
	}
	listener := readers.ListenerID{Gateway: key.gateway, Port: port}
	for _, c := range claims {
		b.ruleCopies.Add(c.rules.Source, ruleSetCopies{claim: c, listener: listener, copies: len(groups)})
	}
}

func shouldShare(tables int, claims []admittedClaim) bool {
	if tables == 1 {
		return false
	}
	tableCost := 0
	for _, c := range claims {
		tableCost += c.cost
	}
	return tables > fewHosts || tables*tableCost > cheapCopies
}

// unsharedGroups gives each of the sorted hosts a group of its own, but the forms of an internal name get one.
func (b *binder) unsharedGroups(gateway string, hosts []string) [][]string {
	var groups [][]string
	indexOf := map[input.ID]int{}
	for _, host := range hosts {
		var named input.ID
		if b.mesh.Is(gateway) && !hostname.IsWildcard(host) {
			named = b.mesh.Parse(host)
		}
		if i, found := indexOf[named]; found && named.Name != "" {
			groups[i] = append(groups[i], host)
			continue
		}
		indexOf[named] = len(groups)
		groups = append(groups, []string{host})
	}
	return groups
}
