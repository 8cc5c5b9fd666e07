package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

// statusCase asks for /v1/rollouts while proxies are in trouble, with ten times the usual number of them.
func (b *bench) statusCase() {
	s := size{b.Size.Rollouts, 10 * b.Size.Proxies}
	w := b.world("size", s.Rollouts)
	b.progress("status: %v", s)
	// Lost proxies must outlast the samples.
	replica := lab.Serve(b.t, lab.ServeOptions{Args: []string{"--kubeconfig", b.cluster.Kubeconfig, "--namespace", w.namespace, "--grace", "1h"}})
	fleet := startFleet(b.t, b.fleetOptions(replica.XDS, s.Proxies-1))
	o := b.fleetOptions(replica.XDS, 1)
	o.Name = "slow"
	slow := startFleet(b.t, o)
	fleet.connect(true)
	slow.connect(true)

	var calm statusCost
	measure := func(subject string, behind func(admin.Rollout) bool) {
		b.progress("status: %s", subject)
		lab.Until(b.t, "a report with "+subject, func() bool { return allReported(b.t, replica, behind) })
		cost := b.statusCost(replica)
		b.record("status", s, subject, millis("CPU", cost.cpu.quantile(0.5)), figure{"size", cost.bytes / 1024, "KiB"})
		if calm.cpu == nil {
			calm = cost
			return
		}
		b.atMost(fmt.Sprintf("CPU of /v1/rollouts with %s against calm", subject), cost.cpu.over(calm.cpu), 2, "x")
		b.atMost(fmt.Sprintf("size of /v1/rollouts with %s against calm", subject), cost.bytes/calm.bytes, 2, "x")
	}
	measure("none behind", func(r admin.Rollout) bool { return len(r.Behind) == 0 })

	slow.Freeze()
	fleet.expect(Goal{xds.Table, 1})
	w.apps[0].step()
	fleet.wait()
	measure("one proxy behind", func(r admin.Rollout) bool { return r.Name != w.apps[0].name || len(r.Behind) == 1 })

	slow.Kill()
	fleet.Kill()
	measure("all lost", func(r admin.Rollout) bool { return r.Proxies == 0 })

	inParallel(len(w.apps), func(i int) { w.apps[i].moveTo(appName(i) + ".moved.test") })
	measure("all lost, and behind on all", func(r admin.Rollout) bool { return len(r.Behind) > 0 && r.Served[0].Hosts[0] != hostOf(r.Name) })
	replica.Kill()
	inParallel(len(w.apps), func(i int) { w.apps[i].moveTo(hostOf(appName(i))) })
}

// moveTo changes the Rollout's table without an update.
func (a *app) moveTo(host string) {
	patch := fmt.Appendf(nil, `{"spec": {"strategy": {"canary": {"trafficRouting": {"plugins": {%q: {"hosts": [%q]}}}}}}}`, rollout.PluginName, host)
	_, err := a.cluster.Dynamic.Resource(lab.Rollouts).Namespace(a.namespace).Patch(context.Background(), a.name, types.MergePatchType, patch, metav1.PatchOptions{})
	check(a.t, err)
}

// allReported says whether every Rollout in the report is as wanted.
func allReported(t lab.T, replica *lab.Replica, wanted func(admin.Rollout) bool) bool {
	var report admin.Report
	fetchReport(t, replica, func(body io.Reader) error { return json.NewDecoder(body).Decode(&report) })
	return !slices.ContainsFunc(report.Rollouts, func(r admin.Rollout) bool { return !wanted(r) })
}

func fetchReport(t lab.T, replica *lab.Replica, read func(io.Reader) error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: lab.Patience}
	resp, err := client.Get(replica.URL + "/v1/rollouts")
	check(t, err)
	defer resp.Body.Close()
	check(t, read(resp.Body))
}

// statusCost is what one answer takes.
type statusCost struct {
	cpu   samples
	bytes float64
}

// statusCost has several answers in each sample, so that each has its share of garbage collection.
func (b *bench) statusCost(replica *lab.Replica) (cost statusCost) {
	const rounds, answers = 5, 8
	for range rounds {
		settle(replica.Process)
		before := cpuTime(replica.Process)
		for range answers {
			fetchReport(b.t, replica, func(body io.Reader) error {
				n, err := io.Copy(io.Discard, body)
				cost.bytes = float64(n)
				return err
			})
		}
		settle(replica.Process)
		cost.cpu = append(cost.cpu, (cpuTime(replica.Process)-before)/answers)
	}
	return cost
}
