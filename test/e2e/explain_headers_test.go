package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// Each case is a match and the headers of a request. Envoy, a server and -f must agree on whether it fits.
func TestExplainSeesHeadersAsEnvoyDoes(t *testing.T) {
	t.Parallel()
	cases := [][]string{
		{`headers: {cookie: {exact: "a=1; b=2"}}`, "Cookie: a=1", "Cookie: b=2"},
		{`headers: {cookie: {exact: "a=1,b=2"}}`, "Cookie: a=1", "Cookie: b=2"},
		{`headers: {cookie: {exact: "b=2"}}`, "Cookie: a=1", "Cookie: b=2"},
		{`headers: {x-a: {exact: "1,2"}}`, "x-a: 1", "x-a: 2"},
		{`headers: {x-a: {exact: "2"}}`, "x-a: 1", "x-a: 2"},
		{`withoutHeaders: {x-a: {exact: "2"}}`, "x-a: 1", "x-a: 2"},
		{`withoutHeaders: {x-a: {exact: "3"}}`, "x-a: 1", "x-a: 2"},
		{`headers: {x-forwarded-proto: {exact: https}}`, "x-forwarded-proto: https"},
		{`headers: {x-forwarded-proto: {exact: https}}`, "x-forwarded-proto: HTTPS"},
		{`headers: {x-forwarded-proto: {exact: http}}`},
		{`withoutHeaders: {x-forwarded-proto: {exact: https}}`, "x-forwarded-proto: https"},
		{`scheme: {exact: https}`, "x-forwarded-proto: https"},
		{`scheme: {exact: http}`, "x-forwarded-proto: other"},
		{`headers: {x-forwarded-for: {prefix: 192.0.2.1}}`, "x-forwarded-for: 192.0.2.1"},
	}
	for _, name := range []string{"x-plain", "x_a", "x-envoy-a", "x-request-id", "x-rollout-mirror", "x-rollout-scope", "x-forwarded-client-cert", "keep-alive", "proxy-connection"} {
		cases = append(cases, []string{fmt.Sprintf("headers: {%s: {exact: mine}}", name), name + ": mine"})
	}
	for _, name := range []string{"accept", "authorization", "if-range", "if-unmodified-since", "via"} {
		cases = append(cases, []string{fmt.Sprintf(`headers: {%s: {exact: "1,2"}}`, name), name + ": 1", name + ": 2"})
	}
	var documents []string
	for i, c := range cases {
		documents = append(
			documents,
			fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: h%d},
  spec: {hosts: [h%[1]d.test], http: [{match: [{%s}], directResponse: {status: 418}}]}}`, i, c[0]),
		)
	}
	for name, trust := range map[string]string{"nobody": "{}", "hops": "{trustedHops: 1}", "ranges": "{trustedRanges: [127.0.0.0/8]}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := lab.WriteFile(t, t.TempDir(), "settings.yaml", "gateways: {default: "+trust+"}")
			flags := []string{"--mesh-gateway", lab.DefaultGateway, "--config", settings}
			f := lab.StartFiles(t, lab.FilesOptions{
				Files: map[string]string{"all.yaml": strings.Join(documents, "\n---\n")},
				Serve: lab.ServeOptions{Args: flags},
			})
			f.Replica.AwaitStatus(t, "", "all up to date")
			for i, c := range cases {
				host := fmt.Sprintf("h%d.test", i)
				client := f.Client(host)
				args := []string{"explain", "-o", "json", host}
				for _, header := range c[1:] {
					name, value, _ := strings.Cut(header, ": ")
					client = client.With(name, value)
					args = append(args, "-H", header)
				}
				if slices.Contains(c, "Cookie: a=1") {
					client = client.HTTP2()
				}
				want := observed(client.Send())
				for _, source := range [][]string{{"--server", f.Replica.URL}, append([]string{"-f", f.Dir}, flags...)} {
					var e explain.Explanation
					err := json.Unmarshal([]byte(lab.Output(t, lab.Binary(t), slices.Concat(args, source)...)), &e)
					if got, _ := explained(e); err != nil || got != want {
						t.Errorf("%q: Envoy gives %s, and explain %s says %s (%v)", c, want, source[0], got, err)
					}
				}
			}
		})
	}
}
