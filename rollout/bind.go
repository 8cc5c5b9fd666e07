package rollout

import (
	"reflect"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// binder works out which rules each host has, and what their backends stand for.
//
// Its stages are those of a flow.Graph: each has a job for each key, such as a rule set or a host, and a job runs again
// only when something that it read has changed. So a job may look only through objects and through the indexes.
type binder struct {
	graph   *flow.Graph
	options Options
	mesh    *mesh.Gateway
	objects *catalog.Objects
	// read is what the readers have found.
	read *readers.Output
	bindIndexes

	// rollouts are only for plain Readers.
	rollouts         map[input.ID]*input.Rollout
	hostOwners       map[string]map[string][]string
	hostOwnersChange *flow.Signal[struct{}]

	// result is filled during one run.
	result bindResult
}

// newBinder adds the stages in the order in which they run.
func newBinder(options Options) *binder {
	g := &flow.Graph{}
	objects := catalog.New(g, options.mesh())
	b := &binder{
		graph:            g,
		options:          options,
		mesh:             &objects.Mesh,
		objects:          objects,
		read:             readers.NewOutput(g),
		bindIndexes:      newBindIndexes(g),
		rollouts:         map[input.ID]*input.Rollout{},
		hostOwnersChange: flow.NewSignal[struct{}](g),
	}
	rollouts := b.objects.Changes(input.KindRollout)

	// bind_gateways.go and bind_forwarders.go. These go first, as the readers' later stages ask which listeners there are.
	flow.Once(g, b.declareBuiltIn)
	flow.Each(g, b.chooseGateway, b.read.Gateways, b.read.Withhold)
	// The readers turn route objects into rule sets and claims.
	b.read.AddStages(b.objects, b.allReaders())
	// bind_unread.go: withhold a gateway whose objects cannot be read.
	flow.Once(g, b.noteUnreadGateways)
	flow.Each(g, b.withholdUnread, b.read.Gateways)
	// bind_rules.go: find what the backends of each rule set stand for.
	flow.Each(g, b.resolveRules, b.read.Rules)
	// bind_config.go and bind_internal.go: make rule sets and claims of each Rollout's config.
	flow.Each(g, b.claimConfigHosts, rollouts)
	// bind_hosts.go: order each host's claims, and refuse those that may not have it.
	flow.Each(g, b.admitClaims, b.read.Claims)
	// bind_reserved.go: keep internal names from other namespaces' wildcards.
	flow.Once(g, b.addReservedRules)
	flow.Each(g, b.reserveInternalNames, rollouts, b.objects.Changes(input.KindService))
	// bind_share.go: give the hosts their tables.
	flow.Each(g, b.assignTables, b.hostsByClaims)
	// bind_limits.go: refuse an object whose rules would cost too much.
	flow.Each(g, b.limitObject, b.ruleCopies)
	// bind_tables.go: put each table's rules in order.
	flow.Each(g, b.buildTable, b.tableHosts)
	// bind_tls.go: give each gateway the credentials that its tables need.
	flow.Each(g, b.bindCredential, b.usedCredentials)
	// bind_problems.go: hand each object's Problems to the Rollouts that they touch.
	flow.Each(g, b.assignProblems, b.read.Problems, b.problems)
	// bind_uses.go and bind_rollout.go: gather what derive needs of each Rollout and Service.
	flow.Each(g, b.bindRollout, rollouts, b.ruleNames, b.hostUses, b.rolloutProblems, b.read.PassedOver)
	flow.Each(g, b.bindService, b.serviceClusters)
	return b
}

// bindIndexes lie between the stages. Each group is named for the stage that writes it.
type bindIndexes struct {
	// Any stage. These are in addition to the readers' Problems.
	problems *flow.Index[input.Ref, input.Problem]

	// chooseGateway marks the withheld gateways.
	withheld *flow.Index[string, struct{}]
	// chooseGateway notes each one's ClientCredential.
	clientCredentials *flow.Index[string, string]
	// chooseGateway notes the listeners with TLS, and their servers by name.
	tlsPorts   *flow.Index[readers.ListenerID, tlsPort]
	tlsServers *flow.Index[readers.ListenerHost, tlsServer]
	// noteUnreadGateways and withholdUnread list the kinds for lack of which some routes are unknown.
	unreadKinds *flow.Index[struct{}, input.Kind]

	// resolveRules and claimConfigHosts.
	ruleSets  *flow.Index[readers.RulesID, []*rule]
	summaries *flow.Index[readers.RulesID, *ruleSetSummary]
	// standIns replace a rule set that is over a limit.
	standIns *flow.Index[readers.RulesID, []*rule]
	// resolveRules: by route object, the Rollouts behind each of its rules.
	ruleRollouts *flow.Index[input.Ref, ruleRollouts]
	// resolveRules: by Rollout, the names of the rules that lead to it, and a mark if one of them is trusted.
	ruleNames      *flow.Index[input.ID, string]
	hasTrustedRule *flow.Index[input.ID, struct{}]

	// admitClaims and reserveInternalNames.
	hostsByClaims *flow.Index[claimsHash, hostGroup]
	// admitClaims keeps those that it admits on the mesh gateway, and a mark for each wildcard host there.
	meshClaims    *flow.Index[readers.ListenerHost, claim]
	meshWildcards *flow.Index[struct{}, struct{}]
	// assignTables. ruleCopies is by the object that the rules are from.
	tableHosts *flow.Index[tableID, hostGroup]
	ruleCopies *flow.Index[input.Ref, ruleSetCopies]
	// limitObject marks the objects that are too large only with the copies that other hosts inherit.
	notInherited *flow.Index[input.Ref, struct{}]

	// buildTable: by route object, by Rollout and by Service.
	shadows         *flow.Index[input.Ref, *shadow]
	hostUses        *flow.Index[input.ID, *hostUse]
	serviceClusters *flow.Index[input.ID, serviceCluster]
	// buildTable and chooseGateway mark the credentials that they need.
	usedCredentials *flow.Index[credentialID, struct{}]
	// assignProblems: by Rollout.
	rolloutProblems *flow.Index[input.ID, rolloutProblems]
	// bindService marks the gateways whose endpoints come from EndpointSlices too.
	usesSlices *flow.Index[string, struct{}]
}

func newBindIndexes(g *flow.Graph) bindIndexes {
	return bindIndexes{
		problems:          flow.NewIndex[input.Ref, input.Problem](g),
		withheld:          flow.NewIndex[string, struct{}](g),
		clientCredentials: flow.NewIndex[string, string](g),
		tlsPorts:          flow.NewIndex[readers.ListenerID, tlsPort](g),
		tlsServers:        flow.NewIndex[readers.ListenerHost, tlsServer](g),
		usedCredentials:   flow.NewIndex[credentialID, struct{}](g),
		unreadKinds:       flow.NewIndex[struct{}, input.Kind](g),
		standIns:          flow.NewIndex[readers.RulesID, []*rule](g),
		ruleSets:          flow.NewIndex[readers.RulesID, []*rule](g),
		summaries:         flow.NewIndex[readers.RulesID, *ruleSetSummary](g),
		ruleRollouts:      flow.NewIndex[input.Ref, ruleRollouts](g),
		ruleNames:         flow.NewIndex[input.ID, string](g),
		hasTrustedRule:    flow.NewIndex[input.ID, struct{}](g),
		hostsByClaims:     flow.NewIndex[claimsHash, hostGroup](g),
		meshClaims:        flow.NewIndex[readers.ListenerHost, claim](g),
		meshWildcards:     flow.NewIndex[struct{}, struct{}](g),
		tableHosts:        flow.NewIndex[tableID, hostGroup](g),
		ruleCopies:        flow.NewIndex[input.Ref, ruleSetCopies](g),
		notInherited:      flow.NewIndex[input.Ref, struct{}](g),
		shadows:           flow.NewIndex[input.Ref, *shadow](g),
		hostUses:          flow.NewIndex[input.ID, *hostUse](g),
		serviceClusters:   flow.NewIndex[input.ID, serviceCluster](g),
		rolloutProblems:   flow.NewIndex[input.ID, rolloutProblems](g),
		usesSlices:        flow.NewIndex[string, struct{}](g),
	}
}

// bindInput is what has changed since the binder's last run. A nil value is a deletion.
type bindInput struct {
	objects  map[input.Ref]input.Object
	profiles map[input.ID]*catalog.ProfileSource
	// rollouts has the version that each of the profiles is from. With a plain Reader it has every change.
	rollouts     map[input.ID]*input.Rollout
	hostOwners   *map[string]map[string][]string
	trustDomains *map[string]string
	policies     *map[string]map[string]traffic.NamedPolicy
}

func newBindInput() *bindInput {
	return &bindInput{
		objects:  map[input.Ref]input.Object{},
		profiles: map[input.ID]*catalog.ProfileSource{},
		rollouts: map[input.ID]*input.Rollout{},
	}
}

// bindResult holds whatever may have come out differently in one run. A nil value is gone.
type bindResult struct {
	gateways map[string]*boundGateway
	tables   map[tableID]*boundTable
	bindings map[input.ID]*binding
	// services holds the clusters of Services that are not a Rollout's.
	services    map[input.ID][]serviceCluster
	problems    map[input.Ref][]input.Problem
	credentials map[credentialID]*traffic.Credential
}

// bind applies the changes, and runs the jobs that they wake.
func (b *binder) bind(in *bindInput) bindResult {
	for ref, object := range in.objects {
		b.objects.Set(ref, object)
	}
	for id, profile := range in.profiles {
		b.objects.SetProfile(id, profile)
	}
	if len(b.options.Readers) > 0 {
		for id, r := range in.rollouts {
			setOrDelete(b.rollouts, id, r)
		}
	}
	if in.hostOwners != nil && !reflect.DeepEqual(b.hostOwners, *in.hostOwners) {
		b.hostOwners = *in.hostOwners
		b.hostOwnersChange.Touch(struct{}{})
	}
	if in.trustDomains != nil {
		b.objects.SetTrustDomains(*in.trustDomains)
	}
	if in.policies != nil {
		b.objects.SetPolicies(*in.policies)
	}

	result := bindResult{
		gateways:    map[string]*boundGateway{},
		tables:      map[tableID]*boundTable{},
		bindings:    map[input.ID]*binding{},
		services:    map[input.ID][]serviceCluster{},
		problems:    map[input.Ref][]input.Problem{},
		credentials: map[credentialID]*traffic.Credential{},
	}
	b.result = result
	b.graph.Run()
	b.result = bindResult{}
	return result
}

func (b *binder) report(problems ...input.Problem) {
	for _, p := range problems {
		b.problems.Add(p.Object, p)
	}
}

// trueFirst is a comparison for sorting.
func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
