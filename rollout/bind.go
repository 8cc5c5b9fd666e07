package rollout

import (
	"reflect"

	"github.com/rollout-xds/rollout-xds/internal/flow"
)

// binder works out which rules each host has, and what their backends stand for. It sees nothing that
// changes with a step or a pod. Its methods are the stages of a flow.Graph, and its fields lie between them.
type binder struct {
	graph   *flow.Graph
	options Options
	objects *Objects

	hostOwners       map[string]map[string][]string
	hostOwnersChange *flow.Signal[struct{}]

	// The Readers fill these.
	declared    *flow.Index[string, declaration]
	withholding *flow.Index[string, struct{}]
	given       *flow.Index[RulesID, []Rule]
	placed      *flow.Index[RulesID, struct{}]
	claims      *flow.Index[site, claim]
	advice      *flow.Index[struct{}, string]
	problems    *flow.Index[Ref, Problem]

	// listening holds the Reader that may use a listener, under a site with no host.
	listening *flow.Index[site, int]
	withheld  *flow.Index[string, struct{}]

	// unreadRoutes are the kinds for lack of which some routes are unknown.
	unreadRoutes *flow.Index[struct{}, Kind]

	sets  *flow.Index[RulesID, ruleSet]
	heads *flow.Index[RulesID, *head]
	ties  *flow.Index[Ref, fieldTies]

	alike    *flow.Index[likeness, layout]
	layouts  *flow.Index[tableKey, layout]
	loads    *flow.Index[Ref, copies]
	tooLarge *flow.Index[Ref, *Problem]
	// uninherited marks the objects that are too large only with the copies that other hosts inherit.
	uninherited *flow.Index[Ref, struct{}]
	refusals    *flow.Index[Ref, *refusal]

	// These are by Rollout. It is routed if a trusted route object leads to it.
	routed    *flow.Index[ID, struct{}]
	ruleNames *flow.Index[ID, string]
	usages    *flow.Index[ID, *usage]
	blames    *flow.Index[ID, blame]

	upstreams *flow.Index[ID, serviceCluster]
	// usesSlices marks the gateways that have one of those clusters.
	usesSlices *flow.Index[string, struct{}]

	out outcome
}

// changes are what has happened to the binder's objects. A nil value is a deletion.
type changes struct {
	objects map[Ref]Object
	// profiles are the new ones. rollouts has the version of which each is, and all versions for a plain Reader.
	profiles   map[ID]*profile
	rollouts   map[ID]*Rollout
	hostOwners *map[string]map[string][]string
}

func newChanges() *changes {
	return &changes{objects: map[Ref]Object{}, profiles: map[ID]*profile{}, rollouts: map[ID]*Rollout{}}
}

// outcome holds whatever may have come out differently. A nil value is gone.
type outcome struct {
	gateways map[string]*servedGateway
	tables   map[tableKey]*tableSpec
	rollouts map[ID]*binding
	// services holds the clusters of Services that are not a Rollout's.
	services map[ID][]serviceCluster
	problems map[Ref][]Problem
}

// newReadingBinder has the stages up to the Readers'.
func newReadingBinder(options Options) *binder {
	g := &flow.Graph{}
	b := &binder{graph: g, options: options, objects: newObjects(g), hostOwnersChange: flow.NewSignal[struct{}](g)}
	b.makeIndexes()
	// The Readers' later stages ask which listeners there are, so these go ahead of them.
	flow.Once(g, b.declareBuiltIn)
	flow.Each(g, b.chooseGateway, b.declared, b.withholding)
	b.addReaders()
	flow.Once(g, b.noteUnreadGateways)
	flow.Each(g, b.withholdUnread, b.declared)
	return b
}

