package rollout

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// boundTable is a table with its rules in order. compose makes a Table of it.
type boundTable struct {
	port   uint32
	hosts  []boundHost
	others *traffic.Admission
	// sni is a forwarder's.
	sni string
}

type boundHost struct {
	names     []string
	rules     []*rule
	admission *traffic.Admission
}

// buildTable is the stage that puts a table's rules in order, and notes what they need of Rollouts and Services.
func (b *binder) buildTable(id tableID) {
	b.result.tables[id] = nil
	groups := b.tableHosts.Get(id)
	if len(groups) == 0 {
		return
	}
	if traffic.IsForwarder(id.name) {
		b.result.tables[id] = b.buildForwarder(id, groups[0])
		return
	}
	table := &boundTable{port: groups[0].port}
	listener := readers.ListenerID{Gateway: id.gateway, Port: table.port}
	if isWildcardTable(id.name) {
		table.others = b.admissionOfOthers(listener)
	}
	tls := b.tlsOf(id.gateway)
	for _, group := range groups {
		rules := b.rulesOf(group, tls)
		if len(rules) == 0 {
			rules = b.rulesOfEmptied(id.gateway, group)
		}
		if len(rules) > 0 {
			table.hosts = append(table.hosts, boundHost{group.hosts, rules, b.admissionOf(listener, group.hosts)})
		}
	}
	if len(table.hosts) == 0 && !isWildcardTable(id.name) {
		return
	}
	slices.SortFunc(table.hosts, func(x, y boundHost) int { return cmp.Compare(x.names[0], y.names[0]) })
	for _, host := range table.hosts {
		b.noteShadows(host)
		b.noteRolloutUses(id, host)
		b.noteServiceUses(id, host)
	}
	b.result.tables[id] = table
}

// rulesOf gives the tiers one after the other, each sorted by rank.
func (b *binder) rulesOf(group hostGroup, tls gatewayTLS) []*rule {
	var rules []*rule
	tierStart := 0
	for _, c := range group.claims {
		if !c.continuesTier {
			sortByRank(rules[tierStart:])
			tierStart = len(rules)
		}
		if b.isOverLimit(c) {
			for _, r := range b.standIns.One(c.rules) {
				rules = append(rules, r.onHost(group.hosts[0], c.hostPort))
			}
			continue
		}
		for _, r := range b.ruleSets.One(c.rules) {
			r = b.withPolicies(tls.gateway, r)
			rules = append(rules, tls.fitRule(r).onHost(group.hosts[0], c.hostPort))
		}
	}
	sortByRank(rules[tierStart:])
	return rules
}

func sortByRank(tier []*rule) {
	slices.SortStableFunc(tier, func(x, y *rule) int { return slices.Compare(y.rank[:], x.rank[:]) })
}

func (b *binder) isOverLimit(c admittedClaim) bool {
	if b.read.TooLarge.Has(c.rules.Source) {
		return true
	}
	return c.inherited && b.notInherited.Has(c.rules.Source)
}

// onHost fits a rule to its host. Most need no copy.
func (r *rule) onHost(host, hostPort string) *rule {
	redirect := readers.RedirectOn(host, r.onOwnHost)
	if hostPort == "" && redirect == nil {
		return r
	}
	fitted := *r
	if hostPort != "" {
		regex := ".*:" + hostPort
		if hostPort == readers.NoPort {
			regex = "[^:]*"
		}
		hasPort := traffic.Condition{Name: ":authority", Text: traffic.Text{Op: traffic.Regex, Value: regex}}
		fitted.match.Headers = append(slices.Clip(r.match.Headers), hasPort)
	}
	if redirect != nil {
		fitted.policy.Redirect = redirect
	}
	return &fitted
}
