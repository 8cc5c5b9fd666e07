package e2e

import (
	"crypto/sha1" //nolint:gosec // the only hash that Envoy's basic_auth takes
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// Addresses for X-Forwarded-For. The manual's allow list has the first.
const (
	shopOffice   = "203.0.113.7"
	shopStranger = "198.51.100.1"
)

// startMendedShop serves the page's rules, with pairs of texts replaced, and returns the settings' file too.
func startMendedShop(t *testing.T, settings string, oldNew ...string) (*nginxFiles, string) {
	file := lab.WriteFile(t, t.TempDir(), "settings.yaml", settings)
	routes := strings.NewReplacer(oldNew...).Replace(strings.Join(mendedShop(t, "shop"), "\n---\n"))
	f := startNginxFiles(t, "", []string{routes}, "--config", file)
	f.shop().Path("/api").AwaitStatus(http.StatusOK)
	return f, file
}

func (f *nginxFiles) expectStatus(c lab.Client, want int) {
	f.t.Helper()
	if got := c.Send(); got.Status != want {
		f.t.Errorf("%v: got %d, want %d", c, got.Status, want)
	}
}

func (f *nginxFiles) from(address string) lab.Client {
	return f.shop().With("X-Forwarded-For", address)
}

func TestTheMendedShop(t *testing.T) {
	t.Parallel()
	f, settings := startMendedShop(t, shopSettings(t, "shop"))
	f.check("ingress.yaml", []string{"--config", settings}, "IngressNotServed")
	for path, want := range map[string]string{"/api": "/", "/api/cart?id=1": "/cart?id=1", "/apis": "/apis"} {
		f.expect("the pod's path", f.shop().Path(path).Send().Received().Path, want)
	}
	for _, path := range []string{"/admin", "/ADMIN/users", "/admin.php"} {
		f.expectStatus(f.from(shopStranger).Path(path).With("Authorization", "200"), http.StatusForbidden)
		f.expectStatus(f.from(shopOffice).Path(path), http.StatusUnauthorized)
		f.expectStatus(f.from(shopOffice).Path(path).With("Authorization", "200"), http.StatusOK)
	}
	if got := f.from(shopOffice).Path("/admin").With("Authorization", "202").Send(); got.Pod != "" {
		t.Errorf("the server's 202 let a request pass: %+v", got)
	}
}

func TestACatchAllRegexOpensAProtectedPrefix(t *testing.T) {
	t.Parallel()
	f, settings := startMendedShop(t, shopSettings(t, "shop"),
		"type: PathPrefix\n        value: /\n", "type: RegularExpression\n        value: (?i)/.*\n",
		"type: RegularExpression\n        value: (?i)/admin.*\n", "type: PathPrefix\n        value: /admin\n")
	f.expectStatus(f.from(shopStranger).Path("/admin"), http.StatusOK)
	f.check("ingress.yaml", []string{"--config", settings}, "HiddenRule", "IngressNotServed")
}

func TestADenyListAndARateLimitForEachClient(t *testing.T) {
	t.Parallel()
	const byRule = "metadata: {descriptor_key: rule, source: ROUTE_ENTRY, " +
		"metadata_key: {key: rollout-xds.policy, path: [{key: rule}]}}"
	f, _ := startMendedShop(t, shopSettings(t, "shop",
		"  rules:\n", "  rules:\n              action: DENY\n",
		byRule, "remote_address: {}",
		"entries: [{key: rule}]", "entries: [{key: remote_address}]"))
	f.expectStatus(f.from(shopOffice).Path("/admin").With("Authorization", "200"), http.StatusForbidden)
	f.expectStatus(f.from(shopStranger).Path("/admin").With("Authorization", "200"), http.StatusOK)

	for _, client := range []lab.Client{f.from(shopOffice), f.from(shopStranger)} {
		for range 100 {
			f.expectStatus(client, http.StatusOK)
		}
		f.expectStatus(client, http.StatusTooManyRequests)
	}
}

func TestBasicAuthAsAPolicy(t *testing.T) {
	t.Parallel()
	encode := base64.StdEncoding.EncodeToString
	hash := sha1.Sum([]byte("secret")) //nolint:gosec // as above
	filter := fmt.Sprintf(`- {name: basic, disabled: true, typed_config: {users: {inline_string: "ann:{SHA}%s"}, `+
		`"@type": type.googleapis.com/envoy.extensions.filters.http.basic_auth.v3.BasicAuth}}`, encode(hash[:]))
	f, _ := startMendedShop(t, shopSettings(t, "shop",
		"- name: authz\n      disabled", filter+"\n    - name: authz\n      disabled",
		"login: {authz: {}}", "login: {basic: {}}"))
	admin := f.from(shopOffice).Path("/admin")
	f.expectStatus(admin.With("Authorization", "Basic "+encode([]byte("ann:wrong"))), http.StatusUnauthorized)
	f.expectStatus(admin.With("Authorization", "Basic "+encode([]byte("ann:secret"))), http.StatusOK)
}

func TestAuthURLAsTheExternalAuthFilter(t *testing.T) {
	t.Parallel()
	login := lab.StartBackend(t, "login")
	f := startNginxFiles(t, "", append(withOurClass(t, nginxData(t, "ingress.converted.yaml", "shop"))[:2],
		lab.Merge(lab.Service("login", "login"), "metadata: {namespace: shop}"),
		login.Pod("shop", "login", "a"),
		lab.Rollout{Namespace: "shop", Name: "login", Status: "{stableRS: a, currentPodHash: a}"}.YAML(),
		gatewayObject("HTTPRoute", "shop, namespace: shop", `parentRefs: [{name: nginx}], rules: [{
			backendRefs: [{name: shop-stable, port: 80}, {name: shop-canary, port: 80}],
			filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: login, port: 80},
				http: {path: /verify, allowedHeaders: [cookie], allowedResponseHeaders: [x-user]}}}]}]`)))
	admin := f.shop().Method(http.MethodDelete).Path("/admin").With("Cookie", "id=1").With("X-User", "forged")
	f.expect("the user", admin.AwaitStatus(http.StatusOK).Received().Header.Get("X-User"), "")
	asked := login.Received()[0]
	f.expect("the question", asked.Method+" "+asked.Path+" "+asked.Header.Get("Cookie"), "DELETE /verify/admin id=1")
	f.expect("X-Original-URL", asked.Header.Get("X-Original-URL"), "")

	for _, status := range []int{http.StatusAccepted, http.StatusFound, http.StatusUnauthorized} {
		login.Behave(lab.Behaviour{Status: status})
		if got := admin.Send(); got.Status != status || got.Version != "login" {
			t.Errorf("the server's %d gave %+v", status, got)
		}
	}
}
