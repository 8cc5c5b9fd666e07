package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestARolloutPastALimitIsToldSoByServeAndByCheck(t *testing.T) {
	t.Parallel()
	s := startScript(t, lab.EnvoyOptions{}, lab.Rollout{})
	s.Load()
	aliases := "a: &a " + strings.Repeat("x", 100_000) + "\nroutes: [" + strings.Repeat("*a,", 1900) + "]"
	regex := fmt.Sprintf(
		"{setHeaderRoute: {name: header, match: [{headerName: x-a, headerValue: {regex: %q}}]}}",
		strings.Repeat("[a-z]{0,1000}", 16),
	)
	for _, c := range []struct {
		rollout        lab.Rollout
		annotation     string
		says           string
		keepsItsRoutes bool
	}{
		{lab.Rollout{Name: "aliases"}, aliases, "aliases expand past the limit", false},
		{lab.Rollout{Name: "regex", Steps: []string{regex}}, "", "over the limit of 512", true},
		{lab.Rollout{Name: "steps", Steps: strings.Fields(strings.Repeat(`{"pause":{}} `, 1001))}, "", "more steps than the limit of 1000", true},
	} {
		r := c.rollout
		r.Status = splitAt(0, "a", 50, "b", 50)
		manifest := lab.Merge(r.YAML(), fmt.Sprintf("metadata: {annotations: {rollout-xds/config: %q}}", c.annotation))
		s.files.Write(
			r.Name+".yaml",
			manifest,
			lab.StartBackend(t, "a").Pod("default", r.Name, "a"),
			lab.StartBackend(t, "b").Pod("default", r.Name, "b"),
		)
		s.files.Replica.AwaitStatus(t, "default/"+r.Name, "error", c.says)
		if c.keepsItsRoutes {
			s.Host(r.Name + ".default.test").Await(lab.Split{"a": 50, "b": 50})
		}
		result := lab.Run(t, lab.Binary(t), "check", "-f", lab.WriteFile(t, t.TempDir(), "all.yaml", manifest))
		if !strings.Contains(result.Stdout, c.says) {
			t.Errorf("%s: check gave %+v", r.Name, result)
		}
	}
}
