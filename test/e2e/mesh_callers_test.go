package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// The ports of the Service stock, and those of its containers.
const (
	stockHTTP     = 8080
	stockGRPC     = 9090
	stockAdmin    = 7070
	containerHTTP = lab.Port
	containerGRPC = lab.Port + 1
)

// The chart's ports lack the Service's third.
var stockService = fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: stock}
spec:
  selector: {app: stock}
  ports:
  - {name: http, port: %d, targetPort: http}
  - {name: grpc, port: %d, targetPort: %d}
  - {name: admin, port: %d, targetPort: http}`, stockHTTP, stockGRPC, containerGRPC, stockAdmin)

// stockRollout has another name than its Service, so that only the Service can give it the name stock.
func stockRollout(namespace, canary string) string {
	ports := fmt.Sprintf(
		"[{name: http, containerPort: %d}, {name: grpc, containerPort: %d}]",
		containerHTTP,
		containerGRPC,
	)
	return lab.Rollout{
		Namespace: namespace,
		Name:      "app",
		Gateway:   lab.MeshGateway,
		Steps:     []string{lab.ScaleOne, lab.Pause, lab.Weight(25), lab.Pause},
		Config:    "{hosts: null}",
		Canary:    canary,
		Spec: `
selector: {matchLabels: {app: stock}}
template:
  metadata: {labels: {app: stock}}
  spec: {containers: [{name: app, image: "app:v1", ports: ` + ports + `}]}`,
	}.YAML()
}

// stockCallers are programs that call the Service stock, and know nothing of the mesh gateway.
type stockCallers struct {
	t   *testing.T
	ns  *lab.Namespace
	app *lab.App
	dns *lab.DNS
	// hosts are the names that they use.
	hosts []string
	// alias is the Service as it leads to the mesh gateway.
	alias string
	// applyFlags are those of kubectl apply.
	applyFlags []string
}

func newStockCallers(t *testing.T, ns *lab.Namespace, applyFlags ...string) *stockCallers {
	t.Helper()
	dns := ns.Cluster.StartDNS(t)
	gateway := dns.ExposeMesh(t, ns.Envoys, stockHTTP, stockGRPC)
	return &stockCallers{
		t:          t,
		ns:         ns,
		app:        ns.App("app", ""),
		dns:        dns,
		hosts:      []string{"stock." + ns.Name, "stock." + ns.Name + ".svc.cluster.local"},
		alias:      lab.Merge(stockService, "spec: {type: ExternalName, externalName: "+gateway+"}"),
		applyFlags: applyFlags,
	}
}

func (s *stockCallers) apply(documents ...string) {
	s.t.Helper()
	file := lab.WriteFile(s.t, lab.TempDir(s.t), "stock.yaml", strings.Join(documents, "\n---\n"))
	s.ns.Kubectl(append([]string{"apply", "-f", file}, s.applyFlags...)...)
}

func (s *stockCallers) field(service, path string) string {
	s.t.Helper()
	return s.ns.Kubectl("get", "service", service, "-o", "jsonpath={"+path+"}")
}

// stockClient makes n calls of the path, on connections of its own.
type stockClient func(ctx context.Context, from lab.Caller, address, path string, n int) error

func getFromStock(ctx context.Context, from lab.Caller, address, path string, n int) error {
	client := http.Client{Transport: &http.Transport{DialContext: from.DialContext}}
	defer client.CloseIdleConnections()
	for range n {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", response.Status, body)
		}
	}
	return nil
}

func invokeOnStock(ctx context.Context, from lab.Caller, address, method string, n int) error {
	channel, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithContextDialer(from.Dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer channel.Close()
	for range n {
		if err := channel.Invoke(ctx, method, new(emptypb.Empty), new(emptypb.Empty)); err != nil {
			return err
		}
	}
	return nil
}

// stockWay is how calls should reach the pods.
type stockWay struct {
	viaMesh bool
	// split is nil where it is kube-proxy's to choose.
	split lab.Split
}

func viaMesh(split lab.Split) stockWay { return stockWay{viaMesh: true, split: split} }

// check calls one port of a host, and judges by what the pods received.
func (s *stockCallers) check(client stockClient, host string, port, containerPort int, want stockWay) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), lab.Patience)
	defer cancel()
	n := 30
	if len(want.split) > 1 {
		n = 200
	}
	address := net.JoinHostPort(host, strconv.Itoa(port))
	path := "/lab.Sample/" + rand.Text()
	if err := client(ctx, s.dns.Caller(s.ns.Name), address, path, n); err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	counts := lab.Counts{Versions: map[string]int{}}
	for _, got := range slices.Concat(s.ns.Received("v1"), s.ns.Received("v2")) {
		if got.Path != path {
			continue
		}
		proxied := got.Header.Get("X-Forwarded-Proto") != ""
		if proxied != want.viaMesh || got.Host != address || got.Port != containerPort {
			return fmt.Errorf("%s: want %+v and port %d, but a pod got %+v", address, want, containerPort, got)
		}
		counts.Versions[got.Version]++
	}
	if counts.Total() != n {
		return fmt.Errorf("%s: of %d calls the pods got %v", address, n, counts)
	}
	if want.split == nil {
		return nil
	}
	return counts.Check(want.split)
}

func (s *stockCallers) checkHost(host string, want stockWay) error {
	return errors.Join(
		s.check(getFromStock, host, stockHTTP, containerHTTP, want),
		s.check(invokeOnStock, host, stockGRPC, containerGRPC, want),
	)
}

// await is for a change of the Service, which DNS and the proxies learn of in their own time.
func (s *stockCallers) await(want stockWay) {
	s.t.Helper()
	for _, host := range s.hosts {
		lab.Await(s.t, "calls of "+host, func() error { return s.checkHost(host, want) })
	}
}

func (s *stockCallers) expect(want stockWay, hosts ...string) {
	s.t.Helper()
	for _, host := range hosts {
		if err := s.checkHost(host, want); err != nil {
			s.t.Fatal(err)
		}
	}
}

// awaitProxies waits until each proxy serves the Service's name, as a call meets only one of them.
func (s *stockCallers) awaitProxies() {
	s.t.Helper()
	s.ns.Client(fmt.Sprintf("stock.%s:%d", s.ns.Name, stockHTTP)).AwaitStatus(http.StatusOK)
}

func (s *stockCallers) expectFailure(from, host string, port int, want string) {
	s.t.Helper()
	address := net.JoinHostPort(host, strconv.Itoa(port))
	err := getFromStock(s.t.Context(), s.dns.Caller(from), address, "/", 1)
	if err == nil || !strings.Contains(err.Error(), want) {
		s.t.Errorf("%s from %s: want %q, got %v", address, from, want, err)
	}
}

func TestCallersFollowTheStepsOnceTheirServiceIsAnAlias(t *testing.T) {
	t.Parallel()
	// The flag names the namespace before the lab can make one.
	const shop = "shop"
	l := lab.Start(t, lab.Options{
		Mesh:       true,
		Replicas:   1,
		ServeArgs:  []string{"--grace=10m", "--mesh-short-names", shop},
		PluginArgs: []string{"--grace=10m", "--max-hold=10m"},
	})
	ns := l.Mesh(t)
	other := ns.Name
	ns.Name = shop
	ns.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NAMESPACE}}")
	s := newStockCallers(t, ns)
	s.hosts = append(s.hosts, "stock")
	s.apply(stockService, stockRollout(shop, ""))
	s.app.AwaitHealthy()
	s.await(stockWay{split: lab.All("v1")})
	if err := s.check(getFromStock, "stock", stockAdmin, containerHTTP, stockWay{}); err != nil {
		t.Fatal(err)
	}

	s.apply(s.alias)
	s.await(viaMesh(lab.All("v1")))
	s.expectFailure(shop, "stock", stockAdmin, "the Service rollout-xds-gateway-mesh has no port 7070")
	s.expectFailure(other, "stock", stockHTTP, "no such host")
	if err := getFromStock(t.Context(), s.dns.Caller(other), "stock.shop:8080", "/", 1); err != nil {
		t.Errorf("from another namespace: %v", err)
	}

	// The Service selects the canary's pod too, which must get nothing yet.
	s.app.SetImage("v2")
	s.app.AwaitPause(1)
	s.expect(viaMesh(lab.All("v1")), s.hosts...)
	s.app.Promote()
	s.app.AwaitPause(3)
	s.expect(viaMesh(lab.Split{"v1": 75, "v2": 25}), s.hosts...)

	s.apply(stockService)
	s.await(stockWay{})
}

func TestCallersOfAStableServiceThatIsAnAlias(t *testing.T) {
	t.Parallel()
	ns := shared(t).Mesh(t)
	s := newStockCallers(t, ns)
	canaryService := lab.Merge(stockService, "metadata: {name: stock-canary}")
	s.apply(stockService, canaryService, stockRollout(ns.Name, "{stableService: stock, canaryService: stock-canary}"))
	s.app.AwaitHealthy()
	s.await(stockWay{split: lab.All("v1")})

	s.apply(s.alias)
	s.awaitProxies()
	s.await(viaMesh(lab.All("v1")))
	s.app.SetImage("v2")
	s.app.AwaitPause(1)
	s.app.Promote()
	s.app.AwaitPause(3)
	s.expect(viaMesh(lab.Split{"v1": 75, "v2": 25}), s.hosts...)
	s.app.Promote()
	hash := s.app.AwaitHealthy().StableRS
	s.await(viaMesh(lab.All("v2")))
	lab.Until(t, "Argo to update the alias's selector", func() bool {
		return s.field("stock", ".spec.selector.rollouts-pod-template-hash") == hash
	})

	s.apply(stockService)
	s.await(stockWay{split: lab.All("v2")})
}

func TestCallersKeepAClusterIPThatASecondServiceTakesOver(t *testing.T) {
	t.Parallel()
	for name, flag := range map[string]string{"client-side": "--server-side=false", "server-side": "--server-side"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := shared(t).Mesh(t)
			s := newStockCallers(t, ns, flag)
			direct := stockWay{split: lab.All("v1")}
			s.apply(stockService, stockRollout(ns.Name, ""))
			s.app.AwaitHealthy()
			s.await(direct)
			cached := s.field("stock", ".spec.clusterIP")
			withOldIP := lab.Merge(stockService, "spec: {clusterIP: "+cached+"}")

			// The alias comes first, as it frees the address.
			s.apply(s.alias, lab.Merge(withOldIP, "metadata: {name: stock-direct}"))
			s.expect(direct, cached)
			s.awaitProxies()
			s.await(viaMesh(lab.All("v1")))

			ns.Kubectl("delete", "service", "stock-direct")
			s.expectFailure(ns.Name, cached, stockHTTP, "no Service has the ClusterIP")
			s.apply(withOldIP)
			s.expect(direct, cached)
			s.await(direct)

			// This time the manifest had the address, and nothing takes it over.
			s.apply(s.alias)
			s.expectFailure(ns.Name, cached, stockHTTP, "no Service has the ClusterIP")
			s.apply(stockService)
			s.await(direct)
		})
	}
}
