package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

type dice struct{ *rand.Rand }

func (d dice) pick(options ...string) string { return options[d.IntN(len(options))] }

// virtualService has random rules, each of which signs its answers with its name.
func (d dice) virtualService(name, host string) string {
	var rules []string
	for i := range 8 {
		match := d.pick(
			"uri: {prefix: /a}",
			"uri: {prefix: /a/}",
			"uri: {exact: /a/b}",
			"uri: {prefix: /A/b}, ignoreUriCase: true",
			`uri: {regex: "/(a|ab)/[a-c]+"}`,
			`uri: {regex: ".*c"}`,
			"uri: {prefix: /}",
		) +
			d.pick(
				"",
				"",
				", method: {exact: POST}",
				", headers: {x-a: {exact: one}}",
				`, headers: {x-a: {regex: "one,.*|t.o"}}`,
				`, headers: {x-b: {regex: ".."}}`,
				", headers: {x-b: {}}",
				", headers: {x_c: {}}",
				", withoutHeaders: {x-a: {prefix: o}}",
				", withoutHeaders: {x-b: {}}",
				`, queryParams: {q: {exact: "1"}}`,
				`, queryParams: {q: {regex: ".{0,1}"}}`,
				", queryParams: {r: {}}",
				", authority: {prefix: a}",
			)
		const both = "route: [{destination: {host: stable}, weight: 100}, {destination: {host: canary}, weight: 0}]"
		action := d.pick(
			both,
			both,
			both+", rewrite: {uri: /new}",
			both+", rewrite: {uri: /}",
			both+`, rewrite: {uriRegexRewrite: {match: "/(a|b)", rewrite: "/$\\1x"}}`,
			"route: [{destination: {host: canary}}]",
			"directResponse: {status: 418}",
			"redirect: {uri: /moved}",
		)
		rules = append(
			rules,
			fmt.Sprintf(
				"{name: r%d, match: [{%s}], %s, headers: {response: {set: {x-rule: %s/r%[1]d}}}}",
				i,
				match,
				action,
				name,
			),
		)
	}
	return fmt.Sprintf(
		"{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: %s}, spec: {hosts: [%q], http: [%s]}}",
		name,
		host,
		strings.Join(rules, ", "),
	)
}

func (d dice) httpRoute(name, host string) string {
	var rules []string
	for i := range 8 {
		path := d.pick(
			"PathPrefix, value: /a",
			"PathPrefix, value: /a/b/",
			"PathPrefix, value: /",
			"Exact, value: /ab",
			`RegularExpression, value: "/a.*c"`,
		)
		filter := d.pick("", "{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: /whole}}}, ")
		if strings.HasPrefix(path, "PathPrefix") {
			filter = d.pick(
				filter,
				"{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: "+d.pick(
					"/",
					"/new",
					"/new/",
				)+"}}}, ",
			)
		}
		more := d.pick(
			"",
			", method: GET",
			", headers: [{name: X-A, value: two}]",
			`, queryParams: [{name: q, value: "1"}]`,
			`, queryParams: [{name: q, value: "a%20b"}]`,
		)
		rules = append(
			rules,
			fmt.Sprintf(
				`{name: r%d, matches: [{path: {type: %s}%s}], backendRefs: [{name: stable, port: 80}, {name: canary, port: 80}],
  filters: [%s{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: x-rule, value: %s/r%[1]d}]}}]}`,
				i,
				path,
				more,
				filter,
				name,
			),
		)
	}
	return fmt.Sprintf(
		"{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %s}, spec: {parentRefs: [{name: edge}], hostnames: [%q], rules: [%s]}}",
		name,
		host,
		strings.Join(rules, ", "),
	)
}

