package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	vendorClass = "gke-l7-global-external-managed"
	// gatewayOffset is the --port-offset of these tests.
	gatewayOffset = 22000
)

func gatewayArgs(ip string) []string {
	return []string{"--gateway-class", vendorClass, "--bind-address", ip, "--port-offset", fmt.Sprint(gatewayOffset)}
}

// gatewayObject writes a Gateway API object whose spec is given in flow style.
func gatewayObject(kind, name, spec string) string {
	return fmt.Sprintf(
		"apiVersion: gateway.networking.k8s.io/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n",
		kind,
		name,
		strings.Join(strings.Fields(spec), " "),
	)
}

// gatewayLab serves a vendor's Gateways, on an account that cannot write them or their routes.
type gatewayLab struct {
	*lab.Lab
	ip string
}

// namespace returns one whose Gateway "public" has an Envoy. The Gateway must listen on the port.
func (l gatewayLab) namespace(t *testing.T, port int, sotw bool) *lab.Namespace {
	ns := l.Namespace(t)
	envoy := l.Replicas[0].StartEnvoy(t, lab.EnvoyOptions{Gateway: ns.Name + "/public", SotW: sotw, NoWait: true})
	envoy.Addr = fmt.Sprintf("%s:%d", l.ip, port+gatewayOffset)
	ns.Envoys = []*lab.Envoy{envoy}
	return ns
}

// deploy serves a Rollout through the route alone, which may use bothServices.
func (l gatewayLab) deploy(t *testing.T, port int, route string, steps ...string) *lab.App {
	ns := l.namespace(t, port, port%2 == 1)
	spec := fmt.Sprintf("gatewayClassName: %s, listeners: [{name: http, protocol: HTTP, port: %d}]", vendorClass, port)
	return deployBehind(ns, steps, route, gatewayObject("Gateway", "public", spec))
}

// deployBehind applies bothServices, the objects that route to them, and their Rollout.
func deployBehind(ns *lab.Namespace, steps []string, objects ...string) *lab.App {
	rollout := lab.Rollout{
		Namespace: ns.Name,
		Steps:     steps,
		Config:    "{hosts: null, gateway: null}",
		Canary:    "{stableService: stable, canaryService: canary}",
	}
	all := append([]string{lab.Service("stable", "app"), lab.Service("canary", "app")}, objects...)
	ns.Apply(append(all, rollout.YAML())...)
	app := ns.App("app", "shop.test")
	app.AwaitHealthy()
	return app
}

const bothServices = "backendRefs: [{name: stable, port: 80}, {name: canary, port: 80}]"

func shopRoute(kind, rules string) string {
	return gatewayObject(kind, "shop", "parentRefs: [{name: public}], hostnames: [shop.test], rules: ["+rules+"]")
}

