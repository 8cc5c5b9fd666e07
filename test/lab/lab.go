// Package lab runs rollout-xds among the real programs around it, on loopback: Envoy, etcd,
// kube-apiserver, kube-controller-manager and the Argo Rollouts controller. Only the kubelet is
// simulated. It needs Linux, and the tools that "make tools" fetches.
//
// There are three rigs, from light to full:
//
//   - [StartFiles]: serve --files and one Envoy. The test writes the status that Argo would.
//   - [StartCluster]: an API server, with pods unless it is bare.
//   - [Start]: a cluster, Argo with the plugin, two replicas and two Envoys.
//
// Whatever is started for a [T] ends with it. Calls that wait have [Patience], and then fail the T.
// A plain program gets its T from [Main].
package lab

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Options shape a full lab. The zero value is two replicas, each with an Envoy of the default gateway.
type Options struct {
	Cluster ClusterOptions
	// Replicas is the number of serve processes. Each gets an Envoy: delta, state-of-the-world, delta...
	Replicas int
	// Failover gives every replica the same gateway addresses, and lets each Envoy move on to the
	// next replica when its own is gone or not ready. The Envoys then share one address, as behind a load balancer.
	Failover bool
	// Peers tells the replicas of each other, so that the reports of each cover all proxies.
	Peers bool
	// Links gives each replica the relays [Replica.ToAPI] and [Replica.FromPlugin].
	Links bool
	// Gateways are built-in gateways beside "default". They start with no proxy.
	Gateways []string
	// Mesh adds the mesh gateway, for [Lab.Mesh].
	Mesh bool
	// Spares is the number of further gateways, for [Lab.Isolated].
	Spares int
	// Binary is the rollout-xds that the replicas, the plugin and the Envoys start with, by default [Binary].
	Binary string
	// Rights are further ones for the replicas.
	Rights []rbacv1.PolicyRule
	// ServeArgs and PluginArgs are further flags.
	ServeArgs, PluginArgs []string
}

// Lab is a cluster with Argo, rollout-xds and Envoy.
type Lab struct {
	*Cluster
	Argo     *Process
	Replicas []*Replica
	// Envoys are those of the default gateway.
	Envoys []*Envoy

	binary     string
	pluginArgs []string
	failover   bool
	spares     chan string
	mesh       func() []*Envoy
}

// Start starts a full lab. The replicas can read everything and write Events, and have no other right
// but [Options.Rights].
func Start(t T, o Options) *Lab {
	t.Helper()
	l := &Lab{Cluster: StartCluster(t, o.Cluster), failover: o.Failover, spares: make(chan string, o.Spares)}
	l.binary = cmp.Or(o.Binary, Binary(t))
	names := append([]string{DefaultGateway}, o.Gateways...)
	for i := range o.Spares {
		names = append(names, "spare-"+strconv.Itoa(i))
		l.spares <- names[len(names)-1]
	}
	account := l.Account(t, append([]rbacv1.PolicyRule{ReadAll, WriteEvents}, o.Rights...)...)
	args := slices.Clone(o.ServeArgs)
	if o.Mesh {
		names = append(names, MeshGateway)
		args = append(args, "--mesh-gateway", MeshGateway)
		l.mesh = sync.OnceValue(func() []*Envoy { return l.StartEnvoys(t, MeshGateway) })
	}
	gateways := Gateways(t, names...)
	pluginArgs := o.PluginArgs
	ips := make([]string, cmp.Or(o.Replicas, 2))
	for i := range ips {
		ips[i] = IP(t)
		if o.Peers {
			args = append(args, "--peers", "http://"+ips[i]+":"+AdminPort)
		}
	}
	for i, ip := range ips {
		if i > 0 && !o.Failover {
			gateways = Gateways(t, names...)
		}
		kubeconfig := account
		var toAPI *Relay
		if o.Links {
			kubeconfig, toAPI = l.relayed(t, account)
		}
		own := append([]string{"--kubeconfig", kubeconfig}, args...)
		r := Serve(t, ServeOptions{Name: fmt.Sprint("serve-", i), Binary: l.binary, IP: ip, Gateways: gateways, Args: own})
		if o.Links {
			r.ToAPI = toAPI
			r.FromPlugin = StartRelay(t, ip+":"+AdminPort)
		}
		l.Replicas = append(l.Replicas, r)
		pluginArgs = append([]string{"--server", r.PluginURL()}, pluginArgs...)
	}
	l.pluginArgs = pluginArgs
	l.Argo = l.startArgo(t, l.binary, pluginArgs)
	l.Envoys = l.StartEnvoys(t, DefaultGateway)
	return l
}

