package snapshot_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

func text(op traffic.Op, value string) traffic.Text { return traffic.Text{Op: op, Value: value} }

func TestMatches(t *testing.T) {
	t.Parallel()
	path := func(t traffic.Text) traffic.Match { return traffic.Match{Path: t} }
	header := func(t traffic.Text, invert bool) traffic.Match {
		return traffic.Match{Headers: []traffic.Condition{{Name: "X-A", Text: t, Invert: invert}}}
	}
	query := func(t traffic.Text) traffic.Match {
		return traffic.Match{Query: []traffic.Condition{{Name: "q", Text: t}}}
	}
	// A request is a path, and after a space the value of x-a.
	cases := []struct {
		match   traffic.Match
		yes, no []string
	}{
		{path(text(traffic.Exact, "/a")), []string{"/a", "/a?b"}, []string{"/a/", "/A"}},
		{path(text(traffic.Prefix, "/a")), []string{"/ab"}, []string{"/b"}},
		{path(text(traffic.Segment, "/a")), []string{"/a", "/a/b", "/a?b"}, []string{"/ab"}},
		{path(text(traffic.Segment, "/")), []string{"/", "/b"}, nil},
		{path(traffic.Text{Op: traffic.Exact, Value: "/a", IgnoreCase: true}), []string{"/A"}, []string{"/B"}},
		{path(text(traffic.Regex, "/[a-z]{1,200}")), []string{"/abc?1"}, []string{"/abc/d"}},
		{header(text(traffic.Exact, "b"), false), []string{"/ b"}, []string{"/", "/ B"}},
		{header(text(traffic.Exact, "b"), true), []string{"/", "/ c"}, []string{"/ b"}},
		{header(text(traffic.Prefix, ""), false), []string{"/ b"}, []string{"/"}},
		{header(text(traffic.Regex, ".*"), true), []string{"/"}, []string{"/ b"}},
		{header(text(traffic.Regex, "b+"), false), []string{"/ bb"}, []string{"/ abb"}},
		{
			header(text(traffic.Segment, "/a.b"), false),
			[]string{"/ /a.b", "/ /a.b/c", "/ /a.b?c"},
			[]string{"/ /a.bc", "/ /axb"},
		},
		{query(text(traffic.Exact, "1")), []string{"/?r=2&q=1"}, []string{"/", "/?q=11"}},
		{query(text(traffic.Present, "")), []string{"/?q"}, []string{"/?r"}},
	}
	s := newSite(t)
	for i, c := range cases {
		s.host(fmt.Sprint("h", i), traffic.Route{Match: c.match, Split: to(stable)})
	}
	client := proxy(t, s.Plan, snapshot.Proxy{}).Client(t, "")
	for i, c := range cases {
		for status, requests := range map[int][]string{http.StatusOK: c.yes, http.StatusNotFound: c.no} {
			for _, request := range requests {
				path, value, hasHeader := strings.Cut(request, " ")
				send := client.Host(fmt.Sprint("h", i)).Path(path)
				if hasHeader {
					send = send.With("x-a", value)
				}
				if got := send.Send().Status; got != status {
					t.Errorf("%+v: %q got %d, want %d", c.match, request, got, status)
				}
			}
		}
	}
}

