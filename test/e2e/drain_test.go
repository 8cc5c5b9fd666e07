package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// readinessBalancer hands each TCP connection to the next proxy that was ready when last probed.
// It never tries another, and never closes a connection itself.
type readinessBalancer struct {
	addr  string
	mu    sync.Mutex
	ready map[string]bool
}

// startReadinessBalancer takes the readiness URL of each proxy, by the proxy's address.
func startReadinessBalancer(t *testing.T, probes map[string]string) *readinessBalancer {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	b := &readinessBalancer{addr: l.Addr().String(), ready: map[string]bool{}}
	var proxies []string
	done := make(chan struct{})
	t.Cleanup(func() { close(done); l.Close() })
	for addr, url := range probes {
		proxies = append(proxies, addr)
		go func() {
			for {
				_, err := lab.Fetch(url)
				b.mu.Lock()
				b.ready[addr] = err == nil
				b.mu.Unlock()
				select {
				case <-done:
					return
				case <-time.After(100 * time.Millisecond):
				}
			}
		}()
	}
	go func() {
		for turn := 0; ; turn++ {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go b.forward(client, proxies, turn)
		}
	}()
	return b
}

func (b *readinessBalancer) forward(client net.Conn, proxies []string, turn int) {
	defer client.Close()
	var proxy net.Conn
	b.mu.Lock()
	for i := range proxies {
		if addr := proxies[(turn+i)%len(proxies)]; b.ready[addr] {
			proxy, _ = net.Dial("tcp", addr)
			break
		}
	}
	b.mu.Unlock()
	if proxy != nil {
		go func() { _, _ = io.Copy(proxy, client); proxy.Close() }()
		_, _ = io.Copy(client, proxy)
	}
}

func (b *readinessBalancer) await(t *testing.T, e *lab.Envoy, ready bool) {
	t.Helper()
	lab.Until(t, fmt.Sprint("the balancer to see ready = ", ready), func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.ready[e.Addr] == ready
	})
}

func drainArgs(e *lab.Envoy, args ...string) []string {
	return append([]string{"drain", "--envoy-admin-address", strings.TrimPrefix(e.AdminURL, "http://")}, args...)
}

func TestAProxyIsDrainedAndReplacedInMidRollout(t *testing.T) {
	t.Parallel()
	v1, v2, dir := lab.StartBackend(t, "v1"), lab.StartBackend(t, "v2"), lab.TempDir(t)
	setWeight := func(weight int) {
		lab.WriteFile(
			t,
			dir,
			"app.yaml",
			lab.Rollout{Status: fmt.Sprintf(`{stableRS: a, currentPodHash: b, canary: {weights: {
			canary: {podTemplateHash: b, weight: %d}, stable: {podTemplateHash: a, weight: %d}}}}`, weight, 100-weight)}.YAML(),
		)
	}
	setWeight(20)
	lab.WriteFile(t, dir, "pods.yaml", v1.Pod("default", "app", "a")+"---\n"+v2.Pod("default", "app", "b"))
	// A replica each gives the two proxies different addresses.
	var envoys []*lab.Envoy
	probes := map[string]string{}
	for range 2 {
		stats := lab.IP(t) + ":29902"
		e := lab.Serve(t, lab.ServeOptions{Args: []string{"--files", dir}}).
			StartEnvoy(t, lab.EnvoyOptions{BootstrapArgs: []string{"--stats-address", stats}})
		envoys, probes[e.Addr] = append(envoys, e), "http://"+stats+"/ready"
	}
	leaving, balancer := envoys[0], startReadinessBalancer(t, probes)
	for _, e := range envoys {
		balancer.await(t, e, true)
	}
	// Four clients keep a connection each, and one makes a new one for every request.
	var loads []*lab.Load
	for i := range 5 {
		c := lab.NewClient(t, edgeHost, balancer.addr)
		if i == 4 {
			c = c.With("Connection", "close")
		}
		loads = append(loads, c.Load())
		loads[i].More(2)
	}

	// This request holds the drain for as long as the balancer needs, however slow the machine.
	direct := leaving.Client(t, edgeHost).With("Connection", "close")
	finish := direct.Begin()
	drain := lab.StartProcess(
		t,
		lab.Command{Name: "drain", Path: lab.Binary(t), Args: drainArgs(leaving, "--delay", "300ms", "--timeout", "10m")},
	)
	balancer.await(t, leaving, false)
	setWeight(60)
	direct.Await(lab.Split{"v1": 40, "v2": 60})
	if !drain.Running() {
		t.Fatalf("drain did not wait for a request in flight: %s", drain.Log())
	}
	finish()
	if status := drain.Wait(); status != 0 || !strings.Contains(drain.Log(), "Drained.") {
		t.Fatalf("drain ended with %d: %s", status, drain.Log())
	}
	leaving.Stop()
	setWeight(100)
	loads[4].More(5)

	leaving.Restart()
	balancer.await(t, leaving, true)
	lab.Until(
		t,
		"the new proxy to get requests",
		func() bool { return leaving.Stat(t, "http.port_", "downstream_rq_2xx") >= 5 },
	)
	lab.NewClient(t, edgeHost, balancer.addr).With("Connection", "close").Await(lab.All("v2"))
	for _, load := range loads {
		load.More(5)
		t.Log(load.Stop())
	}
}

func TestDrainSaysWhatItLeaves(t *testing.T) {
	t.Parallel()
	rig := lab.StartFiles(t, lab.FilesOptions{})
	if r := rig.Client("idle.test").Send(); r.Status != http.StatusNotFound {
		t.Fatalf("got %+v", r)
	}
	args := drainArgs(rig.Envoy, "--delay", "0s", "--timeout", "0s")
	if out := lab.Output(t, lab.Binary(t), args...); !strings.Contains(out, "connections still open: 1.") {
		t.Errorf("with an idle connection: %s", out)
	}
	rig.Envoy.Kill()
	if r := lab.Run(t, lab.Binary(t), args...); r.Status != 1 || !strings.Contains(r.Stderr, "--envoy-admin-address") {
		t.Errorf("with no Envoy: %+v", r)
	}
}
