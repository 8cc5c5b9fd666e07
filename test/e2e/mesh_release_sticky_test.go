package e2e

import (
	"net/http"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestAFiltersStickyHeaderCountsOnlyIfTheRouteIsPickedAgain(t *testing.T) {
	t.Parallel()
	const filters = `"@type": type.googleapis.com/envoy.extensions.filters.http.`
	for name, c := range map[string]struct {
		config string
		sides  int
	}{
		"lua": {filters + `lua.v3.Lua, default_source_code: {
  inline_string: "function envoy_on_request(r) r:headers():add('x-user', 'ann') end"}`, 1},
		"header_mutation": {filters + `header_mutation.v3.HeaderMutation, mutations: {
  request_mutations: [{append: {header: {key: x-user, value: ann}}}]}`, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			text := settingsOfDefault("filters: [{name: user, typed_config: {" + c.config + "}}]")
			serve := lab.ServeOptions{Args: []string{"--config", lab.WriteFile(t, t.TempDir(), "settings.yaml", text)}}
			r := startRescueRig(t, lab.FilesOptions{Serve: serve}, midUpdate("sticky: {header: x-user}", 50))
			user := r.client.AwaitStatus(http.StatusOK).Received().Header.Get("x-user")
			if counts := r.client.Sample(100); user != "ann" || counts.Failed > 0 || len(counts.Versions) != c.sides {
				t.Errorf("the user %q met %v, want %d sides", user, counts, c.sides)
			}
		})
	}
}
