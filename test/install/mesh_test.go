package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const meshProxy = "rollout-xds-gateway-inner"

func (r rendered) serverArgs() []string {
	r.t.Helper()
	return object[appsv1.Deployment](r, "Deployment", home).Spec.Template.Spec.Containers[0].Args
}

// rights lists all that the chart's roles allow, as "KIND NAMESPACE: VERB RESOURCE".
func (r rendered) rights() []string {
	r.t.Helper()
	var all []string
	for document := range strings.SplitSeq(r.text, "\n---\n") {
		var role rbacv1.Role
		check(r.t, yaml.Unmarshal([]byte(document), &role))
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					all = append(all, fmt.Sprintf("%s %s: %s %s", role.Kind, role.Namespace, verb, resource))
				}
			}
		}
	}
	slices.Sort(all)
	return all
}

func TestShortNamesReachTheServer(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		`gateways: [{name: default}, {name: inner, mesh: true, shortNames: shop}]`:        {"--mesh-short-names=shop"},
		`{watchNamespace: shop, gateways: [{name: inner, mesh: true, shortNames: shop}]}`: {"--mesh-short-names=shop"},
		`gateways: [{name: inner, mesh: true, shortNames: ""}]`:                           {},
		`gateways: [{name: inner, mesh: true}]`:                                           {},
	} {
		isOther := func(arg string) bool { return !strings.HasPrefix(arg, "--mesh-short-names") }
		expect(t, values, slices.DeleteFunc(render(t, values).serverArgs(), isOther), want)
	}
}

func TestMeshValuesThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	const mesh = "gateways: [{name: inner, mesh: true, "
	for values, want := range map[string]string{
		`gateways: [{name: edge, shortNames: shop}]`:              "edge has shortNames, which only the mesh gateway serves",
		`gateways: [{name: shop/web, shortNames: shop}]`:          "shop/web has shortNames, which only the mesh gateway",
		`proxy: {shortNames: shop}`:                               "default has shortNames, which only the mesh gateway",
		mesh + "shortNames: shop}]\nwatchNamespace: bank":         "watchNamespace hides all namespaces but bank",
		mesh + `shortNames: "shop,bank"}]`:                        "/gateways/0/shortNames",
		mesh + `shortNames: Shop}]`:                               "/gateways/0/shortNames",
		mesh + `shortNames: true}]`:                               "/gateways/0/shortNames",
		mesh + `shortNames: ` + strings.Repeat("a", 64) + `}]`:    "/gateways/0/shortNames",
		mesh + `callersFrom: [{}]}]`:                              "/gateways/0/callersFrom/0",
		mesh + `ports: [65536]}]`:                                 "/gateways/0/ports/0",
		`proxy: {mesh: true, service: {type: LoadBalancer}}`:      "its Service must be a ClusterIP",
		`{proxy: {mesh: true}, gateways: [{name: a}, {name: b}]}`: "only one gateway can have mesh: true",
		`gateways: [{name: shop/web, ports: [80, 55536]}]`:        "shop/web has the port 55536",
	} {
		if got := helm(t, "template", values); got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: status %d, and no %q in: %s", values, got.Status, want, got.Stderr)
		}
	}
}

func TestEveryPortOfTheMeshGatewayLeadsToItsListener(t *testing.T) {
	t.Parallel()
	chart := render(t, "gateways: [{name: inner, mesh: true, ports: [80, 9902, 80, 65535, 9902]}]")
	var ports []string
	for _, port := range object[corev1.Service](chart, "Service", meshProxy).Spec.Ports {
		ports = append(ports, fmt.Sprint(port.Port, " to ", port.TargetPort.IntVal))
	}
	expect(t, "ports", ports, []string{"80 to 10000", "9902 to 10000", "65535 to 10000"})
	expect(t, "the listener", slices.Contains(chart.serverArgs(), "--gateway=inner=0.0.0.0:10000"), true)
	expect(t, "the container's ports", chart.proxy("inner").Spec.Containers[0].Ports,
		[]corev1.ContainerPort{{Name: "stats", ContainerPort: 9902}, {ContainerPort: 10000}})
	open := object[networkingv1.NetworkPolicy](chart, "NetworkPolicy", meshProxy).Spec.Ingress[0].Ports
	expect(t, "only the listener is open", len(open) == 1 && open[0].Port.IntVal == 10000, true)
}

