package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// guardSetting is one Rollout of the guard case.
type guardSetting struct {
	name, config string
	updating     bool
}

// guardSettings begins with the one that the others are compared with.
var guardSettings = []guardSetting{
	{"unguarded", "", true},
	{"guarded", `"guard": {}`, true},
	{"guarded, with rescue", `"guard": {}, "rescue": {}`, true},
	{"guarded, with a sample of 10%", `"guard": {"sample": "10%"}`, true},
	{"guarded, outside an update", `"guard": {}, "rescue": {}`, false},
}

// lastReport is longer than a proxy gathers entries for.
const lastReport = 250 * time.Millisecond

// guardCost is what the requests to one Rollout have cost.
type guardCost struct {
	guardSetting
	*envoyRig
	requester *requester
	// These are for 1,000 requests.
	envoyCPU, serveCPU samples
	// These add up over all samples.
	requests int
	sent     sentToServe
}

// sentToServe is what an Envoy's statistics say that it has sent.
type sentToServe struct{ entries, dropped, loadReports, bytes int }

// guardCase sends requests at a fixed rate to Rollouts that differ in their guard. They share one Envoy and
// one serve, so that no difference between processes is taken for a cost.
func (b *bench) guardCase() {
	w := b.world("guard", len(guardSettings), slices.Repeat([]routing{ownHost}, len(guardSettings))...)
	b.progress("guard: %d requests a second", b.Rate)
	for i, setting := range guardSettings {
		setting.apply(w.apps[i])
	}
	r := &envoyRig{replica: b.serveWithoutAccessLog(w), app: w.apps[0]}
	r.envoy = r.replica.StartEnvoy(b.t, lab.EnvoyOptions{SotW: b.Protocol == "sotw"})
	defer r.stop()
	r.nextReport()
	rate, interval := r.upstreamRate()
	loadReportBytes := rate * interval.Seconds()

	var costs []*guardCost
	var samplers []func()
	for i, setting := range guardSettings {
		c := &guardCost{guardSetting: setting, envoyRig: r}
		c.requester = &requester{envoy: r.envoy.Process, address: r.envoy.Addr, host: hostOf(w.apps[i].name)}
		c.requester.connect(b.t)
		costs = append(costs, c)
		samplers = append(samplers, func() { c.sample(b.t, b.Rate) })
	}
	b.takeTurns(func() {
		for _, c := range costs {
			c.envoyCPU = nil
			c.serveCPU = nil
		}
	}, samplers...)
	for _, c := range costs {
		b.recordGuardCost(c, costs[0], loadReportBytes)
	}
}

func (s guardSetting) apply(a *app) {
	a.patch(rolloutKind, a.name, trafficRouting(pluginConfig(s.config)))
	for _, r := range []*revision{a.stable, a.canary} {
		r.answerCheaply(a.t)
	}
	a.setWeight(25)
	if !s.updating {
		a.deleteRevision(a.promote())
	}
}

// sample sends one second's requests, and waits for the last report of them.
func (c *guardCost) sample(t lab.T, rate int) {
	before := c.sentSoFar(t)
	envoy := cpuTime(c.envoy.Process)
	serve := cpuTime(c.replica.Process)
	start := time.Now()
	requests := 0
	for requests < rate {
		time.Sleep(time.Until(start.Add(time.Duration(requests) * time.Second / time.Duration(rate))))
		requests += c.requester.burst(t)
	}
	time.Sleep(lastReport)
	c.envoyCPU = append(c.envoyCPU, 1000*(cpuTime(c.envoy.Process)-envoy)/time.Duration(requests))
	c.serveCPU = append(c.serveCPU, 1000*(cpuTime(c.replica.Process)-serve)/time.Duration(requests))

	after := c.sentSoFar(t)
	c.requests += requests
	c.sent.entries += after.entries - before.entries
	c.sent.dropped += after.dropped - before.dropped
	c.sent.loadReports += after.loadReports - before.loadReports
	c.sent.bytes += after.bytes - before.bytes
}

// sentSoFar looks again if a load report comes in between, as its bytes would be taken for entries.
func (r *envoyRig) sentSoFar(t lab.T) (s sentToServe) {
	loadReports := func() int { return r.envoy.Stat(t, "load_reporter.responses") }
	lab.Until(t, "a look between two load reports", func() bool {
		s.loadReports = loadReports()
		s.entries = r.envoy.Stat(t, "grpc_access_log.logs_written")
		s.dropped = r.envoy.Stat(t, "grpc_access_log.logs_dropped")
		s.bytes = r.envoy.Stat(t, "cluster.rollout-xds.", "upstream_cx_tx_bytes_total")
		return s.loadReports == loadReports()
	})
	return s
}

func (b *bench) recordGuardCost(c, unguarded *guardCost, loadReportBytes float64) {
	requests := float64(c.requests)
	entryBytes := float64(c.sent.bytes) - float64(c.sent.loadReports)*loadReportBytes
	b.record("guard", size{1, 1}, c.name,
		millis("Envoy's CPU for 1,000", c.envoyCPU.quantile(0.5)),
		millis("added", c.envoyCPU.pairedLess(unguarded.envoyCPU)),
		millis("serve's CPU for 1,000", c.serveCPU.quantile(0.5)),
		millis("added", c.serveCPU.pairedLess(unguarded.serveCPU)),
		figure{"entries for 1,000", 1000 * float64(c.sent.entries) / requests, ""},
		figure{"dropped", float64(c.sent.dropped), ""},
		figure{"sent a request", max(math.Round(entryBytes/requests), 0), "B"},
		figure{"samples", float64(len(c.envoyCPU)), ""})
	name := fmt.Sprint("entries that Envoy sends for a Rollout that is ", c.name)
	if c.config == "" || !c.updating {
		b.atMost(name, float64(c.sent.entries+c.sent.dropped), 0, "")
	} else if c.sent.entries == 0 && c.requests >= 500 {
		b.t.Fatalf("there are no %s", name)
	}
}
