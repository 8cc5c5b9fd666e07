package lab

import (
	"net/http"
	"strings"
)

// ReplaceArgo stops Argo, and starts one that has another binary as its plugin.
func (l *Lab) ReplaceArgo(t T, binary string) {
	t.Helper()
	l.Argo.Stop()
	l.Argo = l.startArgo(t, binary, l.pluginArgs)
}

// StartSuccessor starts the Envoy that a rolling update would put beside one of [Lab.StartEnvoys].
// It has a new node id, and its bootstrap comes from the binary.
func (l *Lab) StartSuccessor(t T, old *Envoy, binary string) *Envoy {
	t.Helper()
	o := old.options
	o.ID = ""
	o.Binary = binary
	o.Relay = startRelay(t, old.Relay.targets)
	o.NoWait = false
	e := l.Replicas[0].StartEnvoy(t, o)
	e.Addr = old.Addr
	return e
}

// Drain takes an Envoy out of service with "rollout-xds drain", and leaves it running. Another must
// share its address. Drain waits for every connection to end, so no client may keep one that it does not use.
func (ns *Namespace) Drain(e *Envoy) {
	ns.t.Helper()
	ns.stopNewConnections(e)
	admin := strings.TrimPrefix(e.AdminURL, "http://")
	out := Output(ns.t, e.options.Binary,
		"drain", "--envoy-admin-address", admin, "--delay=0s", "--timeout", (Patience / 2).String())
	must(ns.t, contains(out, "Drained."))
}

// stopNewConnections stands for a load balancer that drops an Envoy. Here the kernel balances, so the Envoy
// has to close its listener. That would reset a connection that it has yet to accept, so the namespace's
// clients wait meanwhile.
func (ns *Namespace) stopNewConnections(e *Envoy) {
	ns.t.Helper()
	ns.inFlight.Lock()
	defer ns.inFlight.Unlock()
	resp, err := direct.Post(e.AdminURL+"/drain_listeners", "", http.NoBody)
	must(ns.t, err)
	must(ns.t, resp.Body.Close())
	Until(ns.t, e.ID+" to close its listener", func() bool {
		return e.Stat(ns.t, "listener_manager.listener_stopped") > 0
	})
}