func TestGatewayAPIRollouts(t *testing.T) {
	t.Parallel()
	ip := lab.IP(t)
	l := gatewayLab{ip: ip, Lab: lab.Start(t, lab.Options{
		Cluster: lab.ClusterOptions{CRDs: []string{lab.GatewayAPICRDs}}, Replicas: 1,
		ServeArgs: gatewayArgs(ip), PluginArgs: []string{"--max-hold=10m"},
	})}
	for name, test := range map[string]func(*testing.T){
		// The two take turns, as the example fixes the port.
		"example": func(t *testing.T) {
			t.Run("unchanged", func(t *testing.T) { l.example(t, false) })
			t.Run("naming our plugin", func(t *testing.T) { l.example(t, true) })
		},
		"header step on every rule": l.headerStepOnEveryRule,
		"route edited in a step":    l.routeEditedInAStep,
		"gRPC canary":               l.grpcCanary,
		"refused rule holds steps":  l.refusedRuleHoldsSteps,
		"TLS rotated in an update":  l.tlsRotatedInAnUpdate,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (l gatewayLab) example(t *testing.T, ourPlugin bool) {
	ns := l.namespace(t, 80, ourPlugin)
	for _, name := range []string{"services.yaml", "routes.yaml", "rollout.yaml"} {
		data, err := os.ReadFile(filepath.Join(lab.Root(), "deploy", "examples", "gateway-api-header-route", name))
		if err != nil {
			t.Fatal(err)
		}
		// A developer's own server on 8080 would take that port from the lab's pods.
		text := strings.ReplaceAll(string(data), "containerPort: 8080", fmt.Sprint("containerPort: ", lab.Port))
		if ourPlugin && name == "rollout.yaml" {
			text = lab.Merge(
				text,
				fmt.Sprintf(
					"spec: {strategy: {canary: {trafficRouting: {plugins: {%s: null, %s: {}}}}}}",
					lab.GatewayAPIPluginName,
					lab.PluginName,
				),
			)
		}
		ns.Apply(text)
	}
	versions := func() string {
		return ns.Kubectl("get", "gateways,httproutes", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
	}
	before := versions()

	app := ns.App("storefront", "any.test")
	optedIn := app.With("x-canary", "always")
	app.AwaitHealthy()
	app.Await(lab.All("blue"))
	app.Load()
	optedIn.Load()

	app.SetImage("yellow")
	app.AwaitPause(2)
	optedIn.Await(lab.All("yellow"))
	optedIn.Expect(lab.All("yellow"))
	app.Expect(lab.Split{"blue": 50, "yellow": 50})

	app.Promote()
	app.AwaitHealthy()
	app.Await(lab.All("yellow"))
	if after := versions(); after != before {
		t.Errorf("the Gateway or the HTTPRoute was written: resource versions %s, then %s", before, after)
	}
}

func (l gatewayLab) headerStepOnEveryRule(t *testing.T) {
	app := l.deploy(t, 81, shopRoute("HTTPRoute", `{matches: [{path: {value: /a}}], `+bothServices+`},
		{matches: [{path: {value: /b}}], `+bothServices+`,
		 filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /inner}}}]}`),
		lab.ScaleOne, lab.Header, lab.Pause)
	app.Path("/a").Await(lab.All("v1"))
	app.Path("/a").Load()
	app.Path("/b").Canary().Load()

	app.SetImage("v2")
	app.AwaitPause(2)
	for path, want := range map[string]string{"/a/1?q=2": "/a/1?q=2", "/b/1?q=2": "/inner/1?q=2"} {
		app.Path(path).Canary().Await(lab.All("v2"))
		for version, client := range map[string]lab.Client{"v1": app.Path(path), "v2": app.Path(path).Canary()} {
			client.Expect(lab.All(version))
			if got := client.Send().Received().Path; got != want {
				t.Errorf("%s saw %s as %s, want %s", version, path, got, want)
			}
		}
	}
	if got := app.Path("/c").Canary().Send().Status; got != http.StatusNotFound {
		t.Errorf("the header route took a path of no base route: status %d", got)
	}
}

func (l gatewayLab) routeEditedInAStep(t *testing.T) {
	app := l.deploy(t, 82, shopRoute("HTTPRoute", "{"+bothServices+"}"), lab.Weight(20), lab.Pause)
	app.Await(lab.All("v1"))
	app.Load()
	app.SetImage("v2")
	app.AwaitPause(1)
	app.Expect(lab.Split{"v1": 80, "v2": 20})

	app.NS.Apply(
		shopRoute("HTTPRoute", `{backendRefs: [{name: stable, port: 80, weight: 100}, {name: canary, port: 80, weight: 0}],
		filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: x-edit, value: "100%"}]}}]}`),
	)
	lab.Until(t, "the edit", func() bool { return app.Send().Header.Get("x-edit") == "100%" })
	app.Expect(lab.Split{"v1": 80, "v2": 20})
}

func (l gatewayLab) grpcCanary(t *testing.T) {
	app := l.deploy(
		t,
		83,
		shopRoute("GRPCRoute", "{matches: [{method: {service: shop.Cart}}], "+bothServices+"}"),
		lab.Weight(30),
		lab.Header,
		lab.Pause,
	)
	calls := app.Path("/shop.Cart/Add").GRPC()
	calls.Await(lab.All("v1"))
	calls.Load()

	app.SetImage("v2")
	app.AwaitPause(2)
	calls.Canary().Await(lab.All("v2"))
	calls.Expect(lab.Split{"v1": 70, "v2": 30})
	if _, err := calls.Path("/shop.Admin/Add").Do(); err == nil || !strings.Contains(err.Error(), "Unimplemented") {
		t.Errorf("a call to another service gave %v, want Unimplemented", err)
	}
	app.Promote()
	app.AwaitHealthy()
	calls.Await(lab.All("v2"))
}

func (l gatewayLab) refusedRuleHoldsSteps(t *testing.T) {
	const open = "{" + bothServices + "}"
	app := l.deploy(t, 84, shopRoute("HTTPRoute", open+`, {matches: [{path: {value: /admin}}], `+bothServices+`,
		filters: [{type: ExtensionRef, extensionRef: {group: auth.test, kind: Login, name: staff}}]}`), lab.Weight(20), lab.Pause)
	app.Await(lab.All("v1"))
	app.Path("/admin/users").AwaitStatus(http.StatusInternalServerError)
	app.Load()

	app.SetImage("v2")
	app.AwaitEvent("StepHeld", "ExtensionRef")
	if step := app.Status().CurrentStepIndex; step != 0 {
		t.Errorf("the Rollout went on to step %d", step)
	}
	app.NS.Apply(shopRoute("HTTPRoute", open))
	app.AwaitPause(1)
}
