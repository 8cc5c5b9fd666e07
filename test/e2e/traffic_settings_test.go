package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestSettingsDecideOnSlashesAndUnderscoresAndExplainAgrees(t *testing.T) {
	t.Parallel()
	paths := []string{"/a%2Fb", "/a%5cb", "/a//b/", "/a//../b", "/a//%2fb", "/a%2F../b"}
	for name, c := range map[string]struct {
		settings string
		// want has an outcome for each path, then for a header with an underscore, and then for a request id.
		want     string
		warnings int
	}{
		"defaults": {
			"escapedSlashes: redirect, mergeSlashes: true, underscoreHeaders: drop, keepRequestID: false",
			"307 /a/b, 307 /a/b, /a/b/, /a/b, 307 /a/b, 307 /b, /, /", 2,
		},
		"keep": {
			"escapedSlashes: keep, mergeSlashes: false, underscoreHeaders: keep, keepRequestID: true, trustedHops: 1",
			"/a%2Fb, /a%5cb, /a//b/, /a/b, /a//%2fb, /a%2F../b, 418, 418", 0,
		},
		"mesh":     {"keepRequestID: true", "307 /a/b, 307 /a/b, /a/b/, /a/b, 307 /a/b, 307 /b, /, 418", 1},
		"reject":   {"escapedSlashes: reject, underscoreHeaders: reject", "400, 400, /a/b/, /a/b, 400, 400, 400, /", 2},
		"unmerged": {"mergeSlashes: false", "307 /a/b, 307 /a/b, /a//b/, /a/b, 307 /a///b, 307 /b, /, /", 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const routes = `{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: app},
  spec: {hosts: [mesh.test], http: [
    {match: [{headers: {x_a: {exact: b}}}, {headers: {x-request-id: {exact: b}}}], directResponse: {status: 418}},
    {route: [{destination: {host: app}}]}]}}`
			settings := lab.WriteFile(t, t.TempDir(), "settings.yaml", settingsOfDefault(c.settings))
			flags := []string{"--mesh-gateway", lab.DefaultGateway, "--config", settings}
			options := lab.FilesOptions{Serve: lab.ServeOptions{Args: flags}}
			r := startRescueRig(t, options, midUpdate("", 100), lab.Service("app", "app"), routes)
			client := r.client.Host("mesh.test")
			client.AwaitStatus(http.StatusOK)

			var got []string
			compare := func(request lab.Client, args ...string) {
				outcome := strings.TrimPrefix(observed(request.Send()), " v2 ")
				got = append(got, outcome)
				if said := explainedOutcome(t, slices.Concat(args, flags, []string{"-f", r.Dir})); said != outcome {
					t.Errorf("%v: Envoy gives %s, and explain says %s", request, outcome, said)
				}
			}
			for _, path := range paths {
				compare(client.Path(path), "mesh.test"+path)
			}
			for _, header := range []string{"x_a", "x-request-id"} {
				compare(client.With(header, "b"), "mesh.test", "-H", header+": b")
			}
			if got := strings.Join(got, ", "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			checked := lab.Run(t, lab.Binary(t), slices.Concat([]string{"check", "-f", r.Dir}, flags)...)
			if report := checked.Stdout + checked.Stderr; strings.Count(report, "DroppedHeader") != c.warnings {
				t.Errorf("check should warn of %d headers:\n%s", c.warnings, report)
			}
		})
	}
}

// explainedOutcome is the path that the pod gets, or else the status with any path that it leads to.
func explainedOutcome(t *testing.T, args []string) string {
	t.Helper()
	var e explain.Explanation
	out := lab.Output(t, lab.Binary(t), append([]string{"explain", "-o", "json"}, args...)...)
	if err := json.Unmarshal([]byte(out), &e); err != nil || len(e.Answers) != 1 {
		t.Fatalf("%v in %s", err, out)
	}
	a := e.Answers[0]
	if a.Status == 0 {
		return a.Path
	}
	return strings.TrimSpace(fmt.Sprint(a.Status, " ", a.Path))
}

var randomID = regexp.MustCompile(`^[-0-9a-f]{36}$`)