func TestRewritesAndRedirects(t *testing.T) {
	t.Parallel()
	segment := func(prefix, with string) traffic.PathRewrite {
		return traffic.PathRewrite{Prefix: text(traffic.Segment, prefix), With: with}
	}
	cases := []struct {
		rewrite    traffic.PathRewrite
		from, want string
	}{
		{traffic.PathRewrite{With: "/new"}, "/a/b?q=1", "/new?q=1"},
		{traffic.PathRewrite{With: `/\1%41$1`}, "/a", `/\1%41$1`},
		{segment("/a", "/x"), "/a/a?q=/a", "/x/a?q=/a"},
		{segment("/a", "/x/"), "/a/b", "/x/b"},
		{segment("/a", "/x"), "/a", "/x"},
		{segment("/a", "/"), "/a", "/"},
		{segment("/a", ""), "/a/b/", "/b/"},
		{segment("/", "/x"), "/b", "/x/b"},
		{segment("/a+(", `/\0`), "/a+(/b", `/\0/b`},
		{
			traffic.PathRewrite{Prefix: traffic.Text{Op: traffic.Prefix, Value: "/a", IgnoreCase: true}, With: "/x"},
			"/Ab",
			"/xb",
		},
		{traffic.PathRewrite{Pattern: `^/(\w+)/(\w+)$`, With: `/\2/\1`}, "/a/b", "/b/a"},
	}
	s := newSite(t)
	for i, c := range cases {
		s.host(
			fmt.Sprint("rewrite", i),
			traffic.Route{Policy: traffic.Policy{RewritePath: &c.rewrite, RewriteHost: "inner"}, Split: to(stable)},
		)
		s.host(fmt.Sprint("redirect", i), traffic.Route{Policy: traffic.Policy{
			Redirect: &traffic.Redirect{
				Status: http.StatusPermanentRedirect,
				Scheme: "https",
				Host:   "new.test",
				Port:   8443,
				Path:   &c.rewrite,
			},
		}})
	}
	client := proxy(t, s.Plan, snapshot.Proxy{}).Client(t, "")
	for i, c := range cases {
		if r := client.Host(fmt.Sprint("rewrite", i)).
			Path(c.from).
			Send(); r.Received().Path != c.want ||
			r.Received().Host != "inner" {
			t.Errorf("%+v: %s arrived as %d %s, want %s", c.rewrite, c.from, r.Status, r.Body, c.want)
		}
		r := client.Host(fmt.Sprint("redirect", i)).Path(c.from).Send()
		if got := r.Header.Get(
			"Location",
		); r.Status != http.StatusPermanentRedirect ||
			got != "https://new.test:8443"+c.want {
			t.Errorf("%+v: %s led to %d %s, want %s", c.rewrite, c.from, r.Status, got, c.want)
		}
	}
}

