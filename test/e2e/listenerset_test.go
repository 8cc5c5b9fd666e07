package e2e

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func sharedGateway(class string) string {
	return gatewayObject("Gateway", "public", "gatewayClassName: "+class+
		", allowedListeners: {namespaces: {from: All}}, listeners: [{name: http, port: 80, protocol: HTTP}]")
}

func listenerSet(name, listeners string) string {
	return gatewayObject("ListenerSet", name, "parentRef: {name: public}, listeners: ["+listeners+"]")
}

// teamOnHTTPS is a team's set for NAME.test, its certificate and its route.
func teamOnHTTPS(ca lab.Authority, name string) string {
	pair := ca.Issue(name + ".test")
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {tls.crt: %q, tls.key: %q}"
	const listener = "{name: l, port: 443, protocol: HTTPS, hostname: %s.test, tls: {certificateRefs: [{name: %[1]s}]}}"
	const route = "parentRefs: [{kind: ListenerSet, name: %s}], rules: [{backendRefs: [{name: app, port: 80}]}]"
	return strings.Join([]string{
		fmt.Sprintf(secret, name, pair.Cert, pair.Key),
		listenerSet(name, fmt.Sprintf(listener, name)),
		gatewayObject("HTTPRoute", name, fmt.Sprintf(route, name)),
	}, "\n---\n")
}

func TestOneTeamsListenerSetTouchesNoOthersConnection(t *testing.T) {
	t.Parallel()
	for name, envoy := range map[string]lab.EnvoyOptions{"delta": {}, "oldest, sotw": {SotW: true, Tool: "envoy-oldest"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			setsComeAndGo(t, envoy)
		})
	}
}

// sharedRig is a Gateway that allows all sets, with one Envoy.
type sharedRig struct {
	*lab.Files
	t  lab.T
	ca lab.Authority
	ip string
}

func startSharedRig(t lab.T, envoy lab.EnvoyOptions) *sharedRig {
	r := &sharedRig{t: t, ca: lab.NewAuthority(t), ip: lab.IP(t)}
	envoy.Gateway = "default/public"
	envoy.BootstrapArgs = []string{"--stats-address", r.address(9902)}
	r.Files = lab.StartFiles(t, lab.FilesOptions{
		Envoy: envoy, Serve: lab.ServeOptions{Args: gatewayArgs(r.ip)},
		Files: map[string]string{"app.yaml": strings.Join([]string{
			sharedGateway(vendorClass), lab.Service("app", "app"), lab.StartBackend(t, "v1").Pod("default", "app", "a"),
			lab.Rollout{Config: "{hosts: null, gateway: null}", Status: "{stableRS: a, currentPodHash: a}"}.YAML(),
		}, "\n---\n")},
	})
	return r
}

// address is where a listener with that port would be.
func (r *sharedRig) address(port int) string { return fmt.Sprint(r.ip, ":", port+gatewayOffset) }

// connect waits until the host answers on a new connection, which it leaves open.
func (r *sharedRig) connect(host string) (conn tlsConn) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(r.ca.Cert)
	lab.Await(r.t, host, func() (err error) {
		if conn, err = dialTLS(r.address(443), host, roots); err != nil {
			return err
		}
		r.t.Cleanup(func() { _ = conn.Close() })
		return conn.get()
	})
	return conn
}

func setsComeAndGo(t *testing.T, envoy lab.EnvoyOptions) {
	// By default a drain would close a connection only by chance.
	envoy.Args = []string{"--drain-strategy", "immediate"}
	f := startSharedRig(t, envoy)
	f.Write("shop.yaml", teamOnHTTPS(f.ca, "shop"))
	shop := f.connect("shop.test")
	expectUntouched := func(after string) {
		t.Helper()
		if err := shop.get(); err != nil {
			t.Fatalf("shop's connection after %s: %v", after, err)
		}
	}

	f.Write("blog.yaml", teamOnHTTPS(f.ca, "blog"))
	blog := f.connect("blog.test")
	expectUntouched("a new set")

	// These sort before shop, and so would win a conflict.
	f.Write("careless.yaml",
		listenerSet("plain", "{name: l, port: 443, protocol: HTTP}"),
		listenerSet("port", "{name: l, port: 9902, protocol: HTTP}"),
		listenerSet("field", "{name: l, port: eighty, protocol: HTTP}"),
		listenerSet("secret",
			"{name: l, port: 443, protocol: HTTPS, hostname: shop.test, tls: {certificateRefs: [{name: gone}]}}"),
		teamOnHTTPS(f.ca, "wiki"))
	f.connect("wiki.test")
	expectUntouched("bad sets")

	f.Remove("blog.yaml")
	lab.Until(t, "the deleted set's own connection to be drained", func() bool { return blog.get() != nil })
	expectUntouched("a deletion")

	// A proxy that has rejected a listener does not get ready.
	f.Envoy.Restart()
	lab.Await(t, "a new proxy to be ready", lab.Answers("http://"+f.address(9902)+"/ready"))
	f.connect("shop.test")
}

