package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// statusCase asks for /v1/rollouts while proxies are in trouble, in turns with a server whose proxies are not.
// Each has ten times the usual number of proxies.
func (b *bench) statusCase() {
	s := size{b.Size.Rollouts, 10 * b.Size.Proxies}
	w := b.world("size", s.Rollouts)
	b.progress("status: %v", s)
	calm := b.ourRig(w, s.Proxies)
	// Lost proxies must outlast the samples.
	replica := b.serve(w, "--grace", "1h")
	fleet := startFleet(b.t, b.fleetOptions(replica.XDS, s.Proxies-1))
	fleet.connect(true)
	o := b.fleetOptions(replica.XDS, 1)
	o.Name = "slow"
	slow := startFleet(b.t, o)
	slow.connect(true)

	compare := func(trouble string, reached func(admin.Rollout) bool) {
		b.progress("status: %s", trouble)
		awaitReport(b.t, replica, reached)
		awaitReport(b.t, calm.replica, func(r admin.Rollout) bool { return len(r.Behind) == 0 })
		var with, without statusCost
		b.takeTurns(func() {
			with = statusCost{}
			without = statusCost{}
		}, func() { with.sample(b.t, replica) }, func() { without.sample(b.t, calm.replica) })
		b.record("status", s, trouble, millis("CPU", with.mean()), millis("calm CPU", without.mean()),
			figure{"size", with.bytes / 1024, "KiB"}, figure{"calm size", without.bytes / 1024, "KiB"})
		b.atMost(fmt.Sprintf("CPU of /v1/rollouts with %s against calm", trouble),
			float64(with.mean())/float64(without.mean()), 2, "x")
		b.atMost(fmt.Sprintf("size of /v1/rollouts with %s against calm", trouble), with.bytes/without.bytes, 2, "x")
	}

	slow.Freeze()
	w.apps[0].step()
	compare("one proxy behind", func(r admin.Rollout) bool {
		if r.Name != w.apps[0].name {
			return true
		}
		return len(r.Behind) == 1 && strings.HasPrefix(r.Behind[0].ID, o.Name)
	})

	slow.Kill()
	fleet.Kill()
	compare("all lost", func(r admin.Rollout) bool { return r.Proxies == 0 })

	// The calm proxies are away meanwhile, so that they take the new tables at once.
	calm.fleet.disconnect()
	inParallel(len(w.apps), func(i int) { w.apps[i].setHosts("moved." + w.apps[i].name) })
	moved := func(r admin.Rollout) bool { return r.Served[0].Hosts[0] != hostOf(r.Name) }
	awaitReport(b.t, calm.replica, moved)
	calm.fleet.connect(false)
	compare("all lost, and behind on all", moved)
	replica.Kill()
	calm.stop()
	inParallel(len(w.apps), func(i int) { w.apps[i].setHosts(w.apps[i].name) })
}

// awaitReport waits until every Rollout in the report is as wanted.
func awaitReport(t lab.T, replica *lab.Replica, wanted func(admin.Rollout) bool) {
	lab.Until(t, "the report to be as wanted", func() bool {
		var report admin.Report
		fetchReport(t, replica, func(body io.Reader) error { return json.NewDecoder(body).Decode(&report) })
		return !slices.ContainsFunc(report.Rollouts, func(r admin.Rollout) bool { return !wanted(r) })
	})
}

func fetchReport(t lab.T, replica *lab.Replica, read func(io.Reader) error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: lab.Patience}
	resp, err := client.Get(replica.URL + "/v1/rollouts")
	check(t, err)
	defer resp.Body.Close()
	check(t, read(resp.Body))
}

// statusCost is what the answers so far took.
type statusCost struct {
	cpu     time.Duration
	answers int
	bytes   float64
}

func (c *statusCost) sample(t lab.T, replica *lab.Replica) {
	before := cpuTime(replica.Process)
	fetchReport(t, replica, func(body io.Reader) error {
		n, err := io.Copy(io.Discard, body)
		c.bytes = float64(n)
		return err
	})
	settle(replica.Process)
	c.cpu += cpuTime(replica.Process) - before
	c.answers++
}

// mean includes garbage collection, which a median would miss.
func (c *statusCost) mean() time.Duration { return c.cpu / time.Duration(c.answers) }
