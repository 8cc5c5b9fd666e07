package istio

import (
	"testing"
)

const (
	toAPI      = `route: [{destination: {host: api, port: {number: 80}}}]`
	webServes  = "80 shop.test -> shop/web:8080*1"
	apiServes  = "80 shop.test -> shop/api:80*1"
	neverFirst = "warning UnreachableIstioRule VirtualService spec.http[0].match[0]"
)

// apiIf sends what a match takes to api, and the rest to web.
func apiIf(match string) lines {
	return lines{public, shop(`{match: [{` + match + `}], ` + toAPI + `}, {` + toWeb + `}`)}
}

func TestTheSourceOfARequestIsTheGateway(t *testing.T) {
	run(t, []readCase{
		{"its labels", apiIf(`sourceLabels: {istio: ingressgateway}`), lines{apiServes}, nil},
		{"its namespace", apiIf(`sourceNamespace: istio-system`), lines{apiServes}, nil},
		{"another value", apiIf(`sourceLabels: {istio: egressgateway, zone: a}`), lines{webServes}, nil},
		{"another app", apiIf(`sourceLabels: {app: batch}`), lines{webServes}, nil},
		{"another namespace", apiIf(`sourceLabels: {zone: a}, sourceNamespace: shop`), lines{webServes}, nil},
		{
			"a label that the pods may have",
			apiIf(`sourceLabels: {zone: a}`),
			lines{webServes},
			lines{neverFirst + ".sourceLabels"},
		},
		{
			"the app that Istio's chart gives",
			apiIf(`sourceLabels: {app: istio-ingressgateway}`),
			lines{webServes},
			lines{neverFirst + ".sourceLabels"},
		},
		{
			"gateways replace both",
			apiIf(`gateways: [public], sourceLabels: {app: batch}, sourceNamespace: shop`),
			lines{apiServes},
			nil,
		},
	})
}

func TestTheSourceIsUnknownOnTheMeshGateway(t *testing.T) {
	both := func(match string) lines {
		return lines{
			public,
			object(
				"VirtualService",
				"shop/web",
				`hosts: [shop.test], gateways: [mesh, public], http: [{match: [{`+match+`}], `+toAPI+`}]`,
			),
		}
	}
	const refused = "error UnsupportedIstioField VirtualService spec.http[0].match[0]"
	run(t, []readCase{
		{
			"labels",
			both(`sourceLabels: {istio: ingressgateway}`),
			lines{"15000 shop.test -> 500", apiServes},
			lines{refused + ".sourceLabels"},
		},
		{
			"a namespace",
			both(`uri: {prefix: /a}, sourceNamespace: shop`),
			lines{"15000 shop.test /a -> 500"},
			lines{refused + ".sourceNamespace"},
		},
		{
			"gateways replace both",
			both(`gateways: [mesh], sourceLabels: {app: batch}`),
			lines{"15000 shop.test -> shop/api:80*1"},
			nil,
		},
	})
}

func TestAMatchThatNoRequestFitsIsLeftOut(t *testing.T) {
	var cases []readCase
	for _, uri := range []string{`prefix: api`, `prefix: "*"`, `exact: ""`, `exact: "/a?b=1"`, `prefix: "/a b"`, `prefix: "/a#b"`} {
		cases = append(cases, readCase{uri, apiIf(`uri: {` + uri + `}`), lines{webServes}, lines{neverFirst + ".uri"}})
	}
	run(
		t,
		append(
			cases,
			readCase{
				"without any value",
				apiIf(`withoutHeaders: {x-a: {regex: ".*"}}`),
				lines{webServes},
				lines{neverFirst + ".withoutHeaders.x-a"},
			},
		),
	)
}

func TestAFaultInWhatIsServedNowhereIsNoError(t *testing.T) {
	const next = `, {` + toWeb + `}`
	run(t, []readCase{
		{
			"a rule for the mesh",
			lines{public, shop(`{match: [{gateways: [mesh]}], delegate: {name: x}}` + next)},
			lines{webServes},
			nil,
		},
		{
			"a rule for other callers",
			lines{
				public,
				shop(`{match: [{sourceLabels: {app: batch}}], timout: 1s, route: [{destination: {host: gone}}]}` + next),
			},
			lines{webServes},
			lines{"warning UnknownIstioField VirtualService spec.http[0].timout"},
		},
		{
			"one match of two",
			lines{public, shop(`{match: [{port: 81, metod: {}}, {uri: {prefix: /a}}], ` + toWeb + `}`)},
			lines{
				"80 shop.test /a -> shop/web:8080*1",
			},
			lines{"warning UnknownIstioField VirtualService spec.http[0].match[0].metod"},
		},
		{
			"a rule behind a catch-all",
			lines{public, shop(`{match: [{port: 80}], ` + toWeb + `}, {delegate: {name: x}}`)},
			lines{webServes},
			nil,
		},
		{
			"gateways that cannot be read may mean us",
			apiIf(`gateways: public, sourceNamespace: shop`),
			lines{
				"80 shop.test -> 500",
				webServes,
			},
			lines{"error InvalidIstioField VirtualService spec.http[0].match[0].gateways"},
		},
	})
}

func TestARuleForOtherCallersHoldsNoRollout(t *testing.T) {
	const pair = `route: [{destination: {host: web, subset: stable}, weight: 100}, {destination: {host: web, subset: canary}}]`
	planner := plan(
		t,
		only(options(t)),
		public,
		web,
		shop(
			`{name: batch, match: [{sourceLabels: {app: batch}}], fault: {delay: {exponentialDelay: 1s}}, `+pair+`}, {name: primary, `+pair+`}`,
		),
		object("DestinationRule", "shop/web", `host: web, subsets: [{name: stable}, {name: canary}]`),
		object(
			"Rollout",
			"shop/web",
			`template: {metadata: {labels: {app: web}}}, strategy: {canary: {trafficRouting: {istio: {
  virtualService: {name: web, routes: [batch, primary]}, destinationRule: {name: web, stableSubsetName: stable, canarySubsetName: canary}}}}}`,
		),
	)
	if problems := planner.Problems(); len(problems) > 0 {
		t.Errorf("got %v", problems)
	}
}