func TestOnlyATrustedPeersRequestIDIsKept(t *testing.T) {
	t.Parallel()
	for trust, kept := range map[string]bool{
		"trustedHops: 1": true, "trustedRanges: [127.0.0.0/8]": true, "trustedRanges: [192.0.2.0/24]": false,
	} {
		t.Run(trust, func(t *testing.T) {
			t.Parallel()
			e := startEdge(t, settingsOfDefault("keepRequestID: true, "+trust), lab.EnvoyOptions{})
			e.AwaitStatus(http.StatusOK)
			resp := e.With("x-request-id", "mine").Send()
			id := resp.Received().Header.Get("x-request-id")
			if (id == "mine") != kept || resp.Header.Get("x-request-id") != id || e.logged(resp)["request_id"] != id {
				t.Errorf("the pod got %q, and the client %q", id, resp.Header.Get("x-request-id"))
			}
			for _, without := range []lab.Client{e.Client, e.With("x-request-id", "")} {
				if id := without.Send().Received().Header.Get("x-request-id"); !randomID.MatchString(id) {
					t.Errorf("%v got the id %q", without, id)
				}
			}
		})
	}
}

// This id sorts after every mark, is the same each time, is not UTF-8, and would add to a cookie.
const awkwardID = "zz\xff; Domain=evil.test"

func TestAKeptIDReachesNoCookieAndHidesNoTry(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		canary := lab.StartBackend(t, "v2")
		r := startTraffic(t, trafficOptions{
			envoy:    envoy,
			settings: "keepRequestID: true, trustedHops: 1",
			config:   "guard: {sample: 50%}\nsticky: {cookie: side}",
			weight:   50,
			routes:   []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))},
			pods:     []*lab.Backend{lab.StartBackend(t, "v1"), canary},
		})
		c := r.client.With("x-request-id", awkwardID).With("x-rollout-id", awkwardID)
		versions := map[string]bool{}
		for range 40 {
			first := c.Send()
			versions[first.Version] = true
			cookie, attributes, _ := strings.Cut(first.Header.Get("set-cookie"), "; ")
			if !randomID.MatchString(strings.TrimPrefix(cookie, "side=")) || strings.Contains(attributes, "Domain") {
				t.Fatalf("the cookie is %q", first.Header.Get("set-cookie"))
			}
			if later := c.With("cookie", cookie).Send(); later.Version != first.Version {
				t.Fatalf("a user moved from %s to %s", first.Version, later.Version)
			}
		}
		if len(versions) != 2 {
			t.Errorf("all new users got %v", versions)
		}
		canary.Behave(rescueFault)
		r.awaitFail(func() { c.Send() })
	})
}

func TestAKeptIDHidesNoCopy(t *testing.T) {
	t.Parallel()
	settings := lab.WriteFile(t, t.TempDir(), "settings.yaml", settingsOfDefault("keepRequestID: true, trustedHops: 1"))
	options := lab.FilesOptions{Serve: lab.ServeOptions{Args: []string{"--config", settings}}}
	r := startRescueRig(t, options, midUpdate("guard: {}", 0, lab.Mirror))
	r.canary.Behave(rescueFault)
	rig := &trafficRig{Files: r.Files, t: t}
	rig.awaitFail(func() { r.client.With("x-request-id", awkwardID).Send() })
}

// docs/limits.md states these.
func TestTheLimitsOnHeaders(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		pod := startPod(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			count, _ := strconv.Atoi(r.FormValue("count"))
			size, _ := strconv.Atoi(r.FormValue("size"))
			for i := range count {
				w.Header().Set(fmt.Sprint("x-", i), strings.Repeat("a", size))
			}
		})})
		r := startTraffic(t, trafficOptions{
			envoy:  envoy,
			routes: []string{trafficRoute(trafficHost, trafficRule("/one", toHTTP1), trafficRule("/two", toHTTP2))},
			pods:   []*lab.Backend{pod},
		})
		status := func(c lab.Client) string {
			resp, err := c.Do()
			if err != nil {
				return "reset"
			}
			return strconv.Itoa(resp.Status)
		}
		const passes = "200 200 200 200"
		for _, c := range []struct {
			count, size int
			// want is for a request over HTTP/1.1 and HTTP/2, and then for a response over each.
			want string
		}{
			{94, 1, passes},
			{101, 1, "431 reset 502 503"},
			{1, 59 << 10, passes},
			{2, 30 << 10, "431 reset 200 503"},
			{2, 39 << 10, "431 reset 200 503"},
			{2, 40 << 10, "431 reset 502 503"},
		} {
			request := r.client.Path("/one")
			for i := range c.count {
				request = request.With(fmt.Sprint("x-", i), strings.Repeat("a", c.size))
			}
			query := fmt.Sprintf("?count=%d&size=%d", c.count, c.size)
			got := []string{
				status(request), status(request.HTTP2()),
				status(r.client.Path("/one" + query)), status(r.client.Path("/two" + query)),
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("%d headers of %d bytes: got %v, want %s", c.count, c.size, got, c.want)
			}
		}
	})
}
