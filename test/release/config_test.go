package release

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// The offline commands listen on nothing.
var offlineGateways = []string{
	"--gateway=default=127.0.0.1:10000",
	"--gateway=edge=127.0.0.1:10001",
	"--gateway=mesh=127.0.0.1:10002",
	"--mesh-gateway=mesh",
}

// offline runs a command that must find no error in the sound manifests, and returns its JSON.
func offline(t *testing.T, args ...string) string {
	t.Helper()
	input := []string{"-f", stored("manifests/rollouts.yaml"), "-f", stored("manifests/routes.yaml"), "-o", "json"}
	return lab.Output(t, lab.Binary(t), slices.Concat(args, input, offlineGateways)...)
}

// serveManifests serves a copy of the stored manifests from dir, with a pod for each revision of shop/cart.
func serveManifests(t *testing.T, dir string, o lab.ServeOptions) *lab.Replica {
	t.Helper()
	for _, name := range []string{"rollouts.yaml", "routes.yaml", "faults.yaml"} {
		lab.WriteFile(t, dir, name, read(t, stored("manifests/"+name)))
	}
	for hash, version := range map[string]string{"aaa": "v1", "bbb": "v2"} {
		lab.WriteFile(t, dir, hash+".yaml", lab.StartBackend(t, version).Pod("shop", "cart", hash))
	}
	o.Gateways = lab.Gateways(t, lab.DefaultGateway, "edge", "mesh")
	o.Args = append(o.Args, "--files", dir, "--mesh-gateway=mesh", "--bind-address=127.0.0.1")
	return lab.Serve(t, o)
}

func TestConfigFields(t *testing.T) {
	t.Parallel()
	check := func(config string) string {
		manifest := lab.Rollout{Config: "{" + config + "}"}.YAML()
		path := lab.WriteFile(t, lab.TempDir(t), "rollout.yaml", manifest)
		return lab.Run(t, lab.Binary(t), "check", "-f", path, "-o", "json").Stdout
	}
	// Without these two, a check that read no config would pass.
	expect(t, check("noSuchField: 1"), "code=UnknownField")
	expect(t, check("hosts: 1"), "code=InvalidConfig")
	for _, field := range golden(t, "config-fields") {
		expect(t, check(field), "checked[].name=app", "!code=UnknownField", "!code=InvalidConfig", "!code=InvalidHost")
	}
}

func TestStoredRolloutConfig(t *testing.T) {
	t.Parallel()
	const cart = "http://shop.example.com/cart/1"
	for name, c := range map[string]struct{ request, want []string }{
		"hosts and gateway": {[]string{cart}, []string{"answers[].gateway=edge", "route.rollout.name=cart", "targets[].percent=20"}},
		"pathPrefix":        {[]string{"http://shop.example.com/carts"}, []string{"answers[].status=404"}},
		"port":              {[]string{cart}, []string{"targets[].cluster=rollout/shop/cart/new/http/h1"}},
		"sticky.header":     {[]string{cart}, []string{"sticky.header=x-user"}},
		"headerMatch, one":  {[]string{cart, "-H", "x-a: 1"}, []string{"targets[].percent=20"}},
		"headerMatch, both": {[]string{cart, "-H", "x-a: 1", "-H", "x-b: 2"}, []string{"targets[].percent=100", "targets[].role=canary"}},
		"subsets":           {[]string{"http://cart.shop/"}, []string{"targets[].percent=20", "targets[].role=canary"}},
		"routes":            {[]string{"http://cart.shop/fixed"}, []string{"targets[].percent=50", "!targets[].percent=20"}},
		"annotation":        {[]string{"http://pay.example.com/"}, []string{"route.rollout.name=pay", "sticky.cookie=side"}},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, offline(t, append([]string{"explain", "--step", "3"}, c.request...)...), c.want...)
		})
	}
	t.Run("minProxies", func(t *testing.T) {
		r := serveManifests(t, lab.TempDir(t), lab.ServeOptions{})
		expect(t, r.Get(t, "/v1/rollouts/shop/cart"), "rollouts[].minProxies=2")
	})
}

func TestStoredSettings(t *testing.T) {
	t.Parallel()
	settings := stored("settings.yaml")
	t.Run("check", func(t *testing.T) {
		offline(t, "check", "--config", settings)
	})
	t.Run("render", func(t *testing.T) {
		rendered := renderedGateways(t, offline(t, "render", "--config", settings))
		expect(t, rendered["edge"],
			"json_format.user_agent=%REQ(user-agent)%",
			"header.key=x-revision",
			"xff_trusted_cidrs.cidrs[].address_prefix=10.0.0.0",
			"http_filters[].name=envoy.filters.http.header_mutation",
			"http_filters[].name=envoy.filters.http.cdn_loop",
			"load_assignment.cluster_name=collector",
			"tracing.provider.name=envoy.tracers.opentelemetry",
		)
		expect(t, rendered["default"],
			"xff_num_trusted_hops=2",
			"listener_filters[].name=envoy.filters.listener.proxy_protocol",
		)
		// The mesh gateway has no settings, so it shows that the text is there by default.
		for gateway, text := range map[string]string{"edge": `"upstream"`, "default": `"request_id"`} {
			if !strings.Contains(rendered["mesh"], text) || strings.Contains(rendered[gateway], text) {
				t.Errorf("accessLog: want the field %s on gateway mesh, and not on %s", text, gateway)
			}
		}
	})
	t.Run("hostOwners", func(t *testing.T) {
		claim := lab.Rollout{Namespace: "other", Host: "shop.example.com", Gateway: "edge"}.YAML()
		args := []string{
			"check",
			"-f",
			lab.WriteFile(t, lab.TempDir(t), "claim.yaml", claim),
			"--config",
			settings,
			"-o",
			"json",
		}
		expect(t, lab.Run(t, lab.Binary(t), append(args, offlineGateways...)...).Stdout, "code=HostTaken")
	})
	t.Run("serve", func(t *testing.T) {
		collector := lab.StartBackend(t, "collector")
		text := substitute(t, read(t, settings), map[string]string{"127.0.0.9": collector.IP})
		path := lab.WriteFile(t, lab.TempDir(t), "settings.yaml", text)
		r := serveManifests(t, lab.TempDir(t), lab.ServeOptions{Args: []string{"--config", path}})
		client := r.StartEnvoy(t, lab.EnvoyOptions{Gateway: "edge"}).Client(t, "shop.example.com").Path("/cart")
		header := client.AwaitStatus(http.StatusOK).Header
		if header.Get("x-revision") == "" || header.Get("x-filtered") != "yes" {
			t.Errorf("want x-revision from revisionHeader, and x-filtered from filters: %v", header)
		}
	})
}

// renderedGateways returns the resources of each gateway, as JSON.
func renderedGateways(t *testing.T, output string) map[string]string {
	t.Helper()
	var rendering struct {
		Gateways []struct {
			Name      string
			Resources json.RawMessage
		}
	}
	must(t, json.Unmarshal([]byte(output), &rendering))
	gateways := map[string]string{}
	for _, g := range rendering.Gateways {
		gateways[g.Name] = string(g.Resources)
	}
	return gateways
}
