package gatewayapi

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func withAuth(fields string) string {
	return "rules: [{filters: [{type: ExternalAuth, externalAuth: {" + fields + "}}], " + toWeb + "}]"
}

func TestExternalAuthIsRead(t *testing.T) {
	for fields, want := range map[string]traffic.ExternalAuth{
		"protocol: HTTP":                       {},
		"protocol: HTTP, http: {path: /}":      {},
		"protocol: HTTP, http: {path: check/}": {PathPrefix: "/check"},
		"protocol: GRPC, forwardBody: {}":      {GRPC: true},
		"protocol: GRPC, grpc: {allowedHeaders: [a]}, forwardBody: {maxSize: 9}": {GRPC: true, RequestHeaders: []string{"a"}, MaxBody: 9},
	} {
		route := read(t, httpRoute("r", withAuth("backendRef: {name: web, port: 80}, "+fields))).Routes[0]
		same(t, fields, route.Policy.Auth, &want)
		same(t, fields, route.AuthServer.HTTP2, want.GRPC)
	}
}

func TestARuleWithNoUsableAuthServerAnswers500(t *testing.T) {
	const field = " spec.rules[0].filters[0].externalAuth"
	for fields, want := range map[string]string{
		"protocol: HTTP": "BackendRefInvalid" + field + ".backendRef",
		"protocol: HTTP, backendRef: {name: web, port: 99}":                                  "BackendRefInvalid" + field + ".backendRef",
		"protocol: HTTP, backendRef: {namespace: other, name: web, port: 80}":                "RefNotPermitted" + field + ".backendRef",
		"protocol: HTTP, grpc: {}, backendRef: {name: web, port: 80}":                        "RouteRuleRefused" + field,
		"protocol: HTTP, htp: {}, backendRef: {name: web, port: 80}":                         "RouteRuleRefused" + field + ".htp",
		`protocol: HTTP, http: {path: "/a?b"}, backendRef: {name: web, port: 80}`:            "RouteRuleRefused spec.rules[0]",
		`protocol: HTTP, http: {allowedHeaders: ["a b"]}, backendRef: {name: web, port: 80}`: "RouteRuleRefused spec.rules[0]",
	} {
		r := read(t, httpRoute("r", withAuth(fields)))
		same(t, fields, hosts(r)["80/*"], "r[0]=500")
		same(t, fields, problems(r), []string{want})
	}
}

func TestAnUnknownPolicyIsInTheRoutesStatus(t *testing.T) {
	const rules = "rules: [{filters: [{type: ExtensionRef, extensionRef: {group: rollout-xds.io, kind: Policy, name: p}}], " + toWeb + "}]"
	for _, route := range []string{httpRoute("r", rules), grpcRoute("r", rules)} {
		r := read(t, route)
		same(t, "policies", r.Routes[0].Policy.Named, []string{"p"})
		same(t, "conditions", conditions(t, r)["r"], "Accepted !ResolvedRefs:BackendNotFound")
	}
}
