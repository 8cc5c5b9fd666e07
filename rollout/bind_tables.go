package rollout

import (
	"cmp"
	"slices"
	"strings"
	"unique"
)

type tableSpec struct {
	port  uint32
	hosts []hostSpec
}

type hostSpec struct {
	names []string
	rules []*rule
}

// buildTable is the stage that puts a table's rules in order, and notes what they need of Rollouts and Services.
func (b *binder) buildTable(at tableKey) {
	b.out.tables[at] = nil
	layouts := b.layouts.Get(at)
	if len(layouts) == 0 {
		return
	}
	spec := &tableSpec{port: layouts[0].port}
	for _, l := range layouts {
		if rules := b.rulesOf(l); len(rules) > 0 {
			spec.hosts = append(spec.hosts, hostSpec{l.hosts, rules})
		}
	}
	if len(spec.hosts) == 0 && !strings.HasSuffix(at.name, "/*") {
		return
	}
	slices.SortFunc(spec.hosts, func(x, y hostSpec) int { return cmp.Compare(x.names[0], y.names[0]) })
	for _, host := range spec.hosts {
		b.noteRefusals(host)
		b.noteUsages(at, host)
		b.noteUpstreams(at.gateway, host.rules)
	}
	b.out.tables[at] = spec
}

func (b *binder) rulesOf(l layout) (rules []*rule) {
	tier := 0
	endTier := func() {
		slices.SortStableFunc(rules[tier:], func(x, y *rule) int { return slices.Compare(y.rank[:], x.rank[:]) })
		tier = len(rules)
	}
	for _, set := range l.sets {
		if !set.joins {
			endTier()
		}
		if b.tooLarge.Has(set.rules.Source) || set.inherited && b.uninherited.Has(set.rules.Source) {
			continue
		}
		for _, r := range b.sets.One(set.rules) {
			rules = append(rules, r.on(l.hosts[0], set.hostPort))
		}
	}
	endTier()
	return rules
}

// on fits a rule to its host. Most need no copy.
func (r *rule) on(host, hostPort string) *rule {
	redirects := r.onOwnHost != nil && !isWildcard(host)
	if hostPort == "" && !redirects {
		return r
	}
	fitted := *r
	if hostPort != "" {
		fitted.match.Headers = append(slices.Clip(r.match.Headers), Condition{Name: ":authority", Text: Text{Op: Regex, Value: ".*:" + hostPort}})
	}
	if redirects {
		redirect := *r.onOwnHost
		redirect.Host = host
		fitted.policy.Redirect = &redirect
	}
	return &fitted
}

// usage is what the rules of one hostSpec ask of one Rollout.
type usage struct {
	tableKey
	hosts []string
	lanes []usedLane
	// own and neighbours are the rules that follow the steps, each of which gets the managed routes.
	own, neighbours load
}

type usedLane struct {
	spec    unique.Handle[laneSpec]
	trusted bool
}

func (b *binder) noteUsages(at tableKey, host hostSpec) {
	usages := map[ID]*usage{}
	for _, r := range host.rules {
		for _, t := range r.ties {
			if usages[t.rollout] == nil {
				usages[t.rollout] = &usage{tableKey: at, hosts: host.names}
			}
			usages[t.rollout].add(r, t)
		}
	}
	for id, u := range usages {
		b.usages.Add(id, u)
	}
}

func (u *usage) add(r *rule, t tie) {
	for _, p := range slices.Concat(r.parts, r.mirrors) {
		if p.rollout != t.rollout {
			continue
		}
		if lane := (usedLane{p.lane, t.trusted}); !slices.Contains(u.lanes, lane) {
			u.lanes = append(u.lanes, lane)
		}
		if p.follows() && t.trusted {
			u.own.add(load{1, r.weight})
		} else if p.follows() {
			u.neighbours.add(load{1, r.weight})
		}
	}
}

// serviceCluster is a cluster of a Service that is not a Rollout's, on one gateway.
type serviceCluster struct {
	gateway  string
	cluster  Cluster
	upstream unique.Handle[upstream]
}

func (b *binder) noteUpstreams(gateway string, rules []*rule) {
	seen := map[Cluster]bool{"": true}
	for _, r := range rules {
		for _, p := range slices.Concat(r.parts, r.mirrors) {
			if !seen[p.cluster] {
				seen[p.cluster] = true
				b.upstreams.Add(p.upstream.Value().service, serviceCluster{gateway, p.cluster, p.upstream})
			}
		}
	}
}

// bindService is the stage that lists a Service's clusters.
func (b *binder) bindService(id ID) {
	clusters := b.upstreams.Get(id)
	slices.SortFunc(clusters, func(x, y serviceCluster) int {
		return cmp.Or(cmp.Compare(x.gateway, y.gateway), cmp.Compare(x.cluster, y.cluster))
	})
	clusters = slices.Compact(clusters)
	for _, c := range clusters {
		b.usesSlices.Add(c.gateway, struct{}{})
	}
	b.out.services[id] = clusters
}
