package istio

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestRulesAreTranslated(t *testing.T) {
	prefix := func(p string) traffic.Text { return traffic.Text{Op: traffic.Prefix, Value: p} }
	exact := func(v string) traffic.Text { return traffic.Text{Op: traffic.Exact, Value: v} }
	present := traffic.Text{Op: traffic.Present}
	for _, c := range []struct {
		rule   string
		match  traffic.Match
		policy traffic.Policy
	}{
		{rule: `match: [{uri: {prefix: /a}, ignoreUriCase: true, method: {exact: GET}, authority: {prefix: shop}, headers: {X-B: {}, x-a: {exact: ""}}, withoutHeaders: {x-c: {regex: "*"}}, query_params: {Q: {regex: a.}}}], ` + toWeb,
			match: traffic.Match{
				Path: traffic.Text{Op: traffic.Prefix, Value: "/a", IgnoreCase: true},
				Headers: []traffic.Condition{
					{Name: ":method", Text: exact("GET")}, {Name: ":authority", Text: prefix("shop")},
					{Name: "x-b", Text: present}, {Name: "x-a", Text: exact("")}, {Name: "x-c", Text: present, Invert: true},
				},
				Query: []traffic.Condition{{Name: "Q", Text: traffic.Text{Op: traffic.Regex, Value: "a."}}},
			}},
		{`rewrite: {uri: /v2/, authority: inner}, ` + toWeb, traffic.Match{Path: prefix("/")},
			traffic.Policy{RewriteHost: "inner", RewritePath: &traffic.PathRewrite{Prefix: prefix("/"), With: "/v2/"}}},
		{`match: [{uri: {exact: /a}}], rewrite: {uri: /b}, ` + toWeb, traffic.Match{Path: exact("/a")}, traffic.Policy{RewritePath: &traffic.PathRewrite{With: "/b"}}},
		{rule: `rewrite: {uriRegexRewrite: {match: "/(.*)", rewrite: '/x/\1'}}, ` + toWeb, policy: traffic.Policy{RewritePath: &traffic.PathRewrite{Pattern: "/(.*)", With: `/x/\1`}}},
		{rule: `redirect: {uri: /new, authority: "b.test:8443"}`, policy: traffic.Policy{Redirect: &traffic.Redirect{Status: 301, Host: "b.test", Port: 8443, Path: &traffic.PathRewrite{With: "/new"}}}},
		{rule: `redirect: {scheme: https, derivePort: FROM_REQUEST_PORT, redirectCode: 308}`, policy: traffic.Policy{Redirect: &traffic.Redirect{Status: 308, Scheme: "https", Port: 80}}},
		{rule: `redirect: {authority: b.test, derivePort: FROM_REQUEST_PORT}`, policy: traffic.Policy{Redirect: &traffic.Redirect{Status: 301, Host: "b.test"}}},
		{rule: `redirect: {port: 443}`, policy: traffic.Policy{Redirect: &traffic.Redirect{Status: 301, Port: 443}}},
		{`match: [{uri: {prefix: ""}}], rewrite: {uri: /v1}, ` + toWeb, traffic.Match{Path: prefix("/")},
			traffic.Policy{RewritePath: &traffic.PathRewrite{Prefix: prefix("/"), With: "/v1/"}}},
		{`match: [{uri: {prefix: ""}}], redirect: {prefixRewrite: /v1}`, traffic.Match{Path: prefix("/")},
			traffic.Policy{Redirect: &traffic.Redirect{Status: 301, Path: &traffic.PathRewrite{Prefix: prefix("/"), With: "/v1/"}}}},
		{rule: `route: [{destination: {host: web}, headers: {request: {set: {host: inner}}}}]`, policy: traffic.Policy{RewriteHost: "inner"}},
		{rule: `route: [{destination: {host: web}, headers: {request: {set: {host: inner}}}}, {destination: {host: web}, headers: {request: {set: {Host: inner}}}}]`,
			policy: traffic.Policy{RewriteHost: "inner"}},
		{rule: `rewrite: {authority: outer}, route: [{destination: {host: web}, headers: {request: {set: {host: inner}}}}, {destination: {host: web}}]`,
			policy: traffic.Policy{RewriteHost: "outer"}},
		{rule: `headers: {request: {set: {x-a: rule}}, response: {remove: [x-b]}}, route: [{destination: {host: web}, headers: {request: {set: {x-a: own}}, response: {add: {x-b: own}}}}]`,
			policy: traffic.Policy{Headers: traffic.Headers{
				Request:  traffic.HeaderEdits{Set: []traffic.Header{{Name: "x-a", Value: "rule"}, {Name: "x-a", Value: "own"}}},
				Response: traffic.HeaderEdits{Add: []traffic.Header{{Name: "x-b", Value: "own"}}, Remove: []string{"x-b"}},
			}}},
		{rule: `directResponse: {status: 418, body: {bytes: dGVh}}`, policy: traffic.Policy{Respond: &traffic.Response{Status: 418, Body: "tea"}}},
		{rule: `headers: {request: {set: {Host: inner, x-a: "100%%"}, remove: [x-b]}, response: {add: {x-c: "50%"}}}, ` + toWeb,
			policy: traffic.Policy{RewriteHost: "inner", Headers: traffic.Headers{
				Request:  traffic.HeaderEdits{Set: []traffic.Header{{Name: "x-a", Value: "100%"}}, Remove: []string{"x-b"}},
				Response: traffic.HeaderEdits{Add: []traffic.Header{{Name: "x-c", Value: "50%"}}},
			}}},
		{rule: `timeout: 1m30s, retries: {attempts: 3, perTryTimeout: 500ms, retryOn: "reset, 503,504", backoff: 0.1s}, ` + toWeb,
			policy: traffic.Policy{Timeout: 90 * time.Second, TryTimeout: 500 * time.Millisecond,
				Retry: &traffic.Retry{Attempts: 3, On: []string{"reset", "retriable-status-codes"}, Codes: []uint32{503, 504}, Backoff: 100 * time.Millisecond}}},
		{rule: `retries: {attempts: 0}, ` + toWeb, policy: traffic.Policy{Retry: &traffic.Retry{}}},
		{rule: `corsPolicy: {allowOrigins: [{exact: "https://a.test"}, {}], allowMethods: [PUT], maxAge: 24h, allowCredentials: true}, ` + toWeb,
			policy: traffic.Policy{CORS: &traffic.CORS{Origins: []traffic.Text{exact("https://a.test")}, Methods: []string{"PUT"}, MaxAge: 24 * time.Hour, Credentials: true, ForwardUnmatched: true}}},
		{rule: `corsPolicy: {allowOrigin: ["*"], unmatchedPreflights: IGNORE}, ` + toWeb, policy: traffic.Policy{CORS: &traffic.CORS{Origins: []traffic.Text{{Op: traffic.Regex, Value: ".*"}}}}},
		{rule: `fault: {delay: {fixedDelay: 2s, percentage: {value: 0.5}}, abort: {grpcStatus: UNAVAILABLE, percentage: {value: 10}}}, ` + toWeb,
			policy: traffic.Policy{Fault: &traffic.Fault{Delay: 2 * time.Second, DelayPercent: 0.5, GRPCStatus: 14, AbortPercent: 10}}},
	} {
		got := read(options(t), load(t, web, public, shop("{"+c.rule+"}")))
		if len(got.Problems) > 0 || len(got.Routes) != 1 {
			t.Errorf("%s: got %v", c.rule, got)
			continue
		}
		route := got.Routes[0]
		if diff := cmp.Diff(c.match, route.Match, cmpopts.EquateEmpty()) + cmp.Diff(c.policy, route.Policy); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.rule, diff)
		}
		if err := route.Validate(); err != nil {
			t.Errorf("%s: %v", c.rule, err)
		}
	}
}

