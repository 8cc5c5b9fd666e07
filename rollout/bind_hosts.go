package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// site is one host on one listener.
type site struct {
	gateway string
	port    uint32
	host    string
}

// ruleSet holds the resolved rules of a RulesID.
type ruleSet []*rule

// head is as much of a ruleSet as it takes to admit it to a site. Most edits leave it as it is, and so touch no site.
type head struct {
	created time.Time
	rank    int
	// path is the prefix of a Rollout's own rule.
	path string
	// fields are where a refusal is reported.
	fields []string
	weight int
	// byHost says that a rule depends on the name of its host.
	byHost bool
}

// Claims are tried by rank. A Rollout's own claim ranks by the length of its prefix, above zero.
const (
	rankWholeHost = -1
	rankReader    = 0
)

// maxRefusedFields is how many rules are refused one by one. More get one Problem, for the whole object.
const maxRefusedFields = 8

func (b *binder) addRules(id RulesID, set ruleSet, h head) {
	for _, r := range set {
		r.weight = r.weigh()
		h.weight += r.weight
		h.byHost = h.byHost || r.onOwnHost != nil
		h.fields = append(h.fields, r.field)
	}
	h.fields = slices.Compact(h.fields)
	if len(h.fields) > maxRefusedFields {
		h.fields = []string{""}
	}
	b.sets.Add(id, set)
	b.heads.Add(id, &h)
}

// claim is a ruleSet that wants a place on a site.
type claim struct {
	rules     RulesID
	hostPort  string
	inherited bool
	order
}

// order is where a Reader has put a claim.
type order struct{ reader, tier, position int }

type claimant struct {
	claim
	*head
}

func (c claimant) source() Ref { return c.rules.Source }

func (c claimant) compare(other claimant) int {
	return cmp.Or(
		boolOrder(c.hostPort != "", other.hostPort != ""), cmp.Compare(c.hostPort, other.hostPort), other.rank-c.rank,
		c.reader-other.reader, c.position-other.position, c.created.Compare(other.created), c.source().compare(other.source()),
	)
}

var meshSuffixes = []string{".svc.cluster.local", ".svc", ""}

// admit is the stage that orders the claims on a site, and refuses those that may not have it.
func (b *binder) admit(at site) {
	var claims []claimant
	for _, c := range b.claims.Get(at) {
		if h := b.heads.One(c.rules); h != nil {
			claims = append(claims, claimant{c, h})
		}
	}
	if len(claims) == 0 {
		return
	}
	if !isHost(at.host) {
		for _, c := range claims {
			b.refuse(c, CodeUnservableRule, fmt.Sprintf("%q is not a valid host", at.host), leftOutFix)
		}
		return
	}
	slices.SortFunc(claims, claimant.compare)
	if b.builtIn(at.gateway) != nil {
		claims = b.keepOwners(at, claims)
	}
	if claims = b.keepFirstOnPath(at, claims); len(claims) > 0 {
		b.lay(at, claims)
	}
}

func (b *binder) refuse(c claimant, code Code, cause, fix string) {
	for _, field := range c.fields {
		b.report(Problem{Code: code, Severity: Error, Object: c.source(), Field: field, Cause: cause, Fix: fix})
	}
}

func (b *binder) keepOwners(at site, claims []claimant) (kept []claimant) {
	owners, why := b.ownersOf(at, claims)
	for _, c := range claims {
		namespace := c.source().Namespace
		if slices.Contains(owners, namespace) {
			kept = append(kept, c)
			continue
		}
		b.refuse(c, CodeHostTaken, fmt.Sprintf("on gateway %s, host %s %s", at.gateway, at.host, why()),
			"use another host, or have the operator assign this one to namespace "+namespace)
	}
	return kept
}

// keepFirstOnPath settles Rollouts whose configs ask for the same host and prefix.
func (b *binder) keepFirstOnPath(at site, claims []claimant) (kept []claimant) {
	first := map[[2]string]Ref{}
	for _, c := range claims {
		path := [2]string{c.hostPort, c.path}
		if older, taken := first[path]; taken && c.rank != rankReader {
			b.refuse(c, CodePathTaken, fmt.Sprintf("%s already serves %s%s on gateway %s", older, at.host, c.path, at.gateway), "use another host or pathPrefix")
			continue
		}
		first[path] = c.source()
		kept = append(kept, c)
	}
	return kept
}

// ownersOf gives the namespaces that may use a host on a built-in gateway, and the reason.
func (b *binder) ownersOf(at site, claims []claimant) ([]string, func() string) {
	if owners, ok := b.assigned(at); ok {
		return owners, func() string { return fmt.Sprintf("is assigned to the namespaces %v", owners) }
	}
	if s := b.bearerOf(at); s != nil {
		owners := []string{s.ref.Namespace}
		for _, c := range claims {
			if b.objects.trusts(s, c.source()) {
				owners = append(owners, c.source().Namespace)
			}
		}
		return owners, func() string { return "is an internal name of " + s.ref.String() }
	}
	// Any other internal name is first of all that of the namespace in it.
	home := func(c claimant) bool {
		return at.gateway == b.options.MeshGateway && strings.HasSuffix(shortName(at.host), "."+c.source().Namespace)
	}
	holder := slices.MinFunc(claims, func(x, y claimant) int {
		return cmp.Or(boolOrder(home(x), home(y)), x.created.Compare(y.created), x.source().compare(y.source()))
	})
	oldest := holder.source()
	for _, c := range claims {
		// The older object may have added the host only now, and taken it from a live one.
		if c.source().Namespace != oldest.Namespace && !home(holder) {
			b.report(Problem{Code: codeHostContested, Severity: Warning, Object: oldest, Field: holder.fields[0],
				Cause: fmt.Sprintf("on gateway %s, this takes host %s from %s, only because it is the older object", at.gateway, at.host, c.source()),
				Fix:   "remove the host if it is not yours, or have the operator assign it with hostOwners"})
		}
	}
	return []string{oldest.Namespace}, func() string {
		return fmt.Sprintf("belongs to namespace %s, where %s claimed it", oldest.Namespace, oldest)
	}
}

// assigned finds the most specific entry of hostOwners that fits a site.
func (b *binder) assigned(at site) (owners []string, ok bool) {
	b.hostOwnersChange.Read(struct{}{})
	for pattern := range Widening(at.host) {
		if owners, ok := b.hostOwners[at.gateway][pattern]; ok {
			return owners, true
		}
	}
	return nil, false
}

// bearerOf gives the Rollout with our config whose internal name a site is, whether or not it is served there.
func (b *binder) bearerOf(at site) *subject {
	if at.gateway != b.options.MeshGateway {
		return nil
	}
	name, namespace, _ := strings.Cut(shortName(at.host), ".")
	id := ID{namespace, name}
	s := cmp.Or(b.objects.namedBy(id), b.objects.subject(id))
	if s == nil || s.config.root == "" {
		return nil
	}
	return s
}

func shortName(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(host, meshSuffixes[0]), meshSuffixes[1])
}