func TestExplainAgreesWithEnvoy(t *testing.T) {
	t.Parallel()
	d := dice{rand.New(rand.NewPCG(7, 7))}
	v1, v2 := lab.StartBackend(t, "v1"), lab.StartBackend(t, "v2")
	documents := []string{
		lab.Rollout{
			Config: "{hosts: null}",
			Canary: "{stableService: stable, canaryService: canary}",
			Status: "{stableRS: a, currentPodHash: b, currentStepIndex: 2}",
			Steps: []string{
				lab.ScaleOne,
				lab.Header,
				`{setMirrorRoute: {name: mirror, match: [{path: {regex: "^/a/.*c$"}}, {path: {exact: /ab}, method: {exact: GET}}, {path: {prefix: /a/b}, headers: {x-a: {prefix: t}}}]}}`,
			},
		}.YAML(),
		v1.Pod(
			"default",
			"app",
			"a",
		),
		v2.Pod("default", "app", "b"),
		lab.Service("stable", "app"),
		lab.Service("canary", "app"),
		"{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge}, spec: {gatewayClassName: any, listeners: [{name: http, port: 80, protocol: HTTP}]}}",
	}
	for i, host := range []string{"a.%s.test", "b.%s.test", "c.%s.test", "d.%s.test", "*.%s.test", "*.deep.%s.test"} {
		documents = append(
			documents,
			d.virtualService(fmt.Sprint("vs", i), fmt.Sprintf(host, "mesh")),
			d.httpRoute(fmt.Sprint("hr", i), fmt.Sprintf(host, "edge")),
		)
	}
	ip, flags := lab.IP(
		t,
	), []string{
		"--mesh-gateway",
		lab.DefaultGateway,
		"--gateway-class",
		"any",
		"--port-offset",
		"23000",
	}
	f := lab.StartFiles(t, lab.FilesOptions{
		Files: map[string]string{"all.yaml": strings.Join(documents, "\n---\n")},
		Serve: lab.ServeOptions{Args: append([]string{"--bind-address", ip}, flags...)},
	})
	if status := lab.Run(t, lab.Binary(t), "status", "--server", f.Replica.URL); status.Status != 0 {
		t.Fatal(status.Stdout, status.Stderr)
	}
	f.Replica.StartEnvoy(t, lab.EnvoyOptions{Gateway: "default/edge"})
	clients := map[string]lab.Client{"mesh": f.Client(""), "edge": lab.NewClient(t, "", ip+":23080")}

	seen, copied := map[string]int{}, map[string]bool{}
	for i := range 1200 {
		zone := d.pick("mesh", "edge")
		host := d.pick(
			"a.",
			"b.",
			"c.",
			"d.",
			"A.",
			"x.",
			"x.deep.",
			"deep.",
			"",
		) + zone + ".test" + d.pick(
			"",
			"",
			"",
			":81",
			".",
		)
		path := d.pick(
			"/",
			"/a",
			"/a/",
			"/a/b",
			"/a/b/c",
			"/A/B",
			"/ab",
			"/ab/c",
			"/a/cc",
			"/b",
			"//a//b",
			"/x/../a/./b",
			"/a//../b",
			"/a/b/..",
			"/%61/b",
			"/a%2Fb",
			"/a/%7c",
			"/a;c",
		) +
			d.pick(
				"",
				"",
				"",
				"?",
				"?q=1",
				"?q=22&q=1",
				"?q",
				"?r&q=a%20b",
				"?x=c",
			)
		request := explain.Request{Method: d.pick("GET", "GET", "POST"), URL: "http://" + host + path}
		client := clients[zone].Host(host).Path(path).Method(request.Method).With("x-id", strconv.Itoa(i))
		headers := map[string]string{}
		for range d.IntN(3) {
			name, value, _ := strings.Cut(
				d.pick("x-a: one", "x-a: two", "x-a: one,two", "x-b: é", "x-b: 1", "x_c: 1", "x-canary: yes"),
				": ",
			)
			headers[name] = value
		}
		for name, value := range headers {
			request.Headers, client = append(request.Headers, name+": "+value), client.With(name, value)
		}

		var e explain.Explanation
		f.Replica.JSON(t, admin.ExplainRoute.Path()+"?"+request.Query().Encode(), &e)
		want, kind := explained(e)
		if got := observed(client.Send()); got != want {
			t.Errorf("%+v: Envoy gives %q, and explain says %q", request, got, want)
		}
		if seen[kind]++; kind == string(traffic.MirrorRoute) {
			copied[strconv.Itoa(i)] = true
		}
		// The command itself, live and offline, gives the same as the route.
		if i%300 == 0 {
			args := []string{"explain", "-o", "json", request.URL, "-X", request.Method}
			for _, header := range request.Headers {
				args = append(args, "-H", header)
			}
			for _, source := range [][]string{{"--server", f.Replica.URL}, append([]string{"-f", f.Dir}, flags...)} {
				var printed explain.Explanation
				err := json.Unmarshal([]byte(lab.Output(t, lab.Binary(t), slices.Concat(args, source)...)), &printed)
				if got, _ := explained(printed); err != nil || got != want {
					t.Errorf("%v: got %q, %v; want %q", slices.Concat(args, source), got, err, want)
				}
			}
		}
	}
	for _, kind := range []string{"base", "header", "mirror", "301", "307", "404", "418"} {
		if seen[kind] < 5 {
			t.Errorf("too few requests of kind %s: %v", kind, seen)
		}
	}
	lab.Await(t, "exactly the copies that explain promised", func() error {
		got := map[string]bool{}
		for _, r := range v2.Received() {
			if r.Mirror {
				got[r.Header.Get("x-id")] = true
			}
		}
		if !maps.Equal(got, copied) {
			return fmt.Errorf("%d requests were copied, and %d promised", len(got), len(copied))
		}
		return nil
	})
}

