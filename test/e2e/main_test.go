// Package e2e tests the built binary among real Envoys and, where a test asks for it, a real API
// server and Argo Rollouts controller.
//
// Every test is parallel, and takes the lightest of these that will do:
//
//	lab.StartFiles(t, ...)   no cluster
//	shared(t).Namespace(t)   the shared lab
//	shared(t).Mesh(t)        the shared lab, on the gateway that serves internal names
//	shared(t).Isolated(t)    the shared lab, with a gateway and Envoys that the test may break
//	lab.Start(t, ...)        a lab of its own, to kill a replica, Argo or the API server
package e2e

import (
	"os"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// No hold runs out in the shared lab, however slow the machine.
var sharedLab = lab.Shared{Options: lab.Options{
	Mesh: true, Spares: 200,
	ServeArgs:  []string{"--grace=10m"},
	PluginArgs: []string{"--grace=10m", "--max-hold=10m"},
}}

func TestMain(m *testing.M) { os.Exit(sharedLab.Close(m.Run())) }

// shared returns the lab that tests share, which the first caller starts.
func shared(t *testing.T) *lab.Lab {
	t.Helper()
	return sharedLab.Get(t)
}

// overBothProtocols runs a test in parallel over delta and state-of-the-world ADS.
func overBothProtocols(t *testing.T, test func(t *testing.T, envoy lab.EnvoyOptions)) {
	t.Helper()
	for name, sotw := range map[string]bool{"delta": false, "sotw": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, lab.EnvoyOptions{SotW: sotw})
		})
	}
}
