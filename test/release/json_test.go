package release

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Between them, these requests give an explanation every field.
var explained = []string{
	"http://shop.example.com/cart/copied",
	"http://shop.example.com/elsewhere",
	"http://faulty.example.com/",
}

func TestOfflineJSON(t *testing.T) {
	t.Parallel()
	run := func(args ...string) string {
		args = append(args, "-f", stored("manifests"), "-o", "json")
		result := lab.Run(t, lab.Binary(t), append(args, offlineGateways...)...)
		if result.Status != 1 {
			t.Fatalf("%s: exit status %d, want 1 for an error Problem\n%s", args[0], result.Status, result.Stderr)
		}
		return result.Stdout
	}
	outputs := map[string][]string{
		"check":   {run("check")},
		"plan":    {run("plan")},
		"render":  {run("render")},
		"version": {lab.Output(t, lab.Binary(t), "version", "-o", "json")},
	}
	for _, url := range explained {
		outputs["explain"] = append(outputs["explain"], run("explain", url, "--step", "3"))
	}
	for command, documents := range outputs {
		if err := lost(t, "json-"+command, fields(t, documents...)); err != nil {
			t.Error(err)
		}
	}
}

func TestServedJSONAndMetrics(t *testing.T) {
	t.Parallel()
	dir := lab.TempDir(t)
	r := serveManifests(t, dir, lab.ServeOptions{})
	await := func(name string, observe func() []string) {
		t.Helper()
		lab.Await(t, name, func() error { return lost(t, name, observe()) })
	}
	get := func(from *lab.Replica, paths ...string) func() []string {
		return func() []string {
			var bodies []string
			for _, path := range paths {
				bodies = append(bodies, from.Get(t, path))
			}
			return fields(t, bodies...)
		}
	}
	command := func(args ...string) string {
		return lab.Run(t, lab.Binary(t), append(args, "--server", r.URL, "-o", "json")...).Stdout
	}

	client := r.StartEnvoy(t, lab.EnvoyOptions{Gateway: "edge"}).Client(t, "shop.example.com").Path("/cart")
	await("json-traffic", func() []string {
		client.Send()
		return fields(t, r.Get(t, "/v1/traffic?rollout=shop/cart&window=30s&step=10s"))
	})

	// Many fields show only for a proxy that is in some trouble.
	r.StartEnvoy(t, lab.EnvoyOptions{Gateway: "unknown", NoWait: true})
	r.StartFakeProxy(t, "edge", "rejecting").Reject("for the test")
	r.StartFakeProxy(t, "edge", "slow").Hold()
	lab.WriteFile(
		t,
		dir,
		"rollouts.yaml",
		strings.ReplaceAll(read(t, stored("manifests/rollouts.yaml")), "x-user", "x-account"),
	)

	await("json-report", get(r, "/v1/rollouts"))
	await("json-report", func() []string { return fields(t, command("status")) })
	await("json-rollout", get(r, "/v1/rollouts/shop/cart", "/v1/rollouts/shop/faulty"))
	await("json-proxies", get(r, "/v1/proxies"))
	await(
		"json-wait",
		get(
			r,
			"/v1/rollouts/shop/cart/wait?timeout=0s&pods=true&resourceVersion=7&uid=cart-uid",
			"/v1/rollouts/shop/faulty/wait",
		),
	)
	await("json-analysis", get(r, "/v1/rollouts/shop/cart/analysis?window=30s"))
	await("metrics", func() []string { return series(r.Get(t, "/metrics")) })

	var paths, outputs []string
	for _, url := range explained {
		paths = append(paths, "/v1/explain?method=GET&header=x-a:1&url="+url)
		outputs = append(outputs, command("explain", url))
	}
	await("json-explain-served", get(r, paths...))
	await("json-explain-served", func() []string { return fields(t, outputs...) })

	status, body := request(t, r.URL+"/v1/rollouts/shop/absent", "")
	if status != http.StatusNotFound {
		t.Errorf("a Rollout that is not served: status %d, want 404", status)
	}
	await("json-error", func() []string { return fields(t, body) })

	survivor := lab.Serve(
		t,
		lab.ServeOptions{Name: "survivor", Args: []string{"--files", lab.TempDir(t), "--peers", r.URL}},
	)
	r.Kill()
	await("json-lost-peer", get(survivor, "/v1/rollouts", "/v1/traffic"))
}

// request returns the status too, which lab.Fetch does not.
func request(t *testing.T, url, token string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: lab.Patience}
	resp, err := client.Do(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(body)
}

var labelPattern = regexp.MustCompile(`(\w+)="(?:[^"\\]|\\.)*"`)

// series lists each "NAME TYPE" and "NAME{LABEL}" of a scrape.
func series(scrape string) []string {
	var all []string
	for line := range strings.Lines(scrape) {
		if declared, ok := strings.CutPrefix(line, "# TYPE "); ok {
			all = append(all, strings.TrimSpace(declared))
			continue
		}
		name, labels, _ := strings.Cut(line, "{")
		for _, match := range labelPattern.FindAllStringSubmatch(labels, -1) {
			all = append(all, name+"{"+match[1]+"}")
		}
	}
	return all
}

// The outputs above embed these types, and leave out most of their fields when those are empty.
func TestJSONOfServedTypes(t *testing.T) {
	t.Parallel()
	var served struct {
		Route   traffic.Route
		State   traffic.State
		Problem input.Problem
		Proxy   xds.ProxyState
	}
	fill(reflect.ValueOf(&served).Elem(), 0)
	data, err := json.Marshal(served)
	must(t, err)
	must(t, lost(t, "json-types", fields(t, string(data))))
}

// fill leaves nothing empty. The depth is limited, as a type may come to contain itself.
func fill(v reflect.Value, depth int) {
	switch {
	case !v.CanSet() || depth > 12:
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), depth+1)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), depth+1)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), depth+1)
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	case v.CanFloat():
		v.SetFloat(1)
	}
}
