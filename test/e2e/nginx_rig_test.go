package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	nginxPage = "from-ingress-nginx.md"
	nginxHost = "shop.example.com"
)

// nginxPageBlocks returns the blocks of code in a language under a heading of a page of the manual.
func nginxPageBlocks(t *testing.T, page, heading, language string) []string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(lab.Root(), "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(data), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	var blocks []string
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, m[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no %s under %q", page, language, heading)
	}
	return blocks
}

// nginxData returns the documents of a file in testdata/ingress-nginx, moved to a namespace.
func nginxData(t *testing.T, name, namespace string) []string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(lab.Root(), "test", "e2e", "testdata", "ingress-nginx", name))
	if err != nil {
		t.Fatal(err)
	}
	var documents []string
	for document := range strings.SplitSeq(string(data), "\n---\n") {
		// kubectl does not send the converter's empty status either.
		documents = append(documents, lab.Merge(document, "{status: null, metadata: {namespace: "+namespace+"}}"))
	}
	return documents
}

// withOurClass gives the converter's output, whose first document is the Gateway, the class of the manual.
func withOurClass(t *testing.T, converted []string) []string {
	t.Helper()
	class, _, _ := strings.Cut(nginxPageBlocks(t, "gateway-api.md", "Set-up", "yaml")[0], "---")
	gateway := lab.Merge(converted[0], "spec: {gatewayClassName: rollout-xds}")
	return append([]string{class, gateway}, converted[1:]...)
}

// mendedShop is the converter's output for the shop, after step 2 of the page.
func mendedShop(t *testing.T, namespace string) []string {
	t.Helper()
	converted := nginxData(t, "ingress.converted.yaml", namespace)
	rules := nginxPageBlocks(t, nginxPage, "2. Mend the output", "yaml")[0]
	converted[1] = lab.Merge(converted[1], underField("spec", rules))
	return withOurClass(t, converted)
}

// unlimited keeps the rate limit out of a test's way.
var unlimited = []string{"max_tokens: 100,", "max_tokens: 1000000,"}

// shopSettings joins the examples whose policies the page's rules choose, and replaces pairs of texts in them.
// The gateway believes X-Forwarded-For, so that a test can be several clients.
func shopSettings(t *testing.T, namespace string, oldNew ...string) string {
	t.Helper()
	login := httptest.NewServer(http.HandlerFunc(serveShopLogin))
	t.Cleanup(login.Close)
	edits := strings.NewReplacer(append(oldNew, "timeout: 2s", "timeout: 120s", "60s", "6000000s")...)
	type gateway struct {
		TrustedHops int                        `json:"trustedHops"`
		Filters     []json.RawMessage          `json:"filters"`
		Clusters    []json.RawMessage          `json:"clusters"`
		Policies    map[string]json.RawMessage `json:"policies"`
	}
	joined := gateway{TrustedHops: 1, Policies: map[string]json.RawMessage{}}
	for _, heading := range []string{"An IP allow list", "External authorisation", "A rate limit", "A body size limit"} {
		var example struct{ Gateways struct{ Default gateway } }
		text := edits.Replace(settingsExample(t, "policies.md", heading, login.Listener.Addr().String()))
		if err := yaml.Unmarshal([]byte(text), &example); err != nil {
			t.Fatal(err)
		}
		joined.Filters = append(joined.Filters, example.Gateways.Default.Filters...)
		joined.Clusters = append(joined.Clusters, example.Gateways.Default.Clusters...)
		maps.Copy(joined.Policies, example.Gateways.Default.Policies)
	}
	data, err := json.Marshal(joined)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`{"gateways": {"%s/nginx": %s}}`, namespace, data)
}

// serveShopLogin answers with the status that the request's Authorization asks for, and else with 401.
func serveShopLogin(w http.ResponseWriter, r *http.Request) {
	status, err := strconv.Atoi(r.Header.Get("Authorization"))
	if err != nil {
		status = http.StatusUnauthorized
	}
	w.WriteHeader(status)
}

func underField(field, document string) string {
	return field + ":\n  " + strings.ReplaceAll(document, "\n", "\n  ")
}

func shopSecret(ca lab.Authority, namespace string) string {
	const format = "{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, " +
		"metadata: {name: shop-tls, namespace: %s}, data: {tls.crt: %s, tls.key: %s}}"
	pair := ca.Issue(nginxHost)
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf(format, namespace, encode(pair.Cert), encode(pair.Key))
}

// The headings of the page under which a Rollout's routers are.
const (
	bothRouters = "3. Name both routers"
	pluginAlone = "5. Name our plugin alone"
)

// shopRollout names the routers that the page has under a heading, and no others.
func shopRollout(t *testing.T, r lab.Rollout, heading string) string {
	t.Helper()
	r.Name = "shop"
	r.Canary = "{stableService: shop-stable, canaryService: shop-canary, trafficRouting: {plugins: null}}"
	routers := nginxPageBlocks(t, nginxPage, heading, "yaml")[0]
	return lab.Merge(r.YAML(), underField("spec", underField("strategy", underField("canary", routers))))
}

func gatewayAddress(ip string, port int) string { return fmt.Sprintf("%s:%d", ip, port+gatewayOffset) }