// BenchmarkListenerSets times one more HTTPS set among many, from its file to its first answer.
func BenchmarkListenerSets(b *testing.B) {
	for _, n := range []int{1, 200, 990} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			f := startSharedRig(b, lab.EnvoyOptions{Args: []string{"--concurrency", "2"}})
			var teams []string
			for i := range n {
				teams = append(teams, teamOnHTTPS(f.ca, fmt.Sprint("team", i)))
			}
			f.Write("teams.yaml", teams...)
			f.connect(fmt.Sprint("team", n-1, ".test"))
			for i := 0; b.Loop(); i++ {
				name := fmt.Sprint("new", i)
				f.Write(name+".yaml", teamOnHTTPS(f.ca, name))
				f.connect(name + ".test")
			}
			b.ReportMetric(float64(residentKiB(b, f.Envoy.PID()))/1024, "Envoy-MiB")
		})
	}
}

func residentKiB(b *testing.B, pid int) (size int) {
	status, err := os.ReadFile(fmt.Sprint("/proc/", pid, "/status"))
	if err != nil {
		b.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(status), "VmRSS:")
	if _, err := fmt.Sscan(rest, &size); err != nil {
		b.Fatal(err)
	}
	return size
}

func TestOnlyAGatewayThatAllowsListenerSetsNeedsTheRightToThem(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true, CRDs: []string{lab.GatewayAPICRDs}})
	read := func(group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"list", "watch"}}
	}
	const group = "gateway.networking.k8s.io"
	oldRights := append([]rbacv1.PolicyRule{
		read("", "*"), read("apps", "*"), read("argoproj.io", "*"), read("discovery.k8s.io", "*"),
		read(group, "gatewayclasses", "gateways", "httproutes", "grpcroutes", "referencegrants", "backendtlspolicies"),
	}, lab.WriteGatewayStatus...)
	const redirect = "rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]}]"
	c.Apply(t, "default",
		gatewayObject("GatewayClass", "ours", "controllerName: rollout-xds.io/gateway"), sharedGateway("ours"),
		listenerSet("shop", "{name: l, port: 80, protocol: HTTP, hostname: shop.test}"),
		gatewayObject("HTTPRoute", "shop", "parentRefs: [{kind: ListenerSet, name: shop}], "+redirect))
	ip := lab.IP(t)
	serve := func(name string, rights ...rbacv1.PolicyRule) *lab.Replica {
		args := append(gatewayArgs(ip), "--kubeconfig", c.Account(t, rights...))
		return lab.Serve(t, lab.ServeOptions{Name: name, IP: ip, Args: args, Env: []string{"POD_NAMESPACE=default"}})
	}
	client := func(host string, port int) lab.Client {
		return lab.NewClient(t, host, fmt.Sprint(ip, ":", port+gatewayOffset))
	}
	const sets = `{.status.attachedListenerSets} {.status.conditions[?(@.type=="Programmed")].reason}`

	first := serve("first", append(oldRights, read(group, "listenersets"))...)
	first.StartEnvoy(t, lab.EnvoyOptions{Gateway: "default/public"})
	client("shop.test", 80).AwaitStatus(http.StatusFound)
	c.AwaitField(
		t,
		"default",
		"listenerset/shop",
		lab.AcceptedReason+" {.status.listeners[0].attachedRoutes}",
		"Accepted 1",
	)
	c.AwaitField(t, "default", "httproute/shop", "{.status.parents[*].parentRef.kind}", "ListenerSet")
	c.AwaitField(t, "default", "gateway/public", sets, "1 AddressNotAssigned")
	first.Stop()

	second := serve("second", oldRights...)
	c.Apply(t, "default",
		gatewayObject("Gateway", "alone", "gatewayClassName: ours, listeners: [{name: http, port: 81, protocol: HTTP}]"),
		gatewayObject("HTTPRoute", "alone", "parentRefs: [{name: alone}], "+redirect))
	second.StartEnvoy(t, lab.EnvoyOptions{Gateway: "default/alone"})
	client("alone.test", 81).AwaitStatus(http.StatusFound)
	second.AwaitStatus(t, "", "gateway default/public needs objects of kind ListenerSet", "listenersets")
	lab.Until(t, "both proxies", func() bool { return len(second.ConnectedProxies(t)) == 2 })

	// Status is written oldest first, so the older route has been passed over by now.
	c.AwaitField(t, "default", "httproute/alone", "{.status.parents[*].parentRef.kind}", "Gateway")
	c.AwaitField(t, "default", "httproute/shop", "{.status.parents[*].parentRef.kind}", "ListenerSet")
	c.AwaitField(t, "default", "gateway/public", sets, "1 Pending")
	if got := client("shop.test", 80).Send().Status; got != http.StatusFound {
		t.Errorf("the set's host answers %d", got)
	}
}
