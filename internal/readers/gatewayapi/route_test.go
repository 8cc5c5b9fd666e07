package gatewayapi

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var web = traffic.Backend{Service: input.ID{Namespace: "default", Name: "web"}, Port: 80, Weight: 1}

func exact(value string) traffic.Text   { return traffic.Text{Op: traffic.Exact, Value: value} }
func regex(value string) traffic.Text   { return traffic.Text{Op: traffic.Regex, Value: value} }
func segment(value string) traffic.Text { return traffic.Text{Op: traffic.Segment, Value: value} }

func TestMatches(t *testing.T) {
	for spec, want := range map[string]traffic.Match{
		"path: {value: /a/}":              {Path: segment("/a")},
		"path: {type: Exact, value: /a/}": {Path: exact("/a/")},
		"method: PUT, headers: [{name: X-A, value: first}, {name: x-a, value: second}, {name: Host, type: RegularExpression, value: a.*}]": {
			Path:    everyPath,
			Headers: []traffic.Condition{{Name: "x-a", Text: exact("first")}, {Name: ":authority", Text: regex("a.*")}, {Name: ":method", Text: exact("PUT")}},
		},
		"queryParams: [{name: q, value: a}, {name: Q, value: b}, {name: q, value: c}]": {
			Path: everyPath, Query: []traffic.Condition{{Name: "q", Text: exact("a")}, {Name: "Q", Text: exact("b")}},
		},
		"method: {service: a.B, method: C}":                              {Path: exact("/a.B/C")},
		"method: {service: a.B}":                                         {Path: segment("/a.B")},
		"method: {method: C}":                                            {Path: regex("/[^/]+/C")},
		`method: {type: RegularExpression, method: "Get|List"}`:          {Path: regex("/[^/]+/(?:Get|List)")},
		`method: {type: RegularExpression, service: "^a.*$", method: C}`: {Path: regex("/(?:a.*)/(?:C)")},
	} {
		route := httpRoute
		if strings.HasPrefix(spec, "method: {") {
			route = grpcRoute
		}
		r := read(t, route("r", rules(spec)))
		same(t, spec, r.Routes[0].Match, want)
		same(t, spec, problems(r), nil)
	}
}

func TestARuleWithEverything(t *testing.T) {
	r := read(t, httpRoute("shop", `rules: [{name: main, matches: [{path: {value: /a}}, {path: {value: /b}}],
	 timeouts: {request: 1m30s, backendRequest: 500ms}, retry: {codes: [503], attempts: 3, backoff: 10ms},
	 backendRefs: [{name: web, port: 80, weight: 7, filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {remove: [server]}}]}],
	 filters: [
	  {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: X-A, value: "1"}, {name: x-a, value: "2"}], add: [{name: x-b, value: "3"}]}},
	  {type: URLRewrite, urlRewrite: {hostname: inner.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /v2}}},
	  {type: RequestMirror, requestMirror: {backendRef: {name: web, port: 80}}},
	  {type: RequestMirror, requestMirror: {backendRef: {name: web, port: 80}, fraction: {numerator: 1, denominator: 8}}},
	  {type: RequestMirror, requestMirror: {backendRef: {name: web, port: 80}, percent: 0}},
	  {type: CORS, cors: {allowOrigins: ["https://App.test:443", "http://*.a.test:8080", "*"], allowMethods: [GET], exposeHeaders: ["*", x-c], allowCredentials: true}}]}]`))
	same(t, "problems", problems(r), nil)
	backend, mirror := web, web
	backend.Weight, backend.Headers.Response.Remove, mirror.Weight = 7, []string{"server"}, 0
	for i, prefix := range []string{"/a", "/b"} {
		same(t, prefix, r.Routes[i], traffic.BaseRoute{
			Gateway: "default/edge", Port: 80, Host: "*", Field: "spec.rules[0]", Name: "main",
			Source:   input.Ref{Kind: input.KindHTTPRoute, ID: input.ID{Namespace: "default", Name: "shop"}},
			Match:    traffic.Match{Path: segment(prefix)},
			Backends: []traffic.Backend{backend},
			Mirrors:  []traffic.MirrorBackend{{Backend: mirror, Percent: 100}, {Backend: mirror, Percent: 12.5}},
			Policy: traffic.Policy{
				RewriteHost: "inner.test",
				RewritePath: &traffic.PathRewrite{Prefix: segment(prefix), With: "/v2"},
				Headers: traffic.Headers{
					Request: traffic.HeaderEdits{
						Set: []traffic.Header{{Name: "x-a", Value: "1"}},
						Add: []traffic.Header{{Name: "x-b", Value: "3"}},
					},
				},
				Timeout:    90 * time.Second,
				TryTimeout: 500 * time.Millisecond,
				Retry: &traffic.Retry{
					Attempts: 3,
					On:       []string{"connect-failure", "refused-stream", "reset"},
					Codes:    []uint32{503},
					Backoff:  10 * time.Millisecond,
				},
				CORS: &traffic.CORS{
					Origins: []traffic.Text{exact("https://app.test"), regex(`http://[^/:]+\.a\.test:8080`), regex(".*")},
					Methods: []string{"GET"}, Expose: []string{"x-c"}, MaxAge: 5 * time.Second, Credentials: true,
				},
			},
		})
	}
}

