package xds

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/mem"
)

var seeds = flag.Int("seeds", 400, "random histories per protocol")

// world is what a gateway should serve: for each type, the text of each resource.
type world [numTypes]map[string]string

func newWorld() (w world) {
	for t := range w {
		w[t] = map[string]string{}
	}
	return w
}

func (w world) changeFrom(old world) Change {
	c := Change{Mode: Served}
	for t := range numTypes {
		for _, name := range sortedKeys(w[t]) {
			c.Put = append(c.Put, fake(t, name, w[t][name]))
		}
		for _, name := range sortedKeys(old[t]) {
			if _, ok := w[t][name]; !ok {
				c.Drop = append(c.Drop, Key{t, name})
			}
		}
	}
	return c
}

func (w world) tableOf(host string) string { return cmp.Or(w[Scope][host], host) }

// next draws from few names and texts, so that resources often go and come back as they were.
func (w world) next(r *rand.Rand, rejections bool) world {
	var n world
	for t := range w {
		n[t] = maps.Clone(w[t])
	}
	version, _, _ := strings.Cut(w[Listener]["l"], " ")
	for range 1 + r.IntN(3) {
		forwarder := fmt.Sprint("f", r.IntN(3))
		cluster, host := fmt.Sprint("c", r.IntN(5)), fmt.Sprint("h", r.IntN(4))
		switch k := r.IntN(50); {
		case k < 12:
			n[Cluster][cluster] = ""
			n[Endpoints][cluster] = []string{"", "", "pod1", "pod1", "pod2", "stable1", "stable2"}[r.IntN(7)]
		case k < 13: // A name never used again, so that slots are swept and reused.
			cluster = fmt.Sprint("c", 100+r.IntN(1e6))
			n[Cluster][cluster], n[Endpoints][cluster] = "", "pod1"
		case k < 20:
			if all := sortedKeys(n[Cluster]); len(all) > 0 {
				cluster = all[r.IntN(len(all))]
			}
			delete(n[Cluster], cluster)
			delete(n[Endpoints], cluster)
		case k < 35:
			if _, exists := n[Scope][host]; !exists || r.IntN(3) == 0 {
				n[Scope][host] = []string{"", "", "shared0", "shared1"}[r.IntN(4)]
			}
			n[Table][n.tableOf(host)] = n.someClusters(r, rejections)
		case k < 37:
			delete(n[Scope], host)
		case k < 39:
			version = fmt.Sprint("v", r.IntN(2))
		case k < 40:
			version = ""
		case k < 48:
			n[Forwarder][forwarder] = n.someClusters(r, rejections)
		default:
			delete(n[Forwarder], forwarder)
		}
	}
	n[Listener]["l"] = strings.Join(append([]string{version}, sortedKeys(n[Forwarder])...), " ")
	if version == "" {
		clear(n[Listener])
		clear(n[Forwarder])
	}
	maps.DeleteFunc(n[Table], func(table, _ string) bool {
		return !slices.ContainsFunc(sortedKeys(n[Scope]), func(host string) bool { return n.tableOf(host) == table })
	})
	for _, t := range []Type{Table, Forwarder} {
		for name, text := range n[t] {
			n[t][name] = strings.Join(slices.DeleteFunc(strings.Fields(text), func(word string) bool {
				return word != "bad" && n[Endpoints][word] == ""
			}), " ")
		}
	}
	return n
}

// someClusters is the text of a table or a forwarder.
func (w world) someClusters(r *rand.Rand, rejections bool) string {
	words := slices.DeleteFunc(sortedKeys(w[Cluster]), func(string) bool { return r.IntN(2) == 0 })
	if rejections && r.IntN(5) == 0 {
		words = append(words, "bad")
	}
	return strings.Join(words, " ")
}

// routes gives the texts of the tables and the forwarders.
func (w world) routes() map[Key]string {
	all := map[Key]string{}
	for _, t := range []Type{Table, Forwarder} {
		for name, text := range w[t] {
			all[Key{t, name}] = text
		}
	}
	return all
}

// history joins a gateway and a model proxy by two queues, and has a clock of its own.
type history struct {
	*testing.T
	world   world
	gateway *gateway
	proxy   *proxy
	model   *model
	down    [][]byte
	now     time.Time
	// woken and alarm are the only reasons for the stream's sender to run.
	alarm      time.Time
	reconnects int
	// lastUsed is when the model's tables or forwarders last named each cluster.
	lastUsed map[string]time.Time
	log      []string
}