// StartEnvoys starts an Envoy of the gateway on each replica, over delta and state-of-the-world in
// turn. Each reaches its replica through a [Relay].
func (l *Lab) StartEnvoys(t T, gateway string) []*Envoy {
	t.Helper()
	var envoys []*Envoy
	for i, r := range l.Replicas {
		targets := func() []string { return []string{r.XDS} }
		if l.failover {
			replicas := slices.Concat(l.Replicas[i:], l.Replicas[:i])
			targets = func() []string { return readyFirst(replicas) }
		}
		envoys = append(envoys, r.StartEnvoy(t, EnvoyOptions{
			ID: fmt.Sprint(gateway, "-envoy-", i), Gateway: gateway, SotW: i%2 == 1,
			Binary: l.binary, Relay: startRelay(t, targets), NoWait: true,
		}))
	}
	for _, e := range envoys {
		e.AwaitReady()
	}
	return envoys
}

// readyFirst lists xDS addresses as a Service would choose them: a replica that says it is not ready comes last.
func readyFirst(replicas []*Replica) []string {
	var ready, unready []string
	for _, r := range replicas {
		if r.saysUnready() {
			unready = append(unready, r.XDS)
		} else {
			ready = append(ready, r.XDS)
		}
	}
	return append(ready, unready...)
}

// Namespace makes a namespace whose Rollouts are served by the default gateway.
func (l *Lab) Namespace(t T) *Namespace {
	t.Helper()
	ns := l.Cluster.Namespace(t)
	ns.Envoys = l.Envoys
	ns.Replicas = l.Replicas
	return ns
}

// Mesh makes a namespace on the mesh gateway, which serves internal names. Its Envoys start on first use.
func (l *Lab) Mesh(t T) *Namespace {
	t.Helper()
	ns := l.Namespace(t)
	ns.Gateway = MeshGateway
	ns.Envoys = l.mesh()
	return ns
}

// Isolated makes a namespace with a gateway and Envoys of its own. A test may freeze or break
// those, or add a [FakeProxy], and hold no other test's steps.
func (l *Lab) Isolated(t T) *Namespace {
	t.Helper()
	gateway := l.SpareGateway(t)
	envoys := l.StartEnvoys(t, gateway)
	ns := l.Namespace(t)
	ns.Gateway = gateway
	ns.Envoys = envoys
	return ns
}

// SpareGateway hands out a gateway that has never had a proxy.
func (l *Lab) SpareGateway(t T) string {
	t.Helper()
	select {
	case name := <-l.spares:
		return name
	default:
		t.Fatalf("all %d spare gateways are used up: raise Options.Spares", cap(l.spares))
		return ""
	}
}

// Shared is a lab that the tests of one package share. It starts on first use.
type Shared struct {
	Options Options

	once   sync.Once
	owner  program
	lab    *Lab
	failed atomic.Bool
}

// Get returns the lab.
func (s *Shared) Get(t T) *Lab {
	t.Helper()
	s.once.Do(func() { s.lab = Start(&s.owner, s.Options) })
	t.Cleanup(func() {
		if t.Failed() {
			s.failed.Store(true)
		}
	})
	return s.lab
}

// Close ends the lab, and returns the exit status for TestMain, given that of the tests.
func (s *Shared) Close(status int) int {
	if s.failed.Load() {
		s.owner.failed.Store(true)
	}
	return max(status, s.owner.finish())
}