func TestAnEmptyHeaderValueEditsNothing(t *testing.T) {
	got := read(options(t), load(t, web, public, shop(`{headers: {request: {set: {authorization: ""}}}, `+toWeb+`}`)))
	expect(
		t,
		got,
		lines{"80 shop.test -> shop/web:8080*1"},
		lines{"warning IgnoredIstioField VirtualService spec.http[0].headers.request.set.authorization"},
	)
	if set := got.Routes[0].Policy.Headers.Request.Set; len(set) > 0 {
		t.Errorf("got the edits %v", set)
	}
}

func TestARedirectLeavesOutTheDefaultPortOfAnHTTPSServer(t *testing.T) {
	objects := load(
		t,
		gatewayWith(`{port: {number: 443, protocol: HTTPS}, hosts: ["*"], tls: {mode: SIMPLE, credentialName: cert}}`),
		shop(`{redirect: {uri: /b, derivePort: FROM_REQUEST_PORT}}`),
	)
	objects = append(objects, named(keyPair(t), "istio-system", "cert"))
	if port := read(options(t), objects).Routes[0].Policy.Redirect.Port; port != 0 {
		t.Errorf("got port %d", port)
	}
}

// FuzzReader gives one spec to every kind. The Reader must not panic, and must name a field for each Problem.
func FuzzReader(f *testing.F) {
	f.Add(
		`{"hosts":["a.test"],"gateways":["public","mesh"],"http":[null,{"match":[{"uri":{},"headers":{"a":null}},null],"route":[{},null],"mirrors":[{}],"fault":{"abort":{}}}]}`,
	)
	f.Add(`{"servers":[{},{"port":{"number":443,"protocol":"HTTPS"},"hosts":["a/b/c"]},{"port":{"number":4294967295}}]}`)
	f.Add(`{"host":"*","subsets":[null,{"trafficPolicy":{"portLevelSettings":[null]}}],"selector":7}`)
	f.Add(
		`{"mtls":{"mode":"STRICT"},"portLevelMtls":{"x":null},"host":"web","trafficPolicy":{"portLevelSettings":[null,{"port":7}]}}`,
	)
	f.Add(`[]`)
	f.Fuzz(func(t *testing.T, spec string) {
		objects := load(t, web, public, shop(`{`+toWeb+`}`))
		for _, kind := range []input.Kind{input.KindVirtualService, input.KindDestinationRule, input.KindIstioGateway, input.KindAuthorizationPolicy, input.KindPeerAuthentication} {
			doc := &input.Document{
				Meta: input.Meta{Ref: input.Ref{Kind: kind, ID: input.ID{Namespace: "shop", Name: "fuzz"}}},
				Spec: json.RawMessage(spec),
			}
			objects = append(objects, doc)
		}
		for _, p := range read(options(t), objects).Problems {
			if !readers.Within(p.Field, "spec") {
				t.Errorf("no field in %v", p)
			}
		}
	})
}
