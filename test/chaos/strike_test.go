package chaos

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// strike deals faults from shuffled decks, one after the other, and counts them by kind.
// The first deck has one card of each kind, so that a short run meets them all.
func (w *world) strike() map[string]int {
	random := rand.New(rand.NewPCG(*seed, 0))
	kinds := map[string]int{}
	deck := shuffled(slices.Clone(faults), random)
	for n := 1; n <= *count && !w.t.Failed(); n++ {
		if len(deck) == 0 {
			deck = shuffled(fullDeck(), random)
		}
		f := deck[0]
		deck = deck[1:]
		w.inflict(n, f, random)
		kinds[f.name]++
		// The next fault should meet steps under way, but may also meet the wake of this one.
		awaitMore(&w.figures.ended, upTo(1500*time.Millisecond, random))
		// It must not kill the plugin between a step's end and its Event.
		lab.Until(w.t, "each early end to have its HoldExpired", func() bool { return w.unexplained.Load() == 0 })
	}
	return kinds
}

func (w *world) inflict(n int, f fault, random *rand.Rand) {
	w.t.Logf("%s fault %d, after %d steps: %s", now(), n, w.figures.ended.Load(), f.name)
	w.figures.faults.Add(1)
	end := f.begin(w, random)
	if f.whole {
		return
	}
	length := upTo(time.Second, random)
	if n%10 == 0 {
		length += 3 * time.Second // longer than --wait and --max-hold
	}
	if f.deaf {
		awaitMore(&w.figures.asked, 2*time.Second)
	}
	time.Sleep(length)
	end()
}

func fullDeck() (deck []fault) {
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.share)...)
	}
	return deck
}

func shuffled(deck []fault, random *rand.Rand) []fault {
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func upTo(limit time.Duration, random *rand.Rand) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func now() string { return time.Now().Format(time.StampMilli) }

// awaitMore waits until the counter grows, but no longer than limit.
func awaitMore(counter *atomic.Int64, limit time.Duration) {
	before := counter.Load()
	end := time.Now().Add(limit)
	for counter.Load() == before && time.Now().Before(end) {
		time.Sleep(10 * time.Millisecond)
	}
}
