package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// unused makes objects that no route uses.
func unused(pair string) []change {
	return []change{{
		name:  "a new Service",
		write: func(a *app, _ int, name string) { a.createService(name, name) },
	}, {
		name:  "a new TLS Secret",
		write: func(a *app, _ int, name string) { a.create(secretKind, name, pair) },
	}, {
		name: "a new Namespace",
		write: func(a *app, _ int, name string) {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
			_, err := a.cluster.Core.CoreV1().Namespaces().Create(context.Background(), namespace, metav1.CreateOptions{})
			check(a.t, err)
		},
	}}
}

// othersWrites are those of other controllers to route objects that are served.
var othersWrites = []change{{
	name: "another's status on an HTTPRoute", of: httpRoute,
	write: func(a *app, n int, _ string) { a.writeForeignStatus(n) },
}, {
	name: "another's status on a VirtualService", of: virtualService,
	write: func(a *app, n int, _ string) {
		const status = `"status": {"conditions": [{"type": "Reconciled", "status": "True", "message": "%d proxies"}]}`
		a.patch(virtualServiceKind, a.name, fmt.Sprintf(status, n), "status")
	},
}, {
	name: "Argo's weights in a VirtualService", of: virtualService,
	write: func(a *app, n int, _ string) {
		a.patch(virtualServiceKind, a.name, a.virtualServiceSpec(a.name, rule{usualRule.timeoutSeconds, n}))
	},
}, {
	name: "Argo's hash in a DestinationRule", of: virtualService,
	write: func(a *app, n int, _ string) {
		a.patch(destinationRuleKind, a.name, a.destinationRuleSpec(fmt.Sprintf("6c9b4%05d", n)))
	},
}, {
	name: "Argo's weights in an HTTPRoute", of: argoHTTPRoute, route: ownRoute,
	write: func(a *app, n int, _ string) {
		a.patch(httpRouteKind, a.name, a.httpRouteSpec(a.name, rule{usualRule.timeoutSeconds, n}))
	},
}}

// writeForeignStatus keeps serve's entry, as each controller must.
func (a *app) writeForeignStatus(n int) {
	const controller = "example.com/other"
	route := a.get(httpRouteKind, a.name)
	parents, _, _ := unstructured.NestedSlice(route.Object, "status", "parents")
	parents = slices.DeleteFunc(parents, func(parent any) bool {
		fields, _ := parent.(map[string]any)
		return fields["controllerName"] == controller
	})
	parents = append(parents, map[string]any{
		"controllerName": controller, "parentRef": map[string]any{"name": "other"},
		"conditions": []any{map[string]any{
			"type":               "Accepted",
			"status":             "True",
			"reason":             "Accepted",
			"message":            fmt.Sprint("pass ", n),
			"lastTransitionTime": "2026-01-01T00:00:00Z",
		}},
	})
	check(a.t, unstructured.SetNestedSlice(route.Object, parents, "status", "parents"))
	_, err := a.objects(httpRouteKind).UpdateStatus(context.Background(), route, metav1.UpdateOptions{})
	check(a.t, err)
}

// keyPair is the fields of a TLS Secret for the host of a name.
func keyPair(t lab.T, ca certs.Pair, name string) string {
	pair, err := certs.IssueServer(ca, []string{hostOf(name)}, time.Now().Add(24*time.Hour))
	check(t, err)
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf(`"type": "kubernetes.io/tls", "data": {"tls.crt": %q, "tls.key": %q}`,
		encode(pair.Cert), encode(pair.Key))
}

// createCertificates gives each a listener, on as many Gateways as that takes. It returns their names.
func (w *world) createCertificates(ca certs.Pair, n int) (gateways []string) {
	const listenersEach = 50
	name := func(i int) string { return fmt.Sprint("tls-", i) }
	inParallel(n, func(i int) { w.create(secretKind, name(i), keyPair(w.t, ca, name(i))) })
	for from := 0; from < n; from += listenersEach {
		listeners := list(min(listenersEach, n-from), func(i int) string {
			return fmt.Sprintf(`{"name": %[1]q, "port": 443, "protocol": "HTTPS", "hostname": %[2]q, `+
				`"tls": {"certificateRefs": [{"name": %[1]q}]}}`,
				name(from+i), hostOf(name(from+i)))
		})
		w.create(gatewayKind, name(from),
			fmt.Sprintf(`"spec": {"gatewayClassName": %q, "listeners": %s}`, gatewayClass, listeners))
		gateways = append(gateways, name(from))
	}
	return gateways
}

// noiseCase makes writes that change no route. A rebind shows as CPU far above that of a step.
func (b *bench) noiseCase() {
	w := b.mixedWorld(b.Routed[1])
	ca, err := certs.NewAuthority()
	check(b.t, err)
	pair := keyPair(b.t, ca, "unused")
	// Argo changes nothing but the weights, so the rule must start as Argo will write it.
	a := w.first(virtualService)
	a.patch(virtualServiceKind, a.name, a.virtualServiceSpec(a.name, usualRule))

	b.progress("noise: %d Rollouts", len(w.apps))
	b.measureNoise(w, "", slices.Concat(unused(pair), othersWrites))

	certificates := len(w.apps) / 10
	b.progress("noise: with %d certificates", certificates)
	gateways := w.createCertificates(ca, certificates)
	b.measureNoise(w, fmt.Sprintf(", with %d certificates", certificates), unused(pair))
	for _, name := range gateways {
		w.delete(gatewayKind, name)
	}
}

func (b *bench) measureNoise(w *world, suffix string, changes []change) {
	r := b.mixedRig(w, b.fewProxies())
	defer r.stop()
	costs := costsOn(r, append([]change{stepChange}, changes...)...)
	for i, c := range costs {
		c.name += suffix
		c.silent = i > 0
	}
	b.measure("noise", costs)
	var sent int64
	for _, c := range costs[1:] {
		sent += c.sent
		limit := 1.0
		if c.route != nil {
			// A new generation needs a new status, as an edit does.
			limit = 3
		}
		b.atMost("CPU of "+c.name+" against a step", c.cpu.over(costs[0].cpu), limit, "x")
	}
	b.atMost("sent to proxies for writes that change no route"+suffix, float64(sent), 0, "B")
}