func newBinder(options Options) *binder {
	b := newReadingBinder(options)
	g, rollouts := b.graph, b.objects.Changes(KindRollout)
	flow.Each(g, b.resolveRules, b.given)
	flow.Each(g, b.claimConfig, rollouts)
	flow.Each(g, b.admit, b.claims)
	flow.Each(g, b.share, b.alike)
	flow.Each(g, b.limit, b.loads)
	flow.Each(g, b.buildTable, b.layouts)
	flow.Each(g, b.blame, b.problems)
	flow.Each(g, b.bindRollout, rollouts, b.ruleNames, b.usages, b.blames)
	flow.Each(g, b.bindService, b.upstreams)
	return b
}

func (b *binder) makeIndexes() {
	g := b.graph
	b.declared = flow.NewIndex[string, declaration](g)
	b.withholding = flow.NewIndex[string, struct{}](g)
	b.given = flow.NewIndex[RulesID, []Rule](g)
	b.placed = flow.NewIndex[RulesID, struct{}](g)
	b.claims = flow.NewIndex[site, claim](g)
	b.advice = flow.NewIndex[struct{}, string](g)
	b.problems = flow.NewIndex[Ref, Problem](g)
	b.listening = flow.NewIndex[site, int](g)
	b.withheld = flow.NewIndex[string, struct{}](g)
	b.unreadRoutes = flow.NewIndex[struct{}, Kind](g)
	b.sets = flow.NewIndex[RulesID, ruleSet](g)
	b.heads = flow.NewIndex[RulesID, *head](g)
	b.ties = flow.NewIndex[Ref, fieldTies](g)
	b.alike = flow.NewIndex[likeness, layout](g)
	b.layouts = flow.NewIndex[tableKey, layout](g)
	b.loads = flow.NewIndex[Ref, copies](g)
	b.tooLarge = flow.NewIndex[Ref, *Problem](g)
	b.uninherited = flow.NewIndex[Ref, struct{}](g)
	b.refusals = flow.NewIndex[Ref, *refusal](g)
	b.routed = flow.NewIndex[ID, struct{}](g)
	b.ruleNames = flow.NewIndex[ID, string](g)
	b.usages = flow.NewIndex[ID, *usage](g)
	b.blames = flow.NewIndex[ID, blame](g)
	b.upstreams = flow.NewIndex[ID, serviceCluster](g)
	b.usesSlices = flow.NewIndex[string, struct{}](g)
}

func (b *binder) addReaders() {
	var readers []StagedReader
	for _, read := range b.options.Readers {
		readers = append(readers, read.staged)
	}
	for i, read := range append(readers, b.options.Staged...) {
		read(&Stages{Objects: b.objects, Graph: b.graph, binder: b, reader: i})
	}
}

func (b *binder) bind(c *changes) outcome {
	b.out = outcome{
		gateways: map[string]*servedGateway{}, tables: map[tableKey]*tableSpec{}, rollouts: map[ID]*binding{},
		services: map[ID][]serviceCluster{}, problems: map[Ref][]Problem{},
	}
	for ref, object := range c.objects {
		b.objects.set(ref, object)
	}
	for id, profile := range c.profiles {
		b.setProfile(id, c.rollouts[id], profile)
	}
	if len(b.options.Readers) > 0 {
		for id, r := range c.rollouts {
			swap(b.objects.Rollouts, id, r)
		}
	}
	if c.hostOwners != nil && !reflect.DeepEqual(b.hostOwners, *c.hostOwners) {
		b.hostOwners = *c.hostOwners
		b.hostOwnersChange.Touch(struct{}{})
	}
	b.graph.Run()
	out := b.out
	b.out = outcome{}
	return out
}

// setProfile keeps a subject whose profile has changed and changed back, as subjects are told apart by their address.
func (b *binder) setProfile(id ID, r *Rollout, p *profile) {
	old := b.objects.subjects[id]
	if p == nil {
		b.objects.setSubject(id, nil)
	} else if old == nil || !reflect.DeepEqual(old.profile, p) {
		b.objects.setSubject(id, newSubject(r, p))
	}
}

func (b *binder) report(problems ...Problem) {
	for _, p := range problems {
		b.problems.Add(p.Object, p)
	}
}
