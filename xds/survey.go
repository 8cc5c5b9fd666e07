package xds

import (
	"time"

	"github.com/bits-and-blooms/bitset"
)

// Question names resources that belong together, such as those of one Rollout. The caller chooses its ID.
type Question struct {
	ID   int
	Keys []Key
}

// Cohort is a group of proxies of one gateway that give the same answer to every Question.
type Cohort struct {
	// Proxies are as Server.Proxies describes them.
	Proxies []ProxyState
	// Lacks has one item for each Question whose resources they may lack.
	Lacks []Lack
}

// Lack is what Wait would say of each proxy of a Cohort, given one Question's Keys.
// For lost proxies only Question is set.
type Lack struct {
	Question int
	Behind   int
	Pending  []string
	Rejected []Rejection
}

// Survey answers many questions for each gateway, without waiting, and lists every proxy once.
// Proxies that hold the same entries are examined once, so it does not cost questions times proxies.
// It locks a gateway for one proxy at a time, so that it barely delays a push.
func (s *Server) Survey(questions map[string][]Question) []Cohort {
	var cohorts []Cohort
	for _, g := range s.allGateways() {
		cohorts = append(cohorts, g.survey(questions[g.name])...)
	}
	return cohorts
}

// survey sorts the proxies of one gateway into cohorts.
type survey struct {
	questions []Question
	// asked has the entries of each question.
	asked [][]*entry
	// askedSlots has the slots of all those entries that have content, by type.
	askedSlots [numTypes]bitset.BitSet

	cohorts     []Cohort
	cohortIndex map[cohortKey]int
}

// cohortKey is equal for proxies that give the same answers. The fingerprint is 0 for those with no Lack.
type cohortKey struct {
	connected   bool
	fingerprint fingerprint
}

func (g *gateway) survey(questions []Question) []Cohort {
	s := survey{questions: questions, cohortIndex: map[cohortKey]int{}}
	g.mu.Lock()
	for _, q := range questions {
		s.addAsked(g.currentEntries(q.Keys))
	}
	proxies := make([]*proxy, 0, len(g.proxies))
	for p := range g.proxies {
		proxies = append(proxies, p)
	}
	lost := g.lostInGrace(time.Now())
	g.mu.Unlock()

	for _, p := range proxies {
		g.mu.Lock()
		s.addConnected(p)
		g.mu.Unlock()
	}
	for _, l := range lost {
		g.mu.Lock()
		s.addLost(l)
		g.mu.Unlock()
	}
	return s.cohorts
}

func (s *survey) addAsked(entries []*entry) {
	for _, e := range entries {
		if e.hasContent() {
			s.askedSlots[e.slot.Type].Set(e.slot.id)
		}
	}
	s.asked = append(s.asked, entries)
}

func (s *survey) addConnected(p *proxy) {
	state := p.describeAll()
	if s.lacksNothing(p, &state) {
		s.join(state, cohortKey{connected: true})
		return
	}
	cohort, isNew := s.join(state, cohortKey{connected: true, fingerprint: p.fingerprint()})
	if !isNew {
		return
	}
	for i, asked := range s.asked {
		if len(state.Rejected) == 0 && !p.awaitsAny(asked) {
			continue
		}
		answer := p.describe(asked)
		if answer.Behind > 0 || len(answer.Rejected) > 0 {
			cohort.Lacks = append(cohort.Lacks, Lack{
				Question: s.questions[i].ID,
				Behind:   answer.Behind,
				Pending:  answer.Pending,
				Rejected: answer.Rejected,
			})
		}
	}
}

// lacksNothing is a quick test, from what describeAll says of the proxy, that no question needs a closer look.
func (s *survey) lacksNothing(p *proxy, state *ProxyState) bool {
	if len(s.asked) == 0 {
		return true
	}
	if state.Behind > 0 || len(state.Rejected) > 0 {
		return false
	}
	// describeAll does not count what the proxy has yet to subscribe to.
	for t := range numTypes {
		if !t.wildcard() && s.askedSlots[t].DifferenceCardinality(&p.subs[t].subscribed) > 0 {
			return false
		}
	}
	return true
}

func (s *survey) addLost(l *lostProxy) {
	if len(s.asked) == 0 || l.state.Unserved != "" {
		s.join(l.state, cohortKey{})
		return
	}
	cohort, isNew := s.join(l.state, cohortKey{fingerprint: l.fingerprint})
	if !isNew {
		return
	}
	for i, asked := range s.asked {
		if !l.keeps(asked) {
			cohort.Lacks = append(cohort.Lacks, Lack{Question: s.questions[i].ID})
		}
	}
}

// join adds a proxy to its cohort. If the cohort is new, the caller fills in its Lacks.
func (s *survey) join(state ProxyState, key cohortKey) (cohort *Cohort, isNew bool) {
	i, found := s.cohortIndex[key]
	if !found {
		i = len(s.cohorts)
		s.cohortIndex[key] = i
		s.cohorts = append(s.cohorts, Cohort{})
	}
	cohort = &s.cohorts[i]
	cohort.Proxies = append(cohort.Proxies, state)
	return cohort, !found
}
