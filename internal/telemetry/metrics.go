package telemetry

import (
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var revisionLabels = []string{"namespace", "rollout", "hash", "revision", "version", "role"}

// The list in docs/metrics.md is generated from a scrape of these.
var (
	requestsTotal = describe("requests_total",
		"Requests that this replica's proxies sent to a revision, mirrored copies and retries included.",
		slices.Concat(revisionLabels, []string{"result"})...)
	hangsTotal = describe("hangs_total",
		"Requests to a revision whose client gave up, or that had no result for 5 s.", revisionLabels...)
	revisionInfo = describe("revision_info",
		"1 for each revision that has pods or a role. Join it to Envoy's statistics on namespace, rollout and hash.",
		slices.Concat(revisionLabels, []string{"image_tag"})...)
	splitRatio = describe("split_ratio",
		"The revision's share of the split in effect, from 0 to 1.", revisionLabels...)
	splitAskedRatio = describe("split_asked_ratio",
		"The share that the Rollout asks for. It differs from the share in effect while a revision has no ready pod.",
		revisionLabels...)
	proxiesConnected = describe("proxies_connected",
		"Proxies that are connected to this replica.", "gateway")
	proxiesBehind = describe("proxies_behind",
		"Connected proxies that have not acknowledged all of their config.", "gateway")
	proxiesRejecting = describe("proxies_rejecting",
		"Connected proxies that reject some of their config.", "gateway")
	problemCount = describe("problems",
		"Problems, by the object that has them. An error holds steps.", "code", "severity", "kind", "namespace", "name")
	ready = describe("ready",
		"1 once this replica has read all its input, and 0 while it is cut off from the API server.")
	buildInfo = describe("build_info",
		"1, labelled with the version of rollout-xds and of Go.", "version", "goversion")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rollout_xds_"+name, help, labels, nil)
}

func newSettled() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "rollout_xds_event_to_ack_seconds",
		Help:    "Time from a change reaching this replica to the last proxy's acknowledgement of it.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10},
	})
}

func (m *Meter) metrics(version string, server *admin.Server) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		m.settled,
		collector{m, version},
		verdictCollector{server},
	)
	// The route needs no token, so the work that it can cause is limited.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: 8,
	})
}

// collector computes its series at each scrape, so they go when their subject does.
type collector struct {
	*Meter
	version string
}

// Describe sends nothing, as the series vary.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c collector) Collect(ch chan<- prometheus.Metric) {
	out := scrape(ch)
	out.gauge(buildInfo, 1, c.version, runtime.Version())
	out.gauge(ready, oneIf(c.source.Ready()))
	states := c.source.Rollouts()
	totals := c.totals()
	for _, state := range states {
		for _, r := range state.Revisions {
			id := revisionID{rollout: state.ID, uid: state.UID, group: r.Group}
			out.revision(state, r, totals[id])
		}
	}
	c.proxies(out, states)
	c.problems(out)
	c.certificates(out)
}

// totals returns a copy, so that a scrape does not hold up load reports.
func (m *Meter) totals() map[revisionID]map[labels]total {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep(m.now())
	totals := make(map[revisionID]map[labels]total, len(m.tallies))
	for id, t := range m.tallies {
		totals[id] = maps.Clone(t.totals)
	}
	return totals
}

func (c collector) proxies(out scrape, states []*traffic.State) {
	type counts struct{ connected, behind, rejecting float64 }
	gateways := map[string]counts{}
	// A gateway that serves a Rollout and has no proxy reads 0, which an alert can see.
	for _, state := range states {
		for _, served := range state.Served {
			gateways[served.Gateway] = counts{}
		}
	}
	for _, p := range c.source.Proxies() {
		if !p.Connected {
			continue
		}
		n := gateways[p.Gateway]
		n.connected++
		n.behind += oneIf(!p.UpToDate())
		n.rejecting += oneIf(len(p.Rejected) > 0)
		gateways[p.Gateway] = n
	}
	for gateway, n := range gateways {
		out.gauge(proxiesConnected, n.connected, gateway)
		out.gauge(proxiesBehind, n.behind, gateway)
		out.gauge(proxiesRejecting, n.rejecting, gateway)
	}
}

func (c collector) problems(out scrape) {
	counts := map[[5]string]float64{}
	for _, p := range c.source.Problems() {
		object := p.Object
		values := [5]string{string(p.Code), string(p.Severity), string(object.Kind), object.Namespace, object.Name}
		counts[values]++
	}
	for values, n := range counts {
		out.gauge(problemCount, n, values[:]...)
	}
}

// scrape takes the series of one scrape.
type scrape chan<- prometheus.Metric

func (s scrape) revision(state *traffic.State, r traffic.Revision, totals map[labels]total) {
	// The hash label is the Group: an experiment's arm may have the hash of another revision, and a
	// join needs one match.
	values := func(l labels, more ...string) []string {
		return append([]string{state.Namespace, state.Name, r.Group, l.number, l.version, string(l.role)}, more...)
	}
	requests := func(l labels, c Count) {
		s.send(requestsTotal, prometheus.CounterValue, float64(c.Requests-c.Errors), values(l, "success"))
		s.send(requestsTotal, prometheus.CounterValue, float64(c.Errors), values(l, "error"))
		s.send(hangsTotal, prometheus.CounterValue, float64(c.Hangs), values(l))
	}
	current := labelsOf(r)
	s.gauge(revisionInfo, 1, values(current, r.ImageTag)...)
	s.gauge(splitRatio, ratio(state.Split, r.Group), values(current)...)
	s.gauge(splitAskedRatio, ratio(state.Asked, r.Group), values(current)...)
	if _, counted := totals[current]; !counted {
		requests(current, Count{}) // rate() cannot see a counter's first step unless it starts at 0
	}
	for l, total := range totals {
		requests(l, total.Count)
	}
}

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.send(desc, prometheus.GaugeValue, value, labels)
}

func (s scrape) send(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) {
	for i, l := range labels {
		labels[i] = strings.ToValidUTF8(l, "\uFFFD")
	}
	s <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
}

// ratio is a group's part of a split, from 0 to 1.
func ratio(split []traffic.Share, group string) float64 {
	var own, sum float64
	for _, share := range split {
		sum += float64(share.Weight)
		if share.Group == group {
			own += float64(share.Weight)
		}
	}
	return own / max(sum, 1)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
