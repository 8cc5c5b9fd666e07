package settings

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

func parse(text string) (*File, []input.Problem) {
	gateways := []traffic.Gateway{{Name: "default"}, {Name: "public"}, {Name: "inner"}}
	return content{path: "f.yaml", text: text}.parse(BuiltIn{Gateways: gateways, Mesh: "inner"})
}

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	file, problems := parse(text)
	if file == nil {
		t.Fatalf("%v in:\n%s", problems, text)
	}
	return file
}

func TestOwnFields(t *testing.T) {
	file := mustParse(t, "\ufeff"+strings.ReplaceAll(`
gateways:
  default: &shared
    revisionHeader: X-Revision
    proxyProtocol: true
    trustedRanges: [10.1.2.3/8, 10.0.0.0/8, "fd00::/8"]
    accessLog: {fields: {agent: "%REQ(user-agent)%", pod: ""}}
  public:
    <<: *shared
    accessLog: {enabled: false}
    hostOwners: {"*.shop.test": [a, b], closed.test: []}
  team/edge: {trustedHops: 2}
  inner: {keepRequestID: true}
`, "\n", "\r\n"))
	ranges := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fd00::/8")}
	for name, want := range map[string]snapshot.Settings{
		"default":   {RevisionHeader: "x-revision", ProxyProtocol: true, TrustedRanges: ranges, LogFields: map[string]string{"agent": "%REQ(user-agent)%", "pod": ""}},
		"public":    {RevisionHeader: "x-revision", ProxyProtocol: true, TrustedRanges: ranges, NoAccessLog: true},
		"team/edge": {TrustedHops: 2},
		"inner":     {KeepRequestID: true},
		"other":     {},
	} {
		if diff := cmp.Diff(
			want,
			file.Gateway(name),
			cmp.Comparer(func(a, b netip.Prefix) bool { return a == b }),
		); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	owners := map[string]map[string][]string{"public": {"*.shop.test": {"a", "b"}, "closed.test": {}}}
	if diff := cmp.Diff(owners, file.HostOwners()); diff != "" {
		t.Error(diff)
	}
	unused := file.Unused([]traffic.Gateway{{Name: "default"}, {Name: "public"}, {Name: "inner"}, {Name: "team/egde"}})
	if len(unused) != 1 ||
		unused[0].String() != `f.yaml:12: warning SettingsUnused: gateways.team/edge: no gateway has this name; did you mean "team/egde"?` {
		t.Errorf("unused: %v", unused)
	}
}

func TestEnvoysLenientYAML(t *testing.T) {
	c := mustParse(t, `
gateways:
  default:
    clusters:
      name: 5
      type: strict_dns
      connectTimeout: 0.25s
      per_connection_buffer_limit_bytes: "1024"
      metadata: {filter_metadata: {x: {y: [1, true]}}}
`).Gateway("default").Clusters[0]
	if c.GetName() != "5" || c.GetType().String() != "STRICT_DNS" || c.GetConnectTimeout().GetNanos() != 250e6 ||
		c.GetPerConnectionBufferLimitBytes().
			GetValue() !=
			1024 || len(c.GetMetadata().GetFilterMetadata()["x"].GetFields()["y"].GetListValue().GetValues()) != 2 {
		t.Errorf("got %v", c)
	}
}

const (
	head   = "gateways:\n  default:\n    "
	filter = head + "filters:\n    - name: f\n      typed_config:\n        \"@type\": type.googleapis.com/envoy.extensions.filters.http."
)

var badFiles = []struct {
	text string
	line int
	want string
}{
	{"", 0, "the file is empty"},
	{"# nothing\n---\n", 0, "the file is empty"},
	{"gateways: {}\n---\ngateways: {}", 2, "second YAML document"},
	{"gateways:\n  a: b: c", 2, "invalid YAML: mapping values"},
	{head + "trustedHops: 1\n    trustedHops: 2", 4, "already defined"},
	{"gateways: &a {default: *a}", 1, "contains itself"},
	{"- a", 1, "expected a map"},
	{"gateway: {}", 1, `gateway: unknown field; did you mean "gateways"?`},
	{"gateways:\n  pubilc: {}", 2, `no built-in gateway has this name; did you mean "public"?`},
	{head + "filters:", 3, "gateways.default.filters: expected a map"},
	{head + "trustedHops: -1", 3, "expected a value of type uint32"},
	{head + "trustedRanges:\n    - 10.0.0.0/8\n    - 10.0.0.1", 5, `trustedRanges[1]: "10.0.0.1" is not an address range`},
	{head + "trustedHops: 1\n    trustedRanges: [10.0.0.0/8]", 2, "both trustedHops and trustedRanges"},
	{head + "escapedSlashes: drop", 3, `escapedSlashes: unknown value "drop"; use redirect, keep or reject`},
	{head + "underscoreHeaders: Reject", 3, `did you mean "reject"?`},
	{head + "underscoreHeaders:", 3, "expected text"},
	{head + "mergeSlashes: keep", 3, "expected a value of type bool"},
	{head + "streamIdleTimeout: 300", 3, `"300" is not a duration with a unit`},
	{head + "streamIdleTimeout: -1s", 3, `"-1s" is not from 0s to 24h`},
	{head + "streamIdleTimeout: 25h", 3, `"25h" is not from 0s to 24h; write it as in 30m, or 0s for no limit`},
	{head + "streamIdleTimeout: 5us", 3, "under 1ms"},
	{head + "keepRequestID: true", 2, "no peer is trusted; set trustedHops or trustedRanges"},
	{"gateways:\n  team/inner: {keepRequestID: true}", 2, "no peer is trusted"},
	{head + "revisionHeader: Host", 3, "cannot be the name"},
	{head + "revisionHeader: a b", 3, "cannot be the name"},
	{head + "hostOwners: {Shop.test: [a]}", 3, "not a valid host"},
	{head + "hostOwners: {shop.test: [a/b]}", 3, "not a valid namespace"},
	{"gateways:\n  a/b: {hostOwners: {a: [b]}}", 2, "for built-in gateways"},
	{head + "filters: [{name: f}]", 3, "no typed_config"},
	{head + "filters: [{name: f, typed_config: {}}]", 3, `"@type" is missing`},
	{filter + "nope.v3.Nope", 6, "SettingsTypeUnknown"},
	{filter + "router.v3.Router", 4, "the router is always added"},
	{filter + "lua.v3.Lua\n      is_optional: true", 4, "without this filter"},
	{
		filter + "lua.v3.Lua\n        stat_prefx: a",
		7,
		`filters[0].typed_config.stat_prefx: unknown field; did you mean "stat_prefix"?`,
	},
	{
		filter + "local_ratelimit.v3.LocalRateLimit\n        stat_prefix: a\n        token_bucket: {max_tokens: 1}",
		8,
		"TokenBucket.FillInterval: value is required",
	},
	{
		filter + "ext_authz.v3.ExtAuthz\n        grpc_service: {envoy_grpc: {cluster_name: authz}}",
		7,
		`cluster "authz" is not defined`,
	},
	{filter + "ext_authz.v3.ExtAuthz\n        http_service: {}\n        grpc_service: {}", 8, "http_service is set too"},
	{head + "clusters: [{name: a, connect_timeout: 250ms}]", 3, "expected a Duration; write seconds"},
	{head + "clusters: [{name: a, type: STRICTDNS}]", 3, `did you mean "STRICT_DNS"?`},
	{head + "clusters: [{name: a, type: EDS}]", 3, "type EDS"},
	{head + "clusters:\n    - name: a\n    - name: a", 5, "defined twice"},
	{head + "clusters: [{name: rollout/a/b/c/80/h1}]", 3, "reserved"},
}

func TestBadFileNamesLineAndCause(t *testing.T) {
	for _, c := range badFiles {
		file, problems := parse(c.text)
		if file != nil || len(problems) != 1 || problems[0].Line != c.line ||
			!strings.Contains(problems[0].String(), c.want) {
			t.Errorf("got %v, want line %d and %q, for:\n%s", problems, c.line, c.want, c.text)
		}
	}
}

func manualsExamples(t testing.TB) []string {
	var page []byte
	for _, name := range []string{"gateway.md", "policies.md"} {
		text, err := os.ReadFile("../../docs/" + name)
		if err != nil {
			t.Fatal(err)
		}
		page = append(page, text...)
	}
	var examples []string
	for _, m := range regexp.MustCompile("(?s)```yaml\n(gateways:.*?)```").FindAllStringSubmatch(string(page), -1) {
		examples = append(examples, m[1])
	}
	return examples
}

func TestManualsExamplesGiveStableBytes(t *testing.T) {
	examples := manualsExamples(t)
	if len(examples) < 5 {
		t.Fatalf("only %d examples were found", len(examples))
	}
	for _, text := range examples {
		versions := func() (out []uint64) {
			s := mustParse(t, text).Gateway("default")
			listeners, err := snapshot.Resources(traffic.Plan{Listeners: []traffic.Listener{{Address: "127.0.0.1", Port: 1}}}, s)
			clusters, extraErr := snapshot.Extra(s)
			if err != nil || extraErr != nil {
				t.Fatal(err, extraErr)
			}
			for _, r := range append(listeners, clusters...) {
				out = append(out, r.Version)
			}
			return out
		}
		if diff := cmp.Diff(versions(), versions()); diff != "" {
			t.Errorf("%s for:\n%s", diff, text)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range badFiles {
		f.Add(c.text)
	}
	for _, text := range manualsExamples(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, problems := parse(text)
		if (file == nil) == (len(problems) == 0) {
			t.Fatalf("file %v with problems %v", file, problems)
		}
		plan := traffic.Plan{
			Listeners: []traffic.Listener{{Address: "127.0.0.1", Port: 1}},
			Tables:    []traffic.Table{{Name: "1/*"}},
		}
		if _, err := snapshot.Resources(plan, file.Gateway("default")); err != nil {
			t.Fatalf("a file that was taken cannot be encoded: %v", err)
		}
	})
}

func TestWatchReportsEachState(t *testing.T) {
	dir := t.TempDir()
	path := lab.WriteFile(t, dir, "settings.yaml", head+"revisionHeader: first")
	seen := make(chan string, 10)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		defer close(seen)
		_ = Watch(ctx, path, func(f *File, problems []input.Problem) {
			if f == nil {
				seen <- problems[0].Cause
			} else {
				seen <- f.Gateway("default").RevisionHeader
			}
		}, BuiltIn{})
	}()
	next := func(want string) {
		t.Helper()
		lab.Until(t, want, func() bool { return len(seen) > 0 })
		if got := <-seen; !strings.Contains(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	next("first")
	lab.WriteFile(t, dir, "settings.yaml", "")
	next("empty")
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	next("no such file")
	lab.WriteFile(t, dir, "target", head+"revisionHeader: second")
	if err := os.Symlink(filepath.Join(dir, "target"), path); err != nil {
		t.Fatal(err)
	}
	next("second")
	lab.WriteFile(t, dir, "target", strings.Repeat("#", maxSize+1))
	next("larger than the limit")
	stop()
	if extra, open := <-seen; open {
		t.Errorf("reported with no change: %s", extra)
	}
}
