package xds

import (
	"slices"
	"time"

	"github.com/bits-and-blooms/bitset"
	"github.com/cespare/xxhash/v2"
)

// Question names resources that belong together. Its ID is the caller's own.
type Question struct {
	ID   int
	Keys []Key
}

// Cohort is proxies of one gateway that give the same answers.
type Cohort struct {
	// Proxies are as Server.Proxies describes them.
	Proxies []ProxyState
	// Lacks has the questions whose resources they may lack.
	Lacks []Lack
}

// Lack is what Wait would say of each proxy of a Cohort. A lost proxy has only the Question.
type Lack struct {
	Question int
	Behind   int
	Pending  []string
	Rejected []Rejection
}

// Survey puts many questions to each gateway, and lists every proxy once. Proxies that hold the same
// are asked as one, so it does not cost questions times proxies. A push waits for one proxy's answers at most.
func (s *Server) Survey(questions map[string][]Question) []Cohort {
	var cohorts []Cohort
	for _, g := range s.all() {
		cohorts = append(cohorts, g.survey(questions[g.name])...)
	}
	return cohorts
}

type survey struct {
	questions []Question
	// asked has the entries of each question, and slots all of them by type.
	asked [][]*entry
	slots [numTypes]bitset.BitSet

	cohorts []Cohort
	places  map[likeness]int
}

// likeness is equal for proxies that give the same answers. It has no holdings for those that lack nothing.
type likeness struct {
	connected bool
	holdings  fingerprint
}

func (g *gateway) survey(questions []Question) []Cohort {
	s := survey{questions: questions, places: map[likeness]int{}}
	g.mu.Lock()
	for _, q := range questions {
		entries := g.current(q.Keys)
		for _, e := range entries {
			if !e.gone && !e.empty {
				s.slots[e.slot.Type].Set(e.slot.id)
			}
		}
		s.asked = append(s.asked, entries)
	}
	proxies := make([]*proxy, 0, len(g.proxies))
	for p := range g.proxies {
		proxies = append(proxies, p)
	}
	lost := g.inGrace(time.Now())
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

// join returns the proxy's cohort if it is the first there, and so has to answer for it.
func (s *survey) join(state ProxyState, like likeness) *Cohort {
	if i, found := s.places[like]; found {
		s.cohorts[i].Proxies = append(s.cohorts[i].Proxies, state)
		return nil
	}
	s.places[like] = len(s.cohorts)
	s.cohorts = append(s.cohorts, Cohort{Proxies: []ProxyState{state}})
	return &s.cohorts[len(s.cohorts)-1]
}

func (s *survey) addConnected(p *proxy) {
	state := p.overall()
	if len(s.asked) == 0 || state.Behind == 0 && len(state.Rejected) == 0 && s.isDueAll(p) {
		s.join(state, likeness{connected: true})
		return
	}
	cohort := s.join(state, likeness{connected: true, holdings: p.fingerprint()})
	if cohort == nil {
		return
	}
	for i, asked := range s.asked {
		if len(state.Rejected) == 0 && !p.lacksAny(asked) {
			continue
		}
		if answer := p.against(asked); answer.Behind > 0 || len(answer.Rejected) > 0 {
			cohort.Lacks = append(cohort.Lacks, Lack{s.questions[i].ID, answer.Behind, answer.Pending, answer.Rejected})
		}
	}
}

// isDueAll is false for a proxy that has yet to subscribe to something, which overall does not count.
func (s *survey) isDueAll(p *proxy) bool {
	for t := range numTypes {
		if !t.wildcard() && s.slots[t].DifferenceCardinality(&p.subs[t].wanted) > 0 {
			return false
		}
	}
	return true
}

func (s *survey) addLost(l *lostProxy) {
	if len(s.asked) == 0 || l.state.Unserved != "" {
		s.join(l.state, likeness{})
		return
	}
	cohort := s.join(l.state, likeness{holdings: l.holdings})
	if cohort == nil {
		return
	}
	for i, asked := range s.asked {
		if l.tables == nil || slices.ContainsFunc(asked, l.lacksTable) {
			cohort.Lacks = append(cohort.Lacks, Lack{Question: s.questions[i].ID})
		}
	}
}

// fingerprint is a hash of what a proxy holds. Only a Survey relies on it, and no step does.
type fingerprint uint64

// The constants are those of 64-bit FNV-1a, which is applied to words here.
const (
	emptyFingerprint fingerprint = 14695981039346656037
	fingerprintPrime fingerprint = 1099511628211
)

func (f fingerprint) with(word uint64) fingerprint {
	f = (f ^ fingerprint(word)) * fingerprintPrime
	return f ^ f>>32
}

// withHeld passes over foreign entries, which count for nothing, and over empty places, whose number varies.
func (f fingerprint) withHeld(held []*entry) fingerprint {
	for id, e := range held {
		if e != nil && !e.foreign {
			f = f.with(e.seq<<24 ^ uint64(id))
		}
	}
	return f
}

// fingerprint covers all that against reads.
func (p *proxy) fingerprint() fingerprint {
	f := emptyFingerprint
	for t := range numTypes {
		sub := &p.subs[t]
		// A sum is the same in any order.
		var rejections fingerprint
		for id, r := range sub.rejected {
			rejections += emptyFingerprint.with(uint64(id)).with(r.entry.version).with(xxhash.Sum64String(r.reason))
		}
		f = f.with(uint64(rejections)).withHeld(sub.held)
	}
	for _, word := range p.subs[Endpoints].wanted.Words() {
		f = f.with(word)
	}
	return f
}