func TestRedirectsUseThePublicPort(t *testing.T) {
	for _, c := range []struct {
		listener, redirect string
		want               traffic.Redirect
	}{
		{"port: 80", "hostname: b.test", traffic.Redirect{Host: "b.test"}},
		{"port: 80", "scheme: https", traffic.Redirect{Scheme: "https"}},
		{"port: 80", "scheme: https, port: 8443", traffic.Redirect{Scheme: "https", Port: 8443}},
		{"port: 8080", "hostname: b.test", traffic.Redirect{Host: "b.test", Port: 8080}},
		{"port: 8080", "hostname: b.test, port: 80", traffic.Redirect{Host: "b.test"}},
		{"port: 8080", "scheme: https", traffic.Redirect{Scheme: "https", Port: 443}},
		{"port: 8080, hostname: a.test", "scheme: https", traffic.Redirect{Scheme: "https", Host: "a.test"}},
	} {
		r := readWith(t, Options{PortOffset: 10000}, gatewayWith("{name: l, protocol: HTTP, "+c.listener+"}"),
			httpRoute("r", "rules: [{filters: [{type: RequestRedirect, requestRedirect: {"+c.redirect+"}}]}]"))
		c.want.Status = 302
		same(t, c.listener+", "+c.redirect, r.Routes[0].Policy, traffic.Policy{Redirect: &c.want})
	}
}

func TestABadRuleAnswers500AndSparesTheNext(t *testing.T) {
	const rewrite = "{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}"
	for rule, field := range map[string]string{
		"filters: [{type: ExtensionRef, extensionRef: {group: a, kind: Auth, name: b}}]":                     ".filters[0].extensionRef",
		"filters: [{type: ExternalAuth, externalAuth: {protocol: SMTP}}]":                                    ".filters[0].externalAuth",
		"filters: [{type: Teleport}]":                                                                        ".filters[0]",
		"filters: [{type: CORS}]":                                                                            ".filters[0]",
		"filters: [{type: CORS, cors: {}, urlRewrite: {}}]":                                                  ".filters[0]",
		"filters: [{type: CORS, cors: {}}, {type: CORS, cors: {}}]":                                          ".filters[1]",
		"filters: [{type: CORS, cors: {allowOrigin: [a]}}]":                                                  ".filters[0].cors.allowOrigin",
		"filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath}}}]":                         ".filters[0].urlRewrite.path",
		"filters: [{type: RequestRedirect, requestRedirect: {}}]":                                            ".filters",
		"filters: [" + rewrite + "], matches: [{path: {type: Exact, value: /a}}]":                            ".filters",
		"filters: [{type: RequestMirror, requestMirror: {backendRef: {name: web, port: 80}, percent: 101}}]": ".filters[0].requestMirror",
		"filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: Host, value: a}]}}]":   "",
		"sessionPersistence: {sessionName: a}":                                                               ".sessionPersistence",
		"timeouts: {request: soon}":                                                                          ".timeouts.request",
		"retry: {attempts: many}":                                                                            "",
		"timeout: 5s":                                                                                        ".timeout",
		"Retry: {}":                                                                                          ".Retry",
		"retry: {codes: [200]}":                                                                              ".retry.codes[0]",
		"retry: {attempts: -1}":                                                                              ".retry.attempts",
		"matches: [{path: {type: Glob, value: /a}}]":                                                         ".matches[0].path.type",
		"matches: [{path: {value: a}}]":                                                                      ".matches[0].path",
		"matches: [{cookies: [a]}]":                                                                          ".matches[0].cookies",
		`matches: [{queryParams: [{name: q, type: RegularExpression, value: "(?=a)"}]}]`:                     ".matches[0].queryParams[0]",
		"backendRefs: [{name: web, port: 80, weight: -1}]":                                                   ".backendRefs[0].weight",
		"backendRefs: [{name: web, port: 80, filters: [" + rewrite + "]}]":                                   ".backendRefs[0].filters[0]",
		"backendRefs: [{name: web, port: 80, filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: [a b]}}]}]": "",
		"backendRefs: [], filters: [{type: RequestRedirect, requestRedirect: {statusCode: 200}}]":                                ".filters[0].requestRedirect.statusCode",
		"backendRefs: [], filters: [{type: RequestRedirect, requestRedirect: {scheme: ftp}}]":                                    ".filters[0].requestRedirect.scheme",
	} {
		if !strings.HasPrefix(rule, "backendRefs") {
			rule += ", " + toWeb
		}
		r := read(t, httpRoute("r", "rules: [{"+rule+"}, {matches: [{path: {type: Exact, value: /longest}}], "+toWeb+"}]"))
		same(t, rule, hosts(r)["80/*"], "r[1] r[0]=500")
		same(t, rule, problems(r), []string{"RouteRuleRefused spec.rules[0]" + field})
	}
}