func TestPolicies(t *testing.T) {
	t.Parallel()
	const tricky = `100% %REQ(:path)% %%`
	s := newSite(t)
	withPolicy := func(host string, p traffic.Policy) { s.host(host, traffic.Route{Policy: p, Split: to(stable)}) }
	s.host("headers", traffic.Route{
		Policy: traffic.Policy{Headers: traffic.Headers{
			Request: traffic.HeaderEdits{
				Set:    []traffic.Header{{Name: "x-set", Value: tricky}},
				Add:    []traffic.Header{{Name: "x-add", Value: "2"}},
				Remove: []string{"x-gone"},
			},
			Response: traffic.HeaderEdits{Set: []traffic.Header{{Name: "x-out", Value: tricky}}, Remove: []string{"x-lab-pod"}},
		}},
		Split: []traffic.Destination{{Cluster: stable, Weight: 1, Headers: traffic.Headers{
			Request: traffic.HeaderEdits{Set: []traffic.Header{{Name: "x-level", Value: "backend"}}},
		}}},
	})
	long := strings.Repeat(tricky, 500)
	withPolicy("fixed", traffic.Policy{Respond: &traffic.Response{Status: http.StatusTeapot, Body: long}})
	const binary = "\xff\xd8\x00"
	withPolicy("binary", traffic.Policy{Respond: &traffic.Response{Status: http.StatusOK, Body: binary}})
	withPolicy(
		"abort",
		traffic.Policy{
			Fault: &traffic.Fault{Status: http.StatusGone, AbortPercent: 100, Delay: time.Millisecond, DelayPercent: 100},
		},
	)
	cors := traffic.Route{Split: to(stable), Policy: traffic.Policy{
		CORS: &traffic.CORS{
			Origins: []traffic.Text{text(traffic.Exact, "https://ok.test")},
			Methods: []string{"PUT"},
			MaxAge:  time.Minute,
		},
	}}
	s.table(port, []string{"*"}, traffic.Host{Names: []string{"*.cors"}, Routes: []traffic.Route{cors}})
	s.host("nobody", traffic.Route{})
	s.host("half", traffic.Route{Split: append(to(""), to(stable)...)})
	s.host("mirror", traffic.Route{Split: to(stable), Mirrors: []traffic.Mirror{{Cluster: canary, Percent: 100}}})

	// Nothing listens at the first address of flaky.
	const flaky, slow, broken traffic.Cluster = "service/shop/flaky/-/80/h1", "service/shop/slow/-/80/h1", "service/shop/broken/-/80/h1"
	slowPod, brokenPod := lab.StartBackend(t, "slow"), lab.StartBackend(t, "broken")
	slowPod.Behave(lab.Behaviour{Delay: time.Hour})
	brokenPod.Behave(lab.Behaviour{Status: http.StatusBadGateway})
	for cluster, ips := range map[traffic.Cluster][]string{flaky: {lab.IP(t), s.stable.IP}, slow: {slowPod.IP}, broken: {brokenPod.IP}} {
		e := traffic.Endpoints{Cluster: cluster}
		for _, ip := range ips {
			e.Ready = append(e.Ready, traffic.Endpoint{IP: ip, Port: lab.Port})
		}
		s.Clusters, s.Endpoints = append(s.Clusters, cluster), append(s.Endpoints, e)
	}
	s.host("flaky", traffic.Route{Split: to(flaky)})
	s.host("timeout", traffic.Route{Split: to(slow), Policy: traffic.Policy{Timeout: time.Millisecond}})
	s.host(
		"try-timeout",
		traffic.Route{Split: to(slow), Policy: traffic.Policy{TryTimeout: time.Millisecond, Retry: &traffic.Retry{}}},
	)
	s.host("once", traffic.Route{Split: to(broken)})
	s.host(
		"retry",
		traffic.Route{
			Split:  to(broken),
			Policy: traffic.Policy{Retry: &traffic.Retry{Attempts: 3, Codes: []uint32{502}, Backoff: time.Millisecond}},
		},
	)
	e := proxy(t, s.Plan, snapshot.Proxy{})
	c := e.Client(t, "")

	for host, want := range map[string]int{"abort": 410, "nobody": 503, "timeout": 504, "try-timeout": 504, "once": 502, "retry": 502} {
		if got := c.Host(host).Send().Status; got != want {
			t.Errorf("%s: got %d, want %d", host, got, want)
		}
	}
	if tries := len(brokenPod.Received()); tries != 1+4 {
		t.Errorf("the broken pod got %d tries, want 1 by default and 4 with retries", tries)
	}
	if e.Stat(t, "fault.delays_injected") != 1 {
		t.Error("no delay was injected")
	}
	c.Host("flaky").Expect(lab.All("v1"))

	r := c.Host("headers").With("x-set", "old").With("x-add", "1").With("x-gone", "1").Send()
	in := r.Received().Header
	got := []string{
		strings.Join(in["X-Set"], "|"),
		strings.Join(in["X-Add"], ","),
		in.Get("x-gone"),
		in.Get("x-level"),
		r.Header.Get("x-out"),
		r.Pod,
	}
	if want := []string{tricky, "1,2", "", "backend", tricky, ""}; !slices.Equal(got, want) {
		t.Errorf("headers: got %q, want %q", got, want)
	}
	if r := c.Host("fixed").Send(); r.Status != http.StatusTeapot || r.Body != long {
		t.Errorf("fixed answer: %d %.40s", r.Status, r.Body)
	}
	if r := c.Host("binary").Send(); r.Body != binary {
		t.Errorf("binary answer: %d %q", r.Status, r.Body)
	}

	preflight := c.Host("a.cors").Method(http.MethodOptions).With("Access-Control-Request-Method", "PUT")
	if r := preflight.With("Origin", "https://ok.test").
		Send(); r.Header.Get("Access-Control-Allow-Methods") != "PUT" ||
		r.Header.Get("Access-Control-Max-Age") != "60" {
		t.Errorf("preflight: %+v", r)
	}
	if r := preflight.With("Origin", "https://other.test").
		Send(); r.Header.Get("Access-Control-Allow-Origin") != "" ||
		r.Version != "" {
		t.Errorf("preflight from another origin: %+v", r)
	}

	statuses := map[int]int{}
	for range 300 {
		statuses[c.Host("half").Send().Status]++
	}
	if statuses[200]+statuses[500] != 300 || !lab.Plausible(statuses[500], 300, 0.5) {
		t.Errorf("a half-invalid split answered %v", statuses)
	}

	if r := c.Host("mirror").Send(); r.Version != "v1" || r.Received().Mirror {
		t.Errorf("the mirrored request: %+v", r)
	}
	lab.Until(t, "the copy", func() bool { return len(s.canary.Received()) > 0 })
	if got := s.canary.Received()[0]; got.Host != "mirror" || !got.Mirror || got.Header.Get("x-rollout-scope") != "" {
		t.Errorf("the copy: %+v", got)
	}
}

