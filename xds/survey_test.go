package xds

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// abandon leaves the proxy in the ledger as it is, stalled or lost, and goes on with a new stream.
func (h *history) abandon(lost bool) {
	p := h.proxy
	p.id = fmt.Sprint("p", h.reconnects)
	p.options.Grace = time.Hour
	h.gateway.streams[p.id] = 1
	if lost {
		h.gateway.detach(p, time.Now())
	}
	h.proxy = nil
	h.reconnect()
}

// checkSurvey compares a survey with what each proxy says for itself. It returns how many were spared that.
func (h *history) checkSurvey() (spared int) {
	var questions []Question
	for _, table := range sortedKeys(h.world[Table]) {
		keys := []Key{{Table, table}}
		for _, cluster := range clustersOf(h.world[Table][table]) {
			keys = append(keys, Key{Endpoints, cluster})
		}
		questions = append(questions, Question{10 + len(questions), keys})
	}
	g := h.gateway
	want := map[string][]Lack{}
	for p := range g.proxies {
		want[p.id] = nil
		for _, q := range questions {
			if s := p.describe(g.currentEntries(q.Keys)); s.Behind > 0 || len(s.Rejected) > 0 {
				want[p.id] = append(want[p.id], Lack{q.ID, s.Behind, s.Pending, s.Rejected})
			}
		}
	}
	for id, lost := range g.lost {
		want[id] = nil
		for _, q := range questions {
			if s := lost.describe(g.currentEntries(q.Keys)); !s.Keeps && s.Unserved == "" {
				want[id] = append(want[id], Lack{Question: q.ID})
			}
		}
	}
	got := map[string][]Lack{}
	for _, cohort := range g.survey(questions) {
		for _, p := range cohort.Proxies {
			got[p.ID] = cohort.Lacks
		}
		if cohort.Lacks != nil {
			spared += len(cohort.Proxies) - 1
		}
	}
	if !cmp.Equal(want, got) {
		h.failf("the survey differs (-want +got):\n%s", cmp.Diff(want, got))
	}
	return spared
}

func TestASurveySaysWhatEachProxyWould(t *testing.T) {
	t.Parallel()
	spared := 0
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 1))
		w := newWorld()
		w[Listener]["l"] = "v0"
		h := newHistory(t, seed%2 == 0, w)
		for range 200 {
			switch k := r.IntN(100); {
			case k < 12:
				h.change(h.world.next(r, true))
			case k < 42:
				h.serverReads()
			case k < 64:
				h.serverWrites()
			case k < 86:
				h.proxyReads()
			case k < 90:
				h.abandon(k%2 == 0)
			case k < 92:
				h.gateway.apply(Change{Mode: Withheld})
				h.checkSurvey()
				h.gateway.apply(Change{Mode: Served})
			default:
				spared += h.checkSurvey()
			}
		}
	}
	if spared == 0 {
		t.Error("no two proxies that are behind were ever asked as one")
	}
}
