package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func signedToken(key, claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims))
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(signed))
	return "Bearer " + signed + "." + encode(mac.Sum(nil))
}

func TestTheManualsJWTPolicy(t *testing.T) {
	t.Parallel()
	const key = "a key of thirty-two bytes, or so"
	keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(
			w,
			`{"keys": [{"kty": "oct", "alg": "HS256", "k": %q}]}`,
			base64.RawURLEncoding.EncodeToString([]byte(key)),
		)
	}))
	t.Cleanup(keys.Close)
	example := strings.Replace(policyExample(t, "JWT", keys.Listener.Addr().String()), "timeout: 2s", "timeout: 120s", 1)
	r := startAccess(t, lab.EnvoyOptions{}, example, policyFilter("token"))
	const claims = `{"iss": "https://login.example.com", "aud": "shop"}`
	r.expectAllowed(r.client.With("Authorization", signedToken(key, claims)))
	r.expectDenied(r.client, http.StatusUnauthorized)
	r.expectDenied(r.client.With("Authorization", signedToken("another key", claims)), http.StatusUnauthorized)
}

func TestTheManualsIPAllowList(t *testing.T) {
	t.Parallel()
	example := policyExample(t, "An IP allow list", "")
	r := startAccess(t, lab.EnvoyOptions{}, example, policyFilter("office-only"))
	inOffice := r.client.With("X-Forwarded-For", "203.0.113.7")
	r.expectDenied(inOffice, http.StatusForbidden)

	r.configure(example + "    trustedHops: 1\n")
	r.awaitAdmin(inOffice, http.StatusOK)
	r.expectAllowed(inOffice)
	r.expectDenied(r.client.With("X-Forwarded-For", "203.0.113.7, 198.51.100.1"), http.StatusForbidden)
}

func TestTheManualsRateLimitByRule(t *testing.T) {
	t.Parallel()
	onSlowDrainingEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		// No token comes back while the test runs.
		example := strings.ReplaceAll(policyExample(t, "A rate limit", ""), "60s", "6000000s")
		r := startAccess(t, envoy, example, policyFilter("rate-limit"))
		ways := everyWay(r.client.Path("/admin/allowed"))
		for i := range 100 {
			r.expect(ways[i%len(ways)], http.StatusOK)
		}
		r.expectDenied(r.client, http.StatusTooManyRequests)

		// Another rule has a bucket of its own, and the new table does not fill the first.
		r.Write("other.yaml", gatewayObject("HTTPRoute", "other", `parentRefs: [{name: edge}], hostnames: [shop.test],
			rules: [{matches: [{path: {value: /other}}], filters: [`+policyFilter("rate-limit")+`,
			{type: RequestRedirect, requestRedirect: {scheme: https}}]}]`))
		r.client.Path("/other").AwaitStatus(http.StatusFound)
		r.expectDenied(r.client, http.StatusTooManyRequests)
	})
}

func TestTheManualsBodySizeLimit(t *testing.T) {
	t.Parallel()
	onSlowDrainingEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := startAccess(t, envoy, policyExample(t, "A body size limit", ""), policyFilter("max-1m"))
		send := func(path string, size int) int {
			// Its length is not declared.
			status, _ := r.post(path, io.MultiReader(strings.NewReader(strings.Repeat("x", size))))
			return status
		}
		expect := func(path string, size, want int) {
			t.Helper()
			if got := send(path, size); got != want {
				t.Errorf("%d bytes to %s: got %d, want %d", size, path, got, want)
			}
		}
		expect("/admin/allowed", 1<<20, http.StatusOK)
		expect("/admin/denied", 1<<20+1, http.StatusRequestEntityTooLarge)
		expect("/open", 2<<20, http.StatusOK)

		r.choose(policyFilter("max-8m"))
		lab.Until(t, "the higher limit", func() bool { return send("/admin/allowed", 2<<20) == http.StatusOK })
		expect("/admin/allowed", 8<<20, http.StatusOK)
		expect("/admin/denied", 8<<20+1, http.StatusRequestEntityTooLarge)
		r.expectNoneReached()
	})
}