func TestTheNotesGiveTheExternalName(t *testing.T) {
	t.Parallel()
	const values = "gateways: [{name: default}, {name: inner, mesh: true, ports: [80, 9090]}]"
	service := object[corev1.Service](render(t, values), "Service", meshProxy)
	text := notes(t, values)
	want := "externalName: " + service.Name + "." + service.Namespace + ".svc.cluster.local\n"
	if !strings.Contains(text, want) || strings.Count(text, "externalName") != 1 || !strings.Contains(text, "80, 9090") {
		t.Errorf("want the ports, and only %q, in:\n%s", want, text)
	}
}

func TestCallersFromLimitsOneGatewaysListener(t *testing.T) {
	t.Parallel()
	const values = `
gateways:
- {name: default}
- {name: inner, mesh: true, istio: ambient, callersFrom: [{namespaceSelector: {matchLabels: {team: shop}}}]}`
	chart := render(t, values)
	limited := object[networkingv1.NetworkPolicy](chart, "NetworkPolicy", meshProxy).Spec.Ingress
	open := object[networkingv1.NetworkPolicy](chart, "NetworkPolicy", defaultProxy).Spec.Ingress
	team := &metav1.LabelSelector{MatchLabels: map[string]string{"team": "shop"}}
	expect(t, "callers", limited[0].From, []networkingv1.NetworkPolicyPeer{{NamespaceSelector: team}})
	expect(t, "the listener and ztunnel's port", len(limited[0].Ports), 2)
	expect(t, "the other rules", limited[1:], open[1:])
	expect(t, "another gateway's callers", open[0].From, nil)

	const warning = "WARNING: callersFrom of gateway inner is not used"
	expect(t, "a warning", strings.Contains(notes(t, values), warning), false)
	off := notes(t, values+"\nnetworkPolicy: {enabled: false}")
	expect(t, "a warning with no policy", strings.Contains(off, warning), true)
}

func TestAMeshGatewayAddsOnlyTheRightsToWriteRouteStatus(t *testing.T) {
	t.Parallel()
	const lease = "Role rollout-xds: "
	added := func(role string) []string {
		return []string{
			role + ": update httproutes/status", role + ": update grpcroutes/status",
			lease + "get leases", lease + "create leases", lease + "update leases",
		}
	}
	for values, more := range map[string][]string{
		"gateways: [{name: inner, mesh: %t}]":                       added("ClusterRole "),
		"gateways: [{name: inner, mesh: %t}]\nwatchNamespace: shop": added("Role shop"),
		"gateways: [{name: inner, mesh: %t}, {name: shop/web}]":     nil,
	} {
		want := slices.Concat(render(t, fmt.Sprintf(values, false)).rights(), more)
		slices.Sort(want)
		expect(t, values, render(t, fmt.Sprintf(values, true)).rights(), want)
	}
}

// With watchNamespace and no Gateway object, the server may read neither GatewayClasses nor Namespaces.
func TestTheChartsServerWritesTheStatusOfAServicesRoutes(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true, CRDs: []string{lab.GatewayAPICRDs}})
	c.Apply(t, "shop", "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}", lab.Service("stock", "stock"),
		lab.Service("prices", "prices"))
	routes := map[string]string{"HTTPRoute": "stock", "GRPCRoute": "prices"}
	for kind, service := range routes {
		c.Apply(t, "shop", fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s}, spec: {
  parentRefs: [{group: "", kind: Service, name: %[2]s}], rules: [{backendRefs: [{name: %[2]s, port: 80}]}]}}`,
			kind, service))
	}
	i := install(t, c, "{watchNamespace: shop, gateways: [{name: inner, mesh: true, shortNames: shop, ports: [80, 80]}]}")
	i.runCertsJob()
	i.startServer(i.peers[0])
	const accepted = `jsonpath={.status.parents[0].conditions[?(@.type=="Accepted")].status}`
	for kind, name := range routes {
		lab.Until(t, "the status of the "+kind, func() bool {
			return c.Kubectl(t, "get", "-n", "shop", kind, name, "-o", accepted) == "True"
		})
	}
	expect(t, "the right to list GatewayClasses", i.can(serverAccount, "list gatewayclasses -A"), false)
}
