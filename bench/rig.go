package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strings"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

// role is what a copy of this program is started as. One field is set.
type role struct {
	Fleet           *FleetOptions
	Flood           *FloodOptions
	Floor, Baseline *RivalOptions
}

const roleVariable = "ROLLOUT_XDS_BENCH_ROLE"

// playRole does not return if this process has a role.
func playRole() {
	var r role
	if json.Unmarshal([]byte(os.Getenv(roleVariable)), &r) != nil {
		return
	}
	var err error
	switch {
	case r.Fleet != nil:
		err = runFleet(*r.Fleet)
	case r.Flood != nil:
		err = runFlood(*r.Flood)
	case r.Floor != nil:
		err = runFloor(*r.Floor)
	case r.Baseline != nil:
		err = runBaseline(*r.Baseline)
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func startRole(t lab.T, r role, name string, ready func() error) *lab.Process {
	self, err := os.Executable()
	value, encodeErr := json.Marshal(r)
	check(t, errors.Join(err, encodeErr))
	return lab.StartProcess(t, lab.Command{
		Name:  name,
		Path:  self,
		Env:   []string{roleVariable + "=" + string(value)},
		Ready: ready,
	})
}

func check(t lab.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("%v", err)
	}
}

// rig is a server with its simulated proxies, and the Rollout by which it is timed.
type rig struct {
	t       lab.T
	name    string
	server  *lab.Process
	replica *lab.Replica // nil for a rival
	fleet   *remoteFleet
	app     *app
	// started is how long the server took to be ready, and synced how long its proxies then took.
	started, synced time.Duration

	// These add up over all timed steps.
	steps samples
	cpu   time.Duration
	bytes int64
}

const ours = "rollout-xds"

func (b *bench) serve(w *world, args ...string) *lab.Replica {
	return lab.Serve(b.t, lab.ServeOptions{
		Args: append([]string{"--kubeconfig", b.cluster.Kubeconfig, "--namespace", w.namespace}, args...),
	})
}

func (b *bench) serveWithoutAccessLog(w *world) *lab.Replica {
	settings := lab.WriteFile(b.t, lab.TempDir(b.t), "settings.yaml", "gateways: {default: {accessLog: {enabled: false}}}")
	return b.serve(w, "--config", settings)
}

func (b *bench) fleetOptions(server string, proxies int) FleetOptions {
	return FleetOptions{
		Server:      server,
		Name:        "proxy",
		Proxies:     proxies,
		SotW:        b.Protocol == "sotw",
		LoadReports: b.LoadReports,
	}
}

// ourRig starts serve. Each change, if any, is made to the fleet's options.
func (b *bench) ourRig(w *world, proxies int, changes ...func(*FleetOptions)) *rig {
	start := time.Now()
	r := &rig{t: b.t, name: ours, replica: b.serve(w), app: w.apps[0]}
	r.server = r.replica.Process
	r.started = time.Since(start)
	o := b.fleetOptions(r.replica.XDS, proxies)
	for _, change := range changes {
		change(&o)
	}
	r.fleet = startFleet(b.t, o)
	r.synced, _ = r.fleet.connect(true)
	return r
}

// rivalRig starts the floor or the baseline. Each is timed by a Rollout that no other server sees, so
// that their steps can take turns.
func (b *bench) rivalRig(name string, shared *world, proxies int) *rig {
	own := b.world(name, 1)
	o := &RivalOptions{
		Kubeconfig: b.cluster.Kubeconfig,
		Address:    lab.IP(b.t) + ":28000",
		Namespace:  own.namespace,
		Shared:     shared.namespace,
		SotW:       b.Protocol == "sotw",
	}
	as := role{Floor: o}
	if name == "baseline" {
		as = role{Baseline: o}
	}
	r := &rig{t: b.t, name: name, app: own.apps[0]}
	r.server = startRole(b.t, as, name, func() error {
		conn, err := net.Dial("tcp", o.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	fleet := b.fleetOptions(o.Address, proxies)
	fleet.LoadReports = false // Neither takes them.
	r.fleet = startFleet(b.t, fleet)
	r.fleet.connect(true)
	return r
}

func (r *rig) stop() {
	r.fleet.Kill()
	r.server.Kill()
}

// timeStep times one step, from just before the write until the last proxy has sent its ACK.
func (r *rig) timeStep() time.Duration {
	r.fleet.expect(Goal{xds.Table, 1})
	start := time.Now()
	r.app.step()
	out := r.fleet.wait()
	check(r.t, checkWeight(out.Sample, r.app))
	return out.Last.Sub(start)
}

// step adds one step to the rig's figures.
func (r *rig) step() {
	cpu := cpuTime(r.server)
	r.steps = append(r.steps, r.timeStep())
	settle(r.server, r.fleet.Process)
	r.cpu += cpuTime(r.server) - cpu
	r.bytes += sum(r.fleet.wait().Bytes)
}

func sum(byType [numTypes]int64) (total int64) {
	for _, n := range byType {
		total += n
	}
	return total
}

// checkWeight makes sure that what was timed is the step that was asked for.
func checkWeight(encoded []byte, a *app) error {
	var table routev3.RouteConfiguration
	if err := proto.Unmarshal(encoded, &table); err != nil {
		return err
	}
	var canary, total float64
	for _, host := range table.VirtualHosts {
		if host.Domains[0] == hostOf(a.name) || len(table.VirtualHosts) == 1 {
			for _, c := range host.Routes[0].GetRoute().GetWeightedClusters().GetClusters() {
				total += float64(c.Weight.GetValue())
				if strings.Contains(c.Name, a.canary.hash) {
					canary += float64(c.Weight.GetValue())
				}
			}
		}
	}
	if got := math.Round(100 * canary / total); got != float64(a.weight) {
		return fmt.Errorf("table %s gives the canary of %s %v%%, not %d%%", table.Name, a.name, got, a.weight)
	}
	return nil
}

// takeTurns runs the samplers in turn, so that noise hits all alike. The first rounds only warm up.
func (b *bench) takeTurns(reset func(), samplers ...func()) {
	const most = 500
	warmUp := min(2, b.Samples-1)
	var end time.Time
	wanted := func(round int) bool {
		if round < b.Samples {
			return true
		}
		return round < most && time.Now().Before(end)
	}
	for round := -warmUp; wanted(round); round++ {
		if round == 0 {
			reset()
			end = time.Now().Add(b.Duration)
		}
		for i := range samplers {
			// Each round starts with another, so that none always follows the same one.
			samplers[(i+round+warmUp)%len(samplers)]()
		}
	}
}

func (b *bench) stepInTurns(rigs ...*rig) {
	var samplers []func()
	for _, r := range rigs {
		samplers = append(samplers, r.step)
	}
	b.takeTurns(func() {
		for _, r := range rigs {
			r.steps = nil
			r.cpu = 0
			r.bytes = 0
		}
	}, samplers...)
}

// settle waits, for a second at most, until the processes are idle: a server is still reading ACKs
// when the last is sent.
func settle(processes ...*lab.Process) {
	const window = 5 * time.Millisecond
	used := func() (total time.Duration) {
		for _, p := range processes {
			total += cpuTime(p)
		}
		return total
	}
	for range time.Second / window {
		before := used()
		time.Sleep(window)
		if used()-before < window/10 {
			return
		}
	}
}

// cpuTime reads the clock that clock_getcpuclockid would name. /proc counts only in steps of 10 ms.
func cpuTime(p *lab.Process) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(int32(^p.PID()<<3|2), &now) // A process that has died is noticed by whoever waits for it.
	return time.Duration(now.Nano())
}

// Lines of /proc/PID/status.
const (
	resident = "VmRSS:"
	peak     = "VmHWM:"
	mapped   = "RssFile:"
)

// memory is in MiB.
func memory(t lab.T, p *lab.Process, line string) float64 {
	miB, err := readMemory(p, line)
	check(t, err)
	return miB
}

func readMemory(p *lab.Process, line string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), line)
	var kiB float64
	_, err = fmt.Sscan(rest, &kiB)
	return kiB / 1024, err
}