// explained and observed put an outcome in the same words.
func explained(e explain.Explanation) (outcome, kind string) {
	if len(e.Answers) == 0 {
		return "404", "no host"
	}
	a := e.Answers[0]
	if a.Status != 0 {
		return strings.TrimSpace(fmt.Sprint(a.Status, " ", a.Path)), fmt.Sprint(a.Status)
	}
	rule := strings.Join(strings.Split(a.Route.Name, "/")[2:4], "/")
	return fmt.Sprint(rule, " ", a.Destinations[0].Version, " ", a.Path), string(a.Route.Kind)
}

func observed(r lab.Response) string {
	if r.Status == 200 {
		return fmt.Sprint(r.Header.Get("x-rule"), " ", r.Version, " ", r.Received().Path)
	}
	if location, err := url.Parse(r.Header.Get("location")); err == nil && location.Path != "" {
		return fmt.Sprint(r.Status, " ", location.RequestURI())
	}
	return strconv.Itoa(r.Status)
}

// Go and Envoy read regexes differently. Whatever Validate lets through, Envoy must take.
func TestEnvoyTakesEveryRegexThatValidateDoes(t *testing.T) {
	t.Parallel()
	d := dice{rand.New(rand.NewPCG(1, 1))}
	var matches []string
	for len(matches) < 1500 {
		var pattern string
		for range 1 + d.IntN(6) {
			pattern += d.pick(
				"a",
				".",
				"*",
				"+?",
				"?",
				"|",
				"(",
				")",
				"(?i)",
				"(?s:",
				"(?U)",
				"(?P<n>",
				"(?<m>",
				"(?P<1>",
				"(?-i)",
				"[",
				"[^",
				"]",
				"-",
				"[[:^alpha:]]",
				"[:word:]",
				"^",
				"$",
				"{2}",
				"{0}",
				"{30}",
				"{0,300}",
				"{,1}",
				"{01}",
				`\w`,
				`\S`,
				`\b`,
				`\z`,
				`\A`,
				`\Q`,
				`\E`,
				`\C`,
				`\x80`,
				`\xff`,
				`\x{ff}`,
				`\x{100}`,
				`\377`,
				`\777`,
				`\0`,
				`\pL`,
				`\p{Greek}`,
				"é",
				"я",
				`\_`,
				`\ `,
				`\\`,
				`\-`,
			)
		}
		if (traffic.Match{Path: traffic.Text{Op: traffic.Regex, Value: pattern}}).Validate() == nil {
			matches = append(matches, fmt.Sprintf("{headerName: x, headerValue: {regex: %q}}", pattern))
		}
	}
	v1, v2 := lab.StartBackend(t, "v1"), lab.StartBackend(t, "v2")
	var documents, hosts []string
	for batch := range slices.Chunk(append(matches, `{headerName: x, headerValue: {regex: "(?i)[a-z]{190}"}}`), 60) {
		name := fmt.Sprint("app", len(hosts))
		step := `{setHeaderRoute: {name: header, match: [{headerName: x-canary, headerValue: {exact: "yes"}}, ` + strings.Join(
			batch,
			", ",
		) + "]}}"
		hosts, documents = append(hosts, name+".default.test"), append(
			documents,
			lab.Rollout{Name: name, Steps: []string{step}, Status: "{stableRS: a, currentPodHash: b}"}.YAML(),
			lab.Merge(
				v1.Pod("default", name, "a"),
				"metadata: {name: "+name+"-a}",
			),
			lab.Merge(v2.Pod("default", name, "b"), "metadata: {name: "+name+"-b}"),
		)
	}
	f := lab.StartFiles(t, lab.FilesOptions{Files: map[string]string{"all.yaml": strings.Join(documents, "\n---\n")}})
	if status := f.Replica.AwaitStatus(t, "", "all up to date"); strings.Contains(status, "Problem") {
		t.Fatal(status)
	}
	for _, host := range hosts {
		if got := f.Client(host).Canary().Send(); got.Version != "v2" {
			t.Errorf("%s: %d from %q", host, got.Status, got.Version)
		}
	}
}