func newHistory(t *testing.T, delta bool, w world) *history {
	h := &history{T: t, world: w, model: newModel(delta), now: time.Unix(0, 0), reconnects: -1}
	h.restart()
	t.Cleanup(h.stopTimers)
	return h
}

func (h *history) failf(format string, args ...any) {
	h.Helper()
	h.Fatalf(
		"%s\nworld %v\nmodel %v\n%s",
		fmt.Sprintf(format, args...),
		h.world,
		h.model.has,
		strings.Join(h.log[max(0, len(h.log)-60):], "\n"),
	)
}

func (h *history) change(w world) {
	h.log = append(h.log, fmt.Sprint("change to ", w))
	h.gateway.apply(w.changeFrom(h.world))
	h.world = w
}

func (h *history) restart() {
	h.log = append(h.log, "restart")
	if h.gateway != nil {
		h.stopTimers()
	}
	h.gateway, h.proxy = newGateway("g"), nil
	h.gateway.apply(h.world.changeFrom(newWorld()))
	h.reconnect()
}

func (h *history) reconnect() {
	h.log = append(h.log, "connect")
	if h.proxy != nil {
		h.gateway.detach(h.proxy, h.now)
	}
	options := &Options{
		Log:     zap.NewNop(),
		linger:  time.Second,
		Rebuild: func(name string) (Resource, error) { return fake(Cluster, name, ""), nil },
	}
	h.proxy = newProxy(options, "p", h.model.delta, h.now)
	h.proxy.gateway = h.gateway
	h.gateway.attach(h.proxy)
	h.down, h.alarm, h.lastUsed = nil, time.Time{}, map[string]time.Time{}
	h.reconnects++
	h.model.connect()
}

func (h *history) serverReads() bool {
	if len(h.model.out) == 0 {
		return false
	}
	req := &request{fields: &sotwFields}
	if h.model.delta {
		req.fields = &deltaFields
	}
	must(req.parse(h.model.out[0]))
	h.model.out = h.model.out[1:]
	h.log = append(
		h.log,
		fmt.Sprintf(
			"server reads %s nonce=%s nack=%t +%s -%s",
			req.typ,
			req.nonce,
			req.nack,
			slices.Collect(req.subscribed()),
			slices.Collect(req.unsubscribed()),
		),
	)
	must(h.proxy.receive(req, h.now))
	h.proxy.wakeIfDue()
	return true
}

func (h *history) serverWrites() bool {
	select {
	case <-h.proxy.wake:
	default:
		if h.alarm.IsZero() || h.now.Before(h.alarm) {
			return false
		}
	}
	var responses []response
	responses, h.alarm = h.proxy.push(h.now)
	for _, r := range responses {
		h.down = append(h.down, mem.BufferSlice(r).Materialize())
	}
	h.log = append(h.log, fmt.Sprint("server writes ", len(responses)))
	return true
}

func (h *history) proxyReads() bool {
	if len(h.down) == 0 {
		return false
	}
	h.noteUse()
	routed := slices.DeleteFunc(sortedKeys(h.model.has[Scope]), func(host string) bool { return !h.model.routed(host) })
	// A state-of-the-world proxy cannot tell which scopes it has kept from another stream.
	setUnknown := !h.model.delta && h.proxy.subs[Scope].setUnknown
	h.model.receive(h.down[0])
	for _, host := range routed {
		if _, stays := h.model.has[Scope][host]; stays && !h.model.routed(host) && !setUnknown {
			h.failf("%s has moved to a table that the proxy lacks", host)
		}
	}
	h.down = h.down[1:]
	h.noteUse()
	h.log = append(h.log, fmt.Sprint("proxy now has ", h.model.has))
	for cluster, at := range h.lastUsed {
		if h.now.Sub(at) < h.proxy.options.linger && (!h.model.active[cluster] || h.model.has[Endpoints][cluster] == "") {
			h.failf("a request routed %v ago finds %s missing or empty", h.now.Sub(at), cluster)
		}
	}
	return true
}

func (h *history) noteUse() {
	for key, text := range world(h.model.has).routes() {
		if h.model.closed[key.Name] {
			continue
		}
		for _, cluster := range clustersOf(text) {
			h.lastUsed[cluster] = h.now
		}
	}
}

