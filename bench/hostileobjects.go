package main

import (
	"fmt"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// hostileObject is input that the API server accepts, and that is far more work than its size suggests.
// A tenant writes it over the objects of a Rollout of its own.
type hostileObject struct {
	// of is the routing of that Rollout.
	of routing
	// sizes are tried, and then ten times the last, or as much of that as the API server takes.
	sizes    []int
	describe func(n int) string
	// write returns the version of the last object that it wrote. The field last is that object's kind.
	write func(a *app, n int) ([]byte, error)
	last  kind
	// undo may be called whether or not there was a write.
	undo         func(a *app)
	burdensEnvoy bool
}

func (h hostileObject) deliver(a *app, n int) {
	a.deliver(h.last, a.name, func() ([]byte, error) { return h.write(a, n) })
}

var hostileObjects = []hostileObject{{
	of: ownHost, sizes: []int{123},
	describe: func(n int) string { return fmt.Sprintf("%d KiB of YAML aliases", n) },
	write:    writeAliases,
	last:     rolloutKind,
	undo:     func(a *app) { a.patch(rolloutKind, a.name, configAnnotation("null")) },
}, {
	of: virtualService, sizes: []int{300, 1000},
	describe: func(n int) string { return fmt.Sprintf("a VirtualService of %d hosts and %[1]d rules", n) },
	write:    writeWideVirtualService,
	last:     virtualServiceKind,
	undo:     restoreVirtualService,
}, {
	of: ownHost, sizes: []int{256}, burdensEnvoy: true,
	describe: func(n int) string { return fmt.Sprintf("a Rollout of %d hosts and %d regexes", n, regexesFor(n)) },
	write:    writeWideRollout,
	last:     rolloutKind,
	undo: func(a *app) {
		a.patch(rolloutKind, a.name, canaryStrategy(usualSteps, "null", fmt.Sprintf("[%q]", hostOf(a.name))))
	},
}, {
	of: virtualService, sizes: []int{100},
	describe: func(n int) string { return fmt.Sprintf("%d long misspelt route names", n) },
	write:    writeMisspeltRoutes,
	last:     rolloutKind,
	undo: func(a *app) {
		a.patch(rolloutKind, a.name, trafficRouting(`"plugins": null`))
		restoreVirtualService(a)
	},
}}

func configAnnotation(value string) string {
	return fmt.Sprintf(`"metadata": {"annotations": {%q: %s}}`, input.ConfigAnnotation, value)
}

// writeAliases spends half of the annotation on one string, and half on aliases of it.
func writeAliases(a *app, kiB int) ([]byte, error) {
	half := kiB << 9
	config := "hosts: [&a " + strings.Repeat("x", half) + strings.Repeat(",*a", half/3) + "]"
	return a.tryPatch(rolloutKind, a.name, configAnnotation(fmt.Sprintf("%q", config)))
}

func (a *app) manyHosts(n int) string {
	return list(n, func(i int) string { return fmt.Sprintf("%q", hostOf(fmt.Sprint(i, ".", a.name))) })
}

func writeWideVirtualService(a *app, n int) ([]byte, error) {
	rules := list(n, func(i int) string {
		return fmt.Sprintf(`{"match": [{"uri": {"prefix": "/%d/"}}], "route": %s}`, i, a.destinations(0))
	})
	return a.tryPatch(virtualServiceKind, a.name, fmt.Sprintf(`"spec": {"hosts": %s, "http": %s}`, a.manyHosts(n), rules))
}

func restoreVirtualService(a *app) {
	a.patch(virtualServiceKind, a.name, a.virtualServiceSpec(a.name, usualRule))
}

// regexesFor keeps the proportion of the documented limits.
func regexesFor(hosts int) int { return max(hosts/4, 1) }

func canaryStrategy(steps, managedRoutes, hosts string) string {
	return fmt.Sprintf(`"spec": {"strategy": {"canary": {"steps": %s, "trafficRouting": {"managedRoutes": %s, %s}}}}`,
		steps, managedRoutes, pluginConfig(`"hosts": `+hosts))
}

// writeWideRollout puts the header step first, as a Rollout in mid-update is at its second.
func writeWideRollout(a *app, hosts int) ([]byte, error) {
	matches := list(regexesFor(hosts), func(i int) string {
		return fmt.Sprintf(`{"headerName": "x-tester-%d", `+
			`"headerValue": {"regex": "(qa|beta)-%[1]d-[a-z0-9]{1,64}(\\.[a-z]{2,32})*"}}`, i)
	})
	steps := fmt.Sprintf(`[{"setHeaderRoute": {"name": "testers", "match": %s}}, {"pause": {}}]`, matches)
	return a.tryPatch(rolloutKind, a.name, canaryStrategy(steps, `[{"name": "testers"}]`, a.manyHosts(hosts)))
}

// writeMisspeltRoutes names n rules, and has the Rollout ask for each with one letter wrong.
func writeMisspeltRoutes(a *app, n int) ([]byte, error) {
	name := func(i int, letter string) string {
		return fmt.Sprintf(`"%s-%s-%05d"`, letter, strings.Repeat("checkout", 30), i)
	}
	rules := list(n, func(i int) string {
		return fmt.Sprintf(`{"name": %s, "match": [{"uri": {"prefix": "/%d/"}}], "route": %s}`,
			name(i, "a"), i, a.destinations(0))
	})
	if _, err := a.tryPatch(virtualServiceKind, a.name, `"spec": {"http": `+rules+`}`); err != nil {
		return nil, err
	}
	routes := list(n, func(i int) string { return name(i, "b") })
	return a.tryPatch(rolloutKind, a.name, trafficRouting(pluginConfig(`"routes": `+routes)))
}
