package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// routeThroughIstio puts the namespace's Rollout on a second gateway, NAME/public.
func routeThroughIstio(ns *lab.Namespace, name string, port int) {
	ns.Apply(
		fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name),
		lab.Service("app", "app"),
		fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: public},
  spec: {selector: {istio: %s}, servers: [{port: {name: http, number: %d, protocol: HTTP}, hosts: ["*"]}]}}`, name, port),
		`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: app},
  spec: {gateways: [public], hosts: [app.$NAMESPACE.test], http: [{route: [
    {destination: {host: app, subset: stable}, weight: 100}, {destination: {host: app, subset: canary}, weight: 0}]}]}}`)
}

// awaitEndpoints waits until each Envoy's cluster of a revision has these pods and no other.
func awaitEndpoints(t *testing.T, hash string, pods []*lab.Pod, envoys ...*lab.Envoy) {
	t.Helper()
	var want []string
	for _, pod := range pods {
		want = append(want, pod.IP)
	}
	slices.Sort(want)
	for _, e := range envoys {
		lab.Await(t, e.ID+" to have the endpoints of revision "+hash, func() error {
			var got []string
			for line := range strings.Lines(e.Get(t, "/clusters")) {
				fields := strings.Split(line, "::")
				if len(fields) == 4 && fields[2] == "health_flags" && strings.Contains(fields[0], "/"+hash+"/") {
					ip, _, _ := strings.Cut(fields[1], ":")
					got = append(got, ip)
				}
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				return fmt.Errorf("got %v, want %v", got, want)
			}
			return nil
		})
	}
}

func withheldGateway(t *testing.T, l *lab.Lab, ip string) {
	ns := l.Isolated(t)
	open := ns.Envoys
	routeThroughIstio(ns, "guarded", 80)
	guarded := l.StartEnvoys(t, "guarded/public")
	for _, e := range guarded {
		e.Addr = ip + ":21080"
	}
	ns.Envoys = slices.Concat(open, guarded)
	app := underLoad(ns, lab.Rollout{Steps: twoWeights})
	s := app.SetImage("v2")
	hash := s.CurrentPodHash
	app.AwaitPause(1)
	expectPercent(t, app, hash, 20, ns.Envoys...)

	ns.Apply(
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: office-only, namespace: guarded}, spec: {}}`,
	)
	for _, r := range l.Replicas {
		r.AwaitStatus(t, "", "IstioPolicyNotEnforced")
	}
	app.Promote()
	awaitPercent(t, app, hash, 50, open...)
	awaitReason(t, app, stepOf(2, 4, hash), "Problem", "guarded/public", "no time limit")
	expectStep(t, app, 2)
	if result := awaitStatusOf(t, app, "GatewayWithheld"); result.Status != 1 {
		t.Errorf("the status of a Rollout on a withheld gateway: %+v", result)
	}

	// The table stays, so the abort comes by way of the canary's cluster.
	app.Abort()
	awaitEndpoints(t, hash, ns.Pods("v1"), guarded...)
	app.Via(guarded[0]).Expect(lab.All("v1"))
	ns.AwaitPods("v2", 0)
	ns.Reap()

	// That cluster follows stable's pods once the canary has none, and on a new stream too.
	for i, old := range ns.Pods("v1") {
		if i > 0 {
			for _, e := range guarded {
				e.Relay.Cut()
			}
		}
		ns.DeletePods(old)
		lab.Until(t, "the pod to be replaced", func() bool {
			pods := ns.Pods("v1")
			return len(pods) == 2 && !slices.Contains(pods, old)
		})
		awaitEndpoints(t, hash, ns.Pods("v1"), guarded...)
		awaitEndpoints(t, s.StableRS, ns.Pods("v1"), guarded...)
		ns.Reap()
		app.Via(guarded[0]).Expect(lab.All("v1"))
	}
	expectPercent(t, app, hash, 20, guarded...)

	ns.Cluster.Kubectl(t, "delete", "authorizationpolicy", "office-only", "--namespace", "guarded")
	awaitPercent(t, app, hash, 0, guarded...)
	app.Retry()
	nudgeToPause(t, app, 1)
	app.Via(guarded[0]).Expect(lab.Split{"v1": 80, "v2": 20})
}

func gatewayWithoutProxy(t *testing.T, l *lab.Lab, ip string) {
	const vacant = "vacant/public"
	ns := l.Isolated(t)
	routeThroughIstio(ns, "vacant", 81)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	result := awaitStatusOf(t, app, "GatewayWithoutProxy", vacant)
	if result.Status != 0 || strings.Contains(result.Stdout, "all up to date") {
		t.Errorf("want a warning, and no word that all is well: %+v", result)
	}
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)
	expectPercent(t, app, hash, 20, ns.Envoys...)
	app.AwaitEvent("Warning GatewayWithoutProxy", vacant)

	// The other gateway's two proxies do not make up for it.
	app.Patch(
		fmt.Sprintf(
			"spec: {strategy: {canary: {trafficRouting: {plugins: {%s: {minProxies: {%s: 1, %s: 1}}}}}}}",
			lab.PluginName,
			ns.Gateway,
			vacant,
		),
	)
	app.Promote()
	awaitReason(t, app, stepOf(2, 4, hash), "TooFewProxies", "minProxies", vacant)
	expectStep(t, app, 2)

	late := l.Replicas[0].StartEnvoy(t, lab.EnvoyOptions{Gateway: vacant})
	nudgeToPause(t, app, 3)
	expectPercent(t, app, hash, 50, late)
	lab.NewClient(t, hostOf(app), ip+":21081").AwaitStatus(http.StatusOK)
	awaitStatusOf(t, app, "Proxies: 3, all up to date")
}