// checkLedger fails if the ledger vouches for a table or forwarder that the proxy has another version of.
// It would do so for a lost proxy too.
func (h *history) checkLedger() {
	for key, want := range h.world.routes() {
		got, has := h.model.has[key.Type][key.Name]
		current := h.gateway.find(key).current
		if !has || got == want {
			continue
		}
		if !h.proxy.lacks(current) || newLostProxy(h.proxy, h.now).keeps([]*entry{current}) {
			h.failf("the ledger says that %s is %q, but it is %q", key, want, got)
		}
	}
	for host, want := range h.world[Scope] {
		got, has := h.model.has[Scope][host]
		told := h.proxy.subs[Scope].requested && !h.proxy.subs[Scope].setUnknown
		if has && told && got != want && !h.proxy.lacks(h.gateway.find(Key{Table, h.world.tableOf(host)}).current) {
			h.failf("the ledger vouches for the table of %s, which is still served by %q", host, got)
		}
	}
}

func (h *history) settle() {
	for range 10_000 {
		switch {
		case h.serverReads() || h.serverWrites() || h.proxyReads():
		case !h.alarm.IsZero():
			h.now = h.alarm
		case len(h.model.warming) == 0:
			return
		// A state-of-the-world proxy cannot tell us which of its clusters were still warming when
		// its stream broke. If such a one has since been emptied, only Envoy's time-out ends that.
		case h.model.delta || h.reconnects == 0:
			h.failf("clusters %v are left warming", h.model.warming)
		default:
			for cluster := range h.model.warming {
				h.model.warm(cluster)
			}
			h.model.flush()
		}
	}
	h.failf("the server and the proxy never fall silent")
}

// checkConverged compares the proxy with the world, apart from what it rejects and what those old tables name.
func (h *history) checkConverged() {
	h.model.drain()
	h.settle()
	h.endRetirements()
	want, rejected := h.world, 0
	if len(want[Listener]) == 0 {
		want[Scope], want[Table] = nil, nil
	}
	for key, text := range want.routes() {
		if strings.Contains(text, "bad") {
			rejected++
		} else if got, ok := h.model.has[key.Type][key.Name]; !ok || got != text {
			h.failf("%s is %q, want %q", key, got, text)
		}
	}
	state := h.proxy.describeAll()
	if len(state.Rejected) != rejected {
		h.failf("the ledger lists the rejections %v, want %d", state.Rejected, rejected)
	}
	for t := range numTypes {
		if rejected > 0 && t != Listener {
			continue
		}
		got := maps.Clone(h.model.has[t])
		for cluster := range h.model.has[Cluster] {
			if _, ok := got[cluster]; t == Endpoints && !ok {
				got[cluster] = "" // It warmed by time-out.
			}
		}
		if !maps.Equal(got, want[t]) {
			h.failf("the proxy's %s resources are %v, want %v", t, got, want[t])
		}
	}
	// A host waits for as long as its new table is rejected.
	if len(want[Listener]) > 0 &&
		state.Behind != rejected+len(slices.Compact(slices.SortedFunc(slices.Values(h.proxy.moves), byID))) {
		h.failf("the ledger has the proxy behind on %v", state.Pending)
	}
}

func TestRandomHistoriesFailNoRequestAndEndAtAFreshStart(t *testing.T) {
	for _, delta := range []bool{true, false} {
		t.Run(fmt.Sprint("delta=", delta), func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(*seeds) {
				runHistory(t, delta, seed)
			}
		})
	}
}

func runHistory(t *testing.T, delta bool, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	w := newWorld()
	w[Listener]["l"] = "v0"
	h := newHistory(t, delta, w)
	defer func() {
		if t.Failed() {
			t.Log("seed", seed)
		}
	}()
	rejections, breaks, pace := seed%2 == 0, seed%3 != 0, 5+r.IntN(25)
	for range 400 {
		// Envoy reports a stale version for what it applied from a rejected response. No server can see through that.
		honest := !delta || len(h.model.muxes[Table].unrecorded)+len(h.model.muxes[Forwarder].unrecorded) == 0
		switch k := r.IntN(100); {
		case k < pace:
			h.change(h.world.next(r, rejections))
		case k < 50:
			h.serverReads()
		case k < 70:
			h.serverWrites()
		case k < 90:
			h.proxyReads()
		case k < 92:
			h.model.drain()
		case k < 93:
			h.endOneRetirement(r)
		case k < 96:
			h.now = h.now.Add(time.Duration(r.IntN(1500)) * time.Millisecond)
		case k < 97:
			h.settle()
			h.checkConverged()
		case k < 98 && breaks && honest:
			h.reconnect()
		case k < 99 && breaks && honest:
			h.restart()
		}
		h.checkLedger()
	}
	h.settle()
	h.checkConverged()
}

func byID(a, b *slot) int { return cmp.Compare(a.id, b.id) }
