package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// routedCases come late, so that the CRDs and worlds of route objects do not weigh on the API server before.
var routedCases = []string{"request", "edits", "abort", "first", "noise", "shapes", "hostile"}

func (b *bench) routedCaseFuncs() map[string]func() {
	return map[string]func(){
		"request": b.requestCase, "edits": b.editsCase, "abort": b.abortCase, "first": b.firstCase,
		"noise": b.noiseCase, "shapes": b.shapesCase, "hostile": b.hostileCase,
	}
}

// mixed gives three Rollouts in five an HTTPRoute, so that a world of 5,000 has 3,000 on one Gateway.
var mixed = []routing{ownHost, virtualService, httpRoute, argoHTTPRoute, httpRoute}

// fewestRouted is enough for two Rollouts of each routing.
const fewestRouted = 10

const (
	gatewayClass = "bench"
	publicPort   = 80
	portOffset   = 22000
)

// routedState is what the cases with route objects share.
type routedState struct {
	// routeStatus is what serve writes on a new HTTPRoute.
	routeStatus string
	hasGateways map[*world]bool
	names       int
}

// fresh returns a name that this run has not used.
func (b *bench) fresh(prefix string) string {
	b.routed.names++
	return fmt.Sprint(prefix, "-", b.routed.names)
}

func (b *bench) mixedWorld(rollouts int) *world { return b.routedWorld("routed", rollouts, mixed...) }

// unseenWorld is watched by no server. A write to it costs the API server what one to a mixed world does.
func (b *bench) unseenWorld() *world { return b.routedWorld("unseen", fewestRouted, mixed...) }

// routedWorld is a world with a Gateway of each API.
func (b *bench) routedWorld(purpose string, rollouts int, routings ...routing) *world {
	if b.routed.hasGateways == nil {
		b.installRouteAPIs()
	}
	w := b.world(purpose, rollouts, routings...)
	if b.routed.hasGateways[w] {
		return w
	}
	b.routed.hasGateways[w] = true
	w.createGateways()
	// serve writes 50 statuses a second, so it would take a minute over 3,000.
	inParallel(rollouts, func(i int) {
		if a := w.apps[i]; a.routing.usesHTTPRoute() {
			w.patch(httpRouteKind, a.name, `"status": `+b.routed.routeStatus, "status")
		}
	})
	return w
}

// installRouteAPIs also learns the status that serve gives a route.
func (b *bench) installRouteAPIs() {
	b.routed.hasGateways = map[*world]bool{}
	b.cluster.InstallCRDs(b.t, lab.GatewayAPICRDs, lab.IstioCRDs)
	b.cluster.Apply(b.t, "", `{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass,
		metadata: {name: `+gatewayClass+`}, spec: {controllerName: rollout-xds.io/gateway}}`)
	w := b.world("model", 1, httpRoute)
	w.createGateways()
	r := b.startRouted(w)
	status, err := json.Marshal(w.awaitRouteStatus(appName(0)))
	check(b.t, err)
	b.routed.routeStatus = string(status)
	r.stop()
}

func (w *world) createGateways() {
	w.create(gatewayKind, publicGateway, fmt.Sprintf(`"spec": {"gatewayClassName": %q,
		"listeners": [{"name": "http", "port": %d, "protocol": "HTTP"}]}`, gatewayClass, publicPort))
	w.create(istioGatewayKind, istioGateway, `"spec": {"selector": {"istio": "bench"},
		"servers": [{"hosts": ["*"], "port": {"number": 81, "name": "http", "protocol": "HTTP"}}]}`)
}

// awaitRouteStatus returns an HTTPRoute's status, once serve has written it for the latest spec.
func (w *world) awaitRouteStatus(name string) (status map[string]any) {
	lab.Await(w.t, "the status of HTTPRoute "+name, func() error {
		route := w.get(httpRouteKind, name)
		status, _, _ = unstructured.NestedMap(route.Object, "status")
		var read struct {
			Parents []struct{ Conditions []metav1.Condition }
		}
		data, err := json.Marshal(status)
		err = errors.Join(err, json.Unmarshal(data, &read))
		if err != nil {
			return err
		}
		for _, parent := range read.Parents {
			if len(parent.Conditions) > 0 && parent.Conditions[0].ObservedGeneration == route.GetGeneration() {
				return nil
			}
		}
		return fmt.Errorf("generation %d has the status %s", route.GetGeneration(), data)
	})
	return status
}

// routedRig is serve on a routed world, with simulated proxies on the gateways that connect has named.
type routedRig struct {
	*world
	replica *lab.Replica
	// ip is where the proxies of Gateway objects listen.
	ip      string
	proxies map[string]*localFleet
}

// startRouted returns once serve is ready, and has found no fault in the world.
func (b *bench) startRouted(w *world) *routedRig {
	// A server that was killed still holds its Lease.
	err := b.cluster.Core.CoordinationV1().Leases(w.namespace).
		DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{})
	if !apierrors.IsNotFound(err) {
		check(b.t, err)
	}
	r := &routedRig{world: w, ip: lab.IP(b.t), proxies: map[string]*localFleet{}}
	r.replica = lab.Serve(b.t, lab.ServeOptions{
		Env: []string{"POD_NAMESPACE=" + w.namespace},
		Args: []string{
			"--kubeconfig", b.cluster.Kubeconfig, "--namespace", w.namespace,
			"--bind-address", r.ip, "--port-offset", fmt.Sprint(portOffset),
			"--istio-gateway", w.namespace + "/" + istioGateway + ":istio=bench",
		},
	})
	r.expectNoProblem()
	return r
}

// mixedRig has proxies on each gateway of a mixed world.
func (b *bench) mixedRig(w *world, proxies int) *routedRig {
	r := b.startRouted(w)
	for _, a := range w.apps[:len(mixed)] {
		b.connect(r, a.gateway(), proxies)
	}
	idle(r.replica.Process)
	return r
}

func (b *bench) connect(r *routedRig, gateway string, proxies int) {
	if r.proxies[gateway] == nil {
		r.proxies[gateway] = startLocalFleet(b.t, b.fleetOptions(r.replica.XDS, proxies), gateway)
	}
}

// fewProxies is how many each gateway has where their number is not what is measured.
func (b *bench) fewProxies() int { return min(b.Size.Proxies, 10) }

func (r *routedRig) stop() {
	r.replica.Kill()
	for _, f := range r.proxies {
		f.stop()
	}
}

// problemsIn returns a line of /metrics for each object and code.
func problemsIn(metrics string) (lines []string) {
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "rollout_xds_problems{") {
			lines = append(lines, line)
		}
	}
	return lines
}

// expectNoProblem makes sure that what is measured is served.
func (r *routedRig) expectNoProblem() {
	if found := problemsIn(r.replica.Get(r.t, "/metrics")); len(found) > 0 {
		r.t.Fatalf("serve finds %d Problems in %s, such as %s", len(found), r.namespace, found[0])
	}
}

// first returns the first Rollout with a routing.
func (w *world) first(r routing) *app { return w.nth(r, 0) }

func (w *world) nth(r routing, n int) *app {
	for _, a := range w.apps {
		if a.routing != r {
			continue
		}
		if n == 0 {
			return a
		}
		n--
	}
	w.t.Fatalf("%s has too few Rollouts", w.namespace)
	return nil
}
