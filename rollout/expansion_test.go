package rollout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func paths(n int, to string) string {
	return list(n, "{match: [{uri: {prefix: /p#}}], route: [{destination: {host: "+to+"}}]}")
}

func pairs(n int, to string) string {
	return list(n, "{match: [{uri: {prefix: /p#}}], "+toBoth(to, 0)[1:])
}

// shape counts a gateway's tables, scopes and routes.
func (c *crowd) shape(gateway string) string {
	plan, routes := c.Plan(gateway), 0
	for _, table := range plan.Tables {
		for _, host := range table.Hosts {
			routes += len(host.Routes)
		}
	}
	return fmt.Sprintf("%d tables, %d scopes, %d routes", len(plan.Tables), len(plan.Scopes), routes)
}

func (c *crowd) expect(what, gateway, shape string, problems ...string) {
	c.tb.Helper()
	if got := c.shape(gateway); got != shape {
		c.tb.Errorf("%s: %s, want %s", what, got, shape)
	}
	says := func(p input.Problem, text string) bool { return strings.Contains(p.String(), text) }
	if got := c.Problems(); !slices.EqualFunc(got, problems, says) {
		c.tb.Errorf("%s: the Problems are %.2000s, want %q", what, fmt.Sprint(got), problems)
	}
}

func regexStep(n int) string {
	return "{setHeaderRoute: {name: h, match: [" + list(n, "{headerName: x-#, headerValue: {regex: a+#}}") + "]}}"
}

// Each gateway also has its wildcard table, and one table with one route for the crowd's own Rollout.
func TestHostsWithTheSameRulesShareATable(t *testing.T) {
	c := newCrowd(t, 1)
	config := func(hosts string) string { return "plugins: {rollout-xds/envoy: {hosts: [" + hosts + "]}}" }
	c.write(app("big", config(list(4, "h#.test")), "")...)
	c.expect("four hosts", "default", "6 tables, 6 scopes, 5 routes")
	c.write(app("big", config(list(256, "h#.test")), regexStep(64))...)
	c.expect("a Rollout at its limits", "default", "3 tables, 258 scopes, 66 routes")
	c.write(app("big", config(list(256, "'*.h#.test'")), regexStep(64))...)
	c.expect("the same with wildcards", "default", "2 tables, 2 scopes, 66 routes")

	c.write(virtualService("big", list(2, "h#.test"), paths(300, "own0-stable")))
	c.expect("two hosts with many rules", istioGateway, "3 tables, 4 scopes, 301 routes")
	c.write(virtualService("big", list(300, "h#.test"), paths(300, "own0-stable")))
	c.expect("300 of each", istioGateway, "3 tables, 302 scopes, 301 routes")
	update := c.write(virtualService("big", list(301, "h#.test"), paths(301, "own0-stable")))
	if put := update.Changes[0].Put; len(put.Scopes) != 1 || len(put.Tables) != 1 {
		t.Errorf("an edit puts %d scopes and %d tables: the table should keep its name", len(put.Scopes), len(put.Tables))
	}
	c.write(virtualService("extra", "h7.test", paths(1, "own0-stable")))
	c.expect("one host with a rule more", istioGateway, "4 tables, 303 scopes, 604 routes")
}

func TestAnObjectPastALimitLosesOnlyItsOwnRules(t *testing.T) {
	const untouched = "2 tables, 2 scopes, 1 routes"
	vs := func(hosts, rules string) string { return virtualService("big", "istio0.test, "+hosts, rules) }
	for text, problem := range map[string]string{
		vs(list(1024, "h#.test"), paths(1, "own0-stable")):                                                                                          "spec.hosts: it has 1025 hosts, over the limit of 1024",
		vs("", "{match: ["+list(10_001, "{port: #}")+"], route: []}"):                                                                               "routes, where each KiB of a rule counts its matches once more, over the limit of 10000",
		vs("", "{route: ["+list(101, "{destination: {host: a#}}")+"]}"):                                                                             "101 destinations in spec.http[0], over the limit of 100",
		strings.Replace(vs("", paths(1, "a")), "ns/edge", "ns/edge, "+list(128, "g#"), 1):                                                           "129 gateways, over the limit of 128",
		vs("", "{name: "+strings.Repeat("n", 50_000)+", match: ["+list(2000, "{port: #}")+"], route: []}"):                                          "it has 98",
		vs("", "{headers: {request: {set: {"+list(1000, "x-#: a")+"}}}, match: ["+list(3000, "{port: #}")+"]}"):                                     "over the limit of 10000",
		vs("", "{match: ["+list(2, "{uri: {regex: '#"+strings.Repeat("[a-z]{0,1000}", 16)+"'}}")+"], route: [{destination: {host: own0-stable}}]}"): "routes on all ports, over the limit of 10000",
	} {
		c := newCrowd(t, 1)
		c.write(text)
		problems := slices.DeleteFunc(c.Problems(), func(p input.Problem) bool { return p.Severity == input.Warning })
		if len(problems) != 1 || !strings.Contains(problems[0].String(), problem) || problems[0].Object.Name != "big" ||
			c.shape(istioGateway) != untouched {
			t.Errorf("want %q, but got %s, and %.1000s", problem, c.shape(istioGateway), fmt.Sprint(problems))
		}
		c.write(virtualService("big", "big.test", paths(1, "own0-stable")))
		c.expect("once it is mended", istioGateway, "3 tables, 3 scopes, 2 routes")
	}
}

