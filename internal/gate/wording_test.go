package gate

import (
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/xds"
)

func TestARejectionOfTheRescueNamesEnvoysAge(t *testing.T) {
	const (
		missing = "Didn't find a registered implementation for "
		// tooOld is what Envoy 1.36 to 1.39 say.
		tooOld = missing + "'rollout-xds.rescue' with type URL: " +
			"'envoy.extensions.router.cluster_specifiers.priority_group.v3.PriorityGroupClusterSpecifier'"
		other = missing + "'mine' with type URL: 'example.Filter'"
	)
	for reason, want := range map[string]string{
		tooOld: "that Envoy is too old for rescue, which needs Envoy 1.40 or later; upgrade Envoy, or remove rescue",
		other:  "'example.Filter'; mend what Envoy names",
	} {
		r := rejected(xds.Rejection{Resource: "table t", Reason: reason}, []Stream{{ProxyState: stream("edge/a")}})
		if got := r.Cause + "; " + r.WayOut; r.Type != Rejected || !strings.Contains(got, want) {
			t.Errorf("got %s: %s, want %s", r.Type, got, want)
		}
	}
}
