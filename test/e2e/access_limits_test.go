package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestAPolicyThatOutgrowsTheLimitsClosesItsRule(t *testing.T) {
	t.Parallel()
	staff := policyExample(t, "Policies by route", "")
	r := startAccess(t, lab.EnvoyOptions{}, staff, "")
	var matches []string
	for i := range 50 {
		matches = append(matches, fmt.Sprintf("{path: {value: /admin/denied}, queryParams: [{name: q, value: v%d}]}", i))
	}
	r.Write("admin.yaml", gatewayObject("HTTPRoute", "admin", `parentRefs: [{name: edge}], hostnames: [shop.test],
		rules: [{matches: [`+strings.Join(matches, ", ")+`], filters: [`+policyFilter("staff-only")+`], `+toHTTP1+`}]`))
	stranger := r.client.Path("/admin/denied?q=v1")
	stranger.AwaitStatus(http.StatusForbidden)

	r.configure(strings.Replace(staff, "exact: staff", "exact: "+strings.Repeat("x", 250_000), 1))
	lab.Until(t, "the new table", func() bool { return stranger.Send().Status != http.StatusForbidden })
	r.expect(stranger, http.StatusInternalServerError)
	r.expect(r.client.Path("/open"), http.StatusOK)
}