func TestHostsThatCannotShareCountAgainstTheLimit(t *testing.T) {
	c := newCrowd(t, 1)
	texts := []string{virtualService("big", list(60, "h#.test"), pairs(200, "own0"))}
	for i := range 60 {
		texts = append(texts, virtualService(fmt.Sprint("small", i), fmt.Sprintf("h%d.test", i), paths(1, "istio0-stable")))
	}
	c.write(texts...)
	c.expect("within it", istioGateway, "62 tables, 62 scopes, 12061 routes")
	c.write(virtualService("big", list(60, "h#.test"), pairs(900, "own0")))
	c.expect(
		"past it",
		istioGateway,
		"62 tables, 62 scopes, 61 routes",
		"error TooManyRoutes: VirtualService ns/big: spec: its rules come to 54000 routes in 60 tables",
	)
	if got := c.State(input.ID{Namespace: "ns", Name: "own0"}).Problems; len(got) != 1 {
		t.Errorf("the Rollout behind it has the Problems %v", got)
	}
	if got := c.State(input.ID{Namespace: "ns", Name: "istio0"}).Problems; len(got) != 0 {
		t.Errorf("the Rollout beside it has the Problems %v", got)
	}
}

func TestOtherRoutesHostsCannotCostAWildcardItsOwnRules(t *testing.T) {
	c := newCrowd(t, 1)
	wide := strings.NewReplacer(
		"hostnames: [wide.test], ",
		"",
		"{path: {value: /w}}",
		list(128, "{path: {value: /w#}}"),
		"backendRefs",
		"filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: a, value: "+strings.Repeat(
			"v",
			4000,
		)+"}]}}], backendRefs",
	)
	c.write(wide.Replace(httpRoute("wide", "own0", "/w", 0)), httpRoute("few", "istio0", "/api", 0))
	c.expect("one host inherits it", "ns/public", "3 tables, 3 scopes, 258 routes")
	var texts []string
	for i := range 90 {
		texts = append(texts, httpRoute(fmt.Sprint("more", i), "istio0", "/api", 0))
	}
	c.write(texts...)
	c.expect("too many would", "ns/public", "93 tables, 93 scopes, 220 routes", "warning TooManyRoutes: HTTPRoute ns/wide")
}

func TestARolloutIsHeldByTheLeftOutVirtualServiceThatItLists(t *testing.T) {
	c := newCrowd(t, 1)
	c.write(virtualService("istio0", list(1025, "h#.test"), toBoth("istio0", 0)))
	c.expect("hosts", istioGateway, "1 tables, 1 scopes, 0 routes", "Rollout ns/istio0", "VirtualService ns/istio0")
	c.write(
		ninePorts,
		strings.Replace(virtualService("istio0", list(1000, "h#.test"), toBoth("istio0", 0)), "ns/edge", "big", 1),
	)
	c.expect(
		"hosts times ports",
		istioGateway,
		"10 tables, 10 scopes, 0 routes",
		"Rollout ns/istio0",
		"VirtualService ns/istio0",
	)
}

var ninePorts = document(
	"networking.istio.io/v1",
	"Gateway",
	"big",
	"spec: {selector: {istio: ingressgateway}, servers: ["+list(
		9,
		"{port: {number: 10#, protocol: HTTP}, hosts: ['*']}",
	)+"]}",
)

func TestAGatewayPastTheLimitLosesOnlyItsOwnServers(t *testing.T) {
	c := newCrowd(t, 1)
	c.write(document(
		"networking.istio.io/v1",
		"Gateway",
		"big",
		"spec: {selector: {istio: ingressgateway}, servers: [{port: {number: 81, protocol: HTTP}, hosts: ["+list(
			1025,
			"h#.test",
		)+"]}]}",
	))
	c.expect(
		"a Gateway",
		istioGateway,
		"2 tables, 2 scopes, 1 routes",
		"IstioGateway ns/big: spec.servers: it has 1025 hosts",
	)

	c.write(
		ninePorts,
		strings.Replace(virtualService("big", list(1000, "h#.test"), paths(1, "own0-stable")), "ns/edge", "big", 1),
	)
	c.expect(
		"hosts times ports",
		istioGateway,
		"11 tables, 11 scopes, 1 routes",
		"for each port and server, are over the limit of 8192",
	)
}

func TestTooManyManagedRoutesLeaveTheBaseRoutes(t *testing.T) {
	c := newCrowd(t, 1)
	id := input.ID{Namespace: "ns", Name: "big"}
	c.write(
		append(
			app("big", "plugins: {rollout-xds/envoy: {}}", regexStep(64)),
			virtualService("big", "big.test", pairs(70, "big")),
		)...)
	c.expect("within the limit", istioGateway, "3 tables, 3 scopes, 4551 routes")

	neighbour := strings.ReplaceAll(
		virtualService("nosy", "nosy.test", pairs(70, "big")),
		"namespace: ns,",
		"namespace: other,",
	)
	c.write(
		strings.NewReplacer("-stable", "-stable.ns.svc.cluster.local", "-canary", "-canary.ns.svc.cluster.local").
			Replace(neighbour),
	)
	c.expect("a neighbour's rules", istioGateway, "4 tables, 4 scopes, 4621 routes")
	if notes := fmt.Sprint(c.State(id).Notes); !strings.Contains(notes, "other namespaces get no header or mirror route") {
		t.Errorf("the notes are %s", notes)
	}

	c.write(virtualService("big", "big.test", pairs(80, "big")))
	c.expect(
		"past the limit",
		istioGateway,
		"4 tables, 4 scopes, 151 routes",
		"error TooManyRoutes: Rollout ns/big: spec.strategy.canary.steps[0].setHeaderRoute.match: the managed routes would come to 5120",
	)
	c.write(app("big", "plugins: {rollout-xds/envoy: {}}", "{pause: {}}, "+regexStep(64))...)
	c.expect("before that step", istioGateway, "4 tables, 4 scopes, 151 routes", "steps[1].setHeaderRoute.match")
}
