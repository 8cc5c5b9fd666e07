package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// nginxFiles serves routes for the shop's Services from files, with the canary at half of the weight.
type nginxFiles struct {
	*lab.Files
	t  *testing.T
	ip string
	ca lab.Authority
	// stable and canary are the revisions v1 and v2.
	stable, canary []*lab.Backend
}

var problemCode = regexp.MustCompile(`(?:warning|error) (\w+): `)

func startNginxFiles(t *testing.T, config string, routes []string, args ...string) *nginxFiles {
	f := &nginxFiles{t: t, ip: lab.IP(t), ca: lab.NewAuthority(t)}
	const cookie = `{setHeaderRoute: {name: header, match: [` +
		`{headerName: cookie, headerValue: {regex: "(.*; )?beta=always(;.*)?"}}]}}`
	rollout := shopRollout(t, lab.Rollout{
		Steps: []string{lab.Weight(50), cookie, lab.Pause},
		Status: `{stableRS: aaa, currentPodHash: bbb, currentStepIndex: 2, canary: {weights: {
			stable: {weight: 50, podTemplateHash: aaa}, canary: {weight: 50, podTemplateHash: bbb}}}}`,
	}, pluginAlone)
	rollout = lab.Merge(rollout,
		"{metadata: {namespace: shop}, spec: {strategy: {canary: {trafficRouting: {plugins: {"+
			lab.PluginName+": {"+config+"}}}}}}}")
	app := append(nginxData(t, "services.yaml", "shop"), rollout, shopSecret(f.ca, "shop"))
	for i := range 2 {
		f.stable = append(f.stable, lab.StartBackend(t, "v1"))
		f.canary = append(f.canary, lab.StartBackend(t, "v2"))
		app = append(app, f.stable[i].Pod("shop", "shop", "aaa"), f.canary[i].Pod("shop", "shop", "bbb"))
	}
	f.Files = lab.StartFiles(t, lab.FilesOptions{
		Envoy: lab.EnvoyOptions{Gateway: "shop/nginx"},
		Serve: lab.ServeOptions{Args: append(gatewayArgs(f.ip), args...)},
		Files: map[string]string{
			"app.yaml":    strings.Join(app, "\n---\n"),
			"routes.yaml": strings.Join(routes, "\n---\n"),
		},
	})
	return f
}

func (f *nginxFiles) shop() lab.Client {
	return lab.NewClient(f.t, nginxHost, gatewayAddress(f.ip, 443)).Trusting(f.ca)
}

func (f *nginxFiles) plain(host string) lab.Client {
	return lab.NewClient(f.t, host, gatewayAddress(f.ip, 80))
}

// check runs check on the rig's files and the Ingresses, and expects exactly these codes.
func (f *nginxFiles) check(ingresses string, flags []string, codes ...string) {
	f.t.Helper()
	file := lab.WriteFile(f.t, f.t.TempDir(), ingresses, strings.Join(nginxData(f.t, ingresses, "shop"), "\n---\n"))
	args := append([]string{"check", "-f", f.Dir, "-f", file}, flags...)
	out := lab.Run(f.t, lab.Binary(f.t), args...).Stdout
	var got []string
	for _, m := range problemCode.FindAllStringSubmatch(out, -1) {
		got = append(got, m[1])
	}
	slices.Sort(got)
	if !slices.Equal(slices.Compact(got), codes) {
		f.t.Errorf("want the codes %v, got:\n%s", codes, out)
	}
}

func (f *nginxFiles) expect(what, got, want string) {
	f.t.Helper()
	if got != want {
		f.t.Errorf("%s is %q, want %q", what, got, want)
	}
}

func TestTheConvertedShopBeforeItIsMended(t *testing.T) {
	t.Parallel()
	f := startNginxFiles(t, "", withOurClass(t, nginxData(t, "ingress.converted.yaml", "shop")))
	f.check("ingress.yaml", nil, "IngressNotServed", "LiteralVariable", "StepsUnfollowed")
	shop := f.shop()
	shop.Await(lab.All("v1"))
	shop.Path("/admin").Expect(lab.All("v1"))
	f.expect("the pod's path", shop.Path("/api/cart").Send().Received().Path, "/$2")
	redirect := f.plain(nginxHost).Path("/cart?id=1").AwaitStatus(http.StatusPermanentRedirect)
	f.expect("the redirect", redirect.Header.Get("Location"), "https://shop.example.com/cart?id=1")

	// The defaults that differ from nginx's.
	f.expect("HSTS", shop.Send().Header.Get("Strict-Transport-Security"), "")
	for _, name := range []string{"X-Real-IP", "X-Forwarded-Host", "X-Forwarded-Port"} {
		f.expect(name, shop.With(name, "1").Send().Received().Header.Get(name), "1")
	}
}