// manyRoutes are those of Rollouts that share a host.
func manyRoutes(n int) (routes []traffic.Route) {
	for i := range n {
		name := fmt.Sprint("app-", i)
		routes = append(routes, traffic.Route{
			Name:  "shop/" + name,
			Match: traffic.Match{Path: text(traffic.Segment, "/"+name)},
			Split: to(traffic.Cluster("rollout/shop/" + name + "/5d8f700001/8080/h1")),
		})
	}
	return routes
}

func TestARouteOfASharedTableIsSmall(t *testing.T) {
	t.Parallel()
	const routes = 500
	for name, limit := range map[string]int{"80/shop.test": 140, "80/*": 100} {
		plan := traffic.Plan{
			Tables: []traffic.Table{{Name: name, Hosts: []traffic.Host{{Names: []string{"*"}, Routes: manyRoutes(routes)}}}},
		}
		if each := len(encode(t, plan, snapshot.Settings{})[0].Bytes) / routes; each > limit {
			t.Errorf("a route of %s takes %d bytes, want at most %d", name, each, limit)
		}
	}
}

func TestRoutesOfOneHostKeepTheirOwnRetries(t *testing.T) {
	t.Parallel()
	retry := func(attempts uint32) *traffic.Retry {
		return &traffic.Retry{Attempts: attempts, Codes: []uint32{http.StatusBadGateway}, Backoff: time.Millisecond}
	}
	policies := []*traffic.Retry{nil, retry(0), retry(1), retry(3)}
	s := newSite(t)
	s.stable.Behave(lab.Behaviour{Status: http.StatusBadGateway})
	// Each policy comes last on one host.
	for last := range policies {
		var routes []traffic.Route
		for i := range policies {
			i = (last + 1 + i) % len(policies)
			routes = append(routes, traffic.Route{
				Match: traffic.Match{
					Path: text(traffic.Exact, fmt.Sprint("/", i)),
				},
				Policy: traffic.Policy{Retry: policies[i]},
				Split:  to(stable),
			})
		}
		s.host(fmt.Sprint("h", last), routes...)
	}
	client := proxy(t, s.Plan, snapshot.Proxy{}).Client(t, "")
	for last := range policies {
		for i, want := range []int{1, 1, 2, 4} {
			before := len(s.stable.Received())
			client.Host(fmt.Sprint("h", last)).Path(fmt.Sprint("/", i)).Send()
			if got := len(s.stable.Received()) - before; got != want {
				t.Errorf("host %d, route %d: %d tries, want %d", last, i, got, want)
			}
		}
	}
}

func TestAHostSkipsOnlyTheFiltersThatItDoesNotUse(t *testing.T) {
	t.Parallel()
	const origin = "https://ok.test"
	at := func(path string, p traffic.Policy) traffic.Route {
		return traffic.Route{Match: traffic.Match{Path: text(traffic.Exact, path)}, Policy: p, Split: to(stable)}
	}
	plain := at("/", traffic.Policy{})
	cors := at("/cors", traffic.Policy{CORS: &traffic.CORS{Origins: []traffic.Text{text(traffic.Exact, origin)}}})
	fault := at("/fault", traffic.Policy{Fault: &traffic.Fault{Status: http.StatusGone, AbortPercent: 100}})
	s := newSite(t)
	s.host("plain", plain)
	s.host("cors", plain, cors)
	s.host("fault", plain, fault)
	s.table(port, []string{"*"}, traffic.Host{Names: []string{"*"}, Routes: []traffic.Route{plain, cors, fault}})
	e := proxy(t, s.Plan, snapshot.Proxy{})
	for host, want := range map[string]int{"plain": 5, "cors": 4, "fault": 4} {
		if got := strings.Count(e.Table(t, host), `"disabled":true`); got != want {
			t.Errorf("%s skips %d filters, want %d", host, got, want)
		}
	}
	client := e.Client(t, "").With("Origin", origin)
	for _, host := range []string{"cors", "CORS", "other"} {
		if got := client.Host(host).Path("/cors").Send(); got.Header.Get("Access-Control-Allow-Origin") != origin {
			t.Errorf("%s has no CORS: %+v", host, got)
		}
	}
	for _, host := range []string{"fault", "FAULT", "other"} {
		if got := client.Host(host).Path("/fault").Send(); got.Status != http.StatusGone {
			t.Errorf("%s has no fault: %+v", host, got)
		}
	}
}
