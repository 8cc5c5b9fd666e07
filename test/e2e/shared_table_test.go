package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// Envoy has no route for a host between the move of its scope and the arrival of its new table.
func TestAHostMovesBetweenTablesAndLosesNoRequest(t *testing.T) {
	t.Parallel()
	for name, envoy := range map[string]lab.EnvoyOptions{"delta": {}, "sotw": {SotW: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startScript(t, envoy, lab.Rollout{})
			s.LoadAt(4, 0)
			const many = "hosts: [app.default.test, a.test, b.test, c.test, d.test]"
			for round := range 6 {
				version := fmt.Sprint("v", round+2)
				s.addPod(version)
				s.rollout.Config = []string{many, "hosts: [app.default.test]"}[round%2]
				s.write(promotedTo(version))
				// Once the gate is open, the host is served from its new table.
				s.Expect(lab.All(version))
				dump := s.files.Envoy.Get(t, "/config_dump?resource=dynamic_scoped_route_configs")
				if shared := strings.Contains(dump, "/+"); shared != (round%2 == 0) || strings.Contains(dump, ":next") {
					t.Fatalf("round %d has the scopes %s", round, dump)
				}
				if round%2 == 0 {
					s.Host("D.test").Await(lab.All(version))
				}
			}
		})
	}
}