func TestConvertedAnnotations(t *testing.T) {
	t.Parallel()
	f := startNginxFiles(t, "", withOurClass(t, nginxData(t, "annotations.converted.yaml", "shop")))
	f.check("annotations.yaml", nil, "IngressNotServed", "LiteralVariable", "RouteRuleRefused")

	for host, want := range map[string]struct {
		status   int
		location string
	}{
		"root.test":     {http.StatusFound, "http://root.test/app"},
		"moved.test":    {http.StatusMovedPermanently, "https://new.test/a"},
		"temporal.test": {http.StatusFound, "https://new.test/a"},
		"variable.test": {http.StatusMovedPermanently, "https://new.test/a$request_uri"},
		"vhost.test":    {http.StatusInternalServerError, ""},
	} {
		f.expect(host, f.plain(host).AwaitStatus(want.status).Header.Get("Location"), want.location)
	}
	rewritten := f.plain("rewrite.test").Path("/any").AwaitStatus(http.StatusOK).Received()
	f.expect("the pod's path", rewritten.Path, "/plain")
	f.expect("the prefix", rewritten.Header.Get("X-Forwarded-Prefix"), "/old")
	f.plain("grpc.test").GRPC().Await(lab.All("v1"))
	if got := f.plain("https.test").AwaitStatus(http.StatusOK).Received(); got.TLS != nil {
		t.Errorf("backend-protocol: HTTPS was converted: %+v", got)
	}
	cors := f.plain("cors.test").With("Origin", "https://any.test").AwaitStatus(http.StatusOK).Header
	f.expect("the allowed origin", cors.Get("Access-Control-Allow-Origin"), "https://any.test")
	f.expect("credentials", cors.Get("Access-Control-Allow-Credentials"), "true")
}

func TestAnnotationsThatAreRewrittenByHand(t *testing.T) {
	t.Parallel()
	route := gatewayObject("HTTPRoute", "shop, namespace: shop", `parentRefs: [{name: nginx}], rules: [
		{matches: [{headers: [{name: x-canary, value: never}]}], backendRefs: [{name: shop-stable, port: 80}]},
		{backendRefs: [{name: shop-stable, port: 80}, {name: shop-canary, port: 80}], filters: [
			{type: URLRewrite, urlRewrite: {hostname: internal.test}},
			{type: RequestHeaderModifier, requestHeaderModifier: {remove: [x-real-ip]}},
			{type: ResponseHeaderModifier, responseHeaderModifier: {
				set: [{name: Strict-Transport-Security, value: "max-age=31536000; includeSubDomains"}]}}]}]`)
	classAndGateway := withOurClass(t, nginxData(t, "ingress.converted.yaml", "shop"))[:2]
	const affinity = "sticky: {cookie: route}, backend: {hash: {cookie: route}}"
	f := startNginxFiles(t, affinity, append(classAndGateway, route))
	shop := f.shop()
	shop.Await(lab.Split{"v1": 50, "v2": 50})
	shop.With("x-canary", "never").Expect(lab.All("v1"))
	shop.With("Cookie", "a=b; beta=always").Expect(lab.All("v2"))

	first := shop.With("X-Real-IP", "1").Send()
	f.expect("the pod's host", first.Received().Host, "internal.test")
	f.expect("X-Real-IP", first.Received().Header.Get("X-Real-IP"), "")
	f.expect("HSTS", first.Header.Get("Strict-Transport-Security"), "max-age=31536000; includeSubDomains")

	// The request that gets the cookie has none to hash, so only its revision is kept.
	cookie, _, _ := strings.Cut(first.Header.Get("Set-Cookie"), ";")
	user := shop.With("Cookie", cookie)
	second := user.Send()
	f.expect("the user's revision", second.Version, first.Version)
	for range 30 {
		f.expect("the user's pod", user.Send().Pod, second.Pod)
	}
}