func TestBackends(t *testing.T) {
	grant := func(from, to string) string {
		return object(
			"ReferenceGrant",
			"other/g",
			"from: [{group: gateway.networking.k8s.io, "+from+"}], to: [{group: '', "+to+"}]",
		)
	}
	const abroad, us, ref = "name: api, namespace: other, port: 80", "kind: HTTPRoute, namespace: default", " spec.rules[0].backendRefs[1]"
	for name, c := range map[string]struct {
		ref, extra string
		// want is the second backend's state, or the rule's status.
		want     string
		problems []string
	}{
		"missing":               {"name: nope, port: 80", "", "invalid", []string{"BackendRefInvalid" + ref}},
		"no port":               {"name: web", "", "invalid", []string{"BackendRefInvalid" + ref}},
		"wrong port":            {"name: web, port: 8080", "", "invalid", []string{"BackendRefInvalid" + ref}},
		"other kind":            {"name: web, port: 80, kind: Bucket", "", "invalid", []string{"BackendRefInvalid" + ref}},
		"ExternalName":          {"name: ext, port: 80", service("default", "ext", "type: ExternalName, externalName: a.test, ports: [{port: 80}]"), "invalid", []string{"BackendRefInvalid" + ref}},
		"no grant":              {abroad, "", "unnamed", []string{"RefNotPermitted" + ref}},
		"grant":                 {abroad, grant(us, "kind: Service"), "valid", nil},
		"grant by name":         {abroad, grant(us, "kind: Service, name: api"), "valid", nil},
		"grant of another name": {abroad, grant(us, "kind: Service, name: db"), "unnamed", []string{"RefNotPermitted" + ref}},
		"grant of Secrets":      {abroad, grant(us, "kind: Secret"), "unnamed", []string{"RefNotPermitted" + ref}},
		"grant to gRPC":         {abroad, grant("kind: GRPCRoute, namespace: default", "kind: Service"), "unnamed", []string{"RefNotPermitted" + ref}},
		"grant to others":       {abroad, grant("kind: HTTPRoute, namespace: x", "kind: Service"), "unnamed", []string{"RefNotPermitted" + ref}},
		"grant with a typo":     {abroad, grant(us, "kind: Service, names: [db]"), "unnamed", []string{"ReferenceGrantIgnored spec.to[0].names", "RefNotPermitted" + ref}},
		"TLS by appProtocol":    {"name: s, port: 80", service("default", "s", "ports: [{port: 80, appProtocol: https}]"), "500", []string{"BackendNeedsTLS" + ref}},
	} {
		t.Run(name, func(t *testing.T) {
			manifests := []string{
				service("other", "api", "ports: [{port: 80}]"),
				httpRoute("r", "rules: [{backendRefs: [{name: web, port: 80}, {"+c.ref+"}]}]"),
			}
			if c.extra != "" {
				manifests = append(manifests, c.extra)
			}
			r := read(t, manifests...)
			got := "valid"
			switch route := r.Routes[0]; {
			case route.Policy.Respond != nil:
				got = fmt.Sprint(route.Policy.Respond.Status)
			case route.Backends[1].Invalid && route.Backends[1].Service.Namespace == "" && c.ref == abroad:
				got = "unnamed"
			case route.Backends[1].Invalid:
				got = "invalid"
			}
			same(t, "backend", got, c.want)
			same(t, "problems", problems(r), sorted(c.problems))
		})
	}
}

func TestABadMirrorIsLeftOut(t *testing.T) {
	r := read(
		t,
		httpRoute(
			"r",
			"rules: [{"+toWeb+", filters: [{type: RequestMirror, requestMirror: {backendRef: {name: nope, port: 80}}}]}]",
		),
	)
	same(t, "hosts", hosts(r)["80/*"], "r[0]")
	same(t, "mirrors", r.Routes[0].Mirrors, nil)
	same(t, "problems", problems(r), []string{"BackendRefInvalid spec.rules[0].filters[0].requestMirror.backendRef"})
}

func TestGRPCRules(t *testing.T) {
	r := read(
		t,
		grpcRoute(
			"g",
			"rules: [{"+toWeb+", filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: [a]}}]}, {}, {timeouts: {request: 1s}, "+toWeb+"}]",
		),
	)
	same(t, "hosts", hosts(r)["80/*"], "g[0] g[1]=503 g[2]=500")
	same(t, "HTTP/2", r.Routes[0].Backends[0].HTTP2, true)
	same(t, "filter", r.Routes[0].Policy.Headers.Request.Remove, []string{"a"})
	same(t, "problems", problems(r), []string{"RouteRuleRefused spec.rules[2].timeouts"})
}

func TestAValueOfTheWrongTypeIsNamed(t *testing.T) {
	r := read(t, httpRoute("r", "rules: [{retry: {attempts: many}}]"))
	same(t, "cause", r.Problems[0].Cause, "retry.attempts cannot be a JSON string")
}
