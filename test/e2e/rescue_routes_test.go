package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestARescuedRuleKeepsItsOwnRetries(t *testing.T) {
	t.Parallel()
	r := startRescuedRoutes(t, "rescue: {}", `
  - matches: [{path: {value: /own}}]
    retry: {attempts: 3, codes: [409], backoff: 1ms}
    backendRefs: [{name: app, port: 80}]
  - matches: [{path: {value: /off}}]
    retry: {attempts: 0}
    backendRefs: [{name: app, port: 80}]`)
	own := r.client.Path("/own")
	own.AwaitStatus(http.StatusOK)

	r.canary.Behave(lab.Behaviour{Status: http.StatusConflict})
	r.expect(own, wasRescued)
	r.expect(own.Method(http.MethodPost), "409 from v2 after canary 4, stable 0")

	r.canary.Behave(rescueFault)
	r.expect(own, wasRescued)
	r.expect(own.Method(http.MethodPost), wasNotRescued)
	r.expect(r.client.Path("/off"), wasNotRescued)
	r.Replica.AwaitStatus(t, "default/app", "turns retries off")

	r.stable.Behave(rescueFault)
	r.expect(own, "500 from v1 after canary 1, stable 3")
}

func TestTheSecondTryIsRewrittenOnce(t *testing.T) {
	t.Parallel()
	r := startRescuedRoutes(t, "rescue: {}", `
  - matches: [{path: {value: /a}}]
    filters:
    - type: URLRewrite
      urlRewrite: {hostname: inner.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /a/b}}
    backendRefs: [{name: app, port: 80}]`)
	c := r.client.Path("/a/x?q=1")
	c.AwaitStatus(http.StatusOK)
	r.canary.Behave(rescueFault)
	if got := r.expect(c, wasRescued).Received(); got.Host != "inner.test" || got.Path != "/a/b/x?q=1" {
		t.Errorf("stable was asked for %s%s", got.Host, got.Path)
	}
}

// A POST takes the plain route, where Envoy itself joins the edits of the backend and the rule.
func TestARescuedRouteEditsHeadersAsThePlainOneDoes(t *testing.T) {
	t.Parallel()
	// Each header is named for what the backend and then the rule do with it.
	actions := []string{"set", "add", "remove", "keep"}
	var names []string
	backend := map[string]string{}
	rule := map[string]string{}
	edit := func(edits map[string]string, action, name, value string) {
		if action == "remove" {
			edits[action] += name + ","
		} else {
			edits[action] += fmt.Sprintf("{name: %s, value: %s},", name, value)
		}
	}
	for _, first := range actions {
		for _, second := range actions {
			name := "x-" + first + "-" + second
			names = append(names, name)
			edit(backend, first, name, "backend")
			edit(rule, second, name, "rule")
		}
	}
	filters := func(e map[string]string) string {
		edits := fmt.Sprintf("{set: [%s], add: [%s], remove: [%s]}", e["set"], e["add"], e["remove"])
		return fmt.Sprintf("[{type: RequestHeaderModifier, requestHeaderModifier: %s}, "+
			"{type: ResponseHeaderModifier, responseHeaderModifier: %[1]s}]", edits)
	}
	r := startRescuedRoutes(t, "rescue: {}",
		" [{filters: "+filters(rule)+", backendRefs: [{name: app, port: 80, filters: "+filters(backend)+"}]}]")
	c := r.client
	for _, name := range names {
		c = c.With(name, "client")
	}
	plain := c.Method(http.MethodPost).AwaitStatus(http.StatusOK)
	if got := plain.Received().Header.Values("x-add-add"); len(got) != 3 {
		t.Fatalf("the edits are not in effect: x-add-add is %q", got)
	}
	firstTry := c.Send()
	r.canary.Behave(rescueFault)
	for try, resp := range []lab.Response{firstTry, r.expect(c, wasRescued)} {
		for _, name := range names {
			want := plain.Received().Header.Values(name)
			if got := resp.Received().Header.Values(name); !slices.Equal(got, want) {
				t.Errorf("try %d: the request's %s is %q, want %q", try, name, got, want)
			}
			want = plain.Header.Values(name)
			if got := resp.Header.Values(name); !slices.Equal(got, want) {
				t.Errorf("try %d: the response's %s is %q, want %q", try, name, got, want)
			}
		}
	}
}

// With the header, a try would be reported as a copy, and count for whichever trial the header names.
func TestNeitherAClientNorARuleCanMarkARequestForTheGuard(t *testing.T) {
	t.Parallel()
	const mark = `[{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: X-Rollout-Guard, value: g}]}}]`
	r := startRescuedRoutes(t, "guard: {}", `
  - {matches: [{path: {value: /rule}}], filters: `+mark+`, backendRefs: [{name: app, port: 80}]}
  - {matches: [{path: {value: /backend}}], backendRefs: [{name: app, port: 80, filters: `+mark+`}]}
  - backendRefs: [{name: app, port: 80}]`)
	r.client.With("X-Rollout-Guard", "g").AwaitStatus(http.StatusOK)
	r.client.Path("/rule").Send()
	r.client.Path("/backend").Send()
	r.Replica.AwaitStatus(t, "", "x-rollout-guard is reserved")
	for _, got := range r.canary.Received() {
		if got.Header.Get("X-Rollout-Guard") != "" {
			t.Errorf("%s has the header", got.Path)
		}
	}
}
