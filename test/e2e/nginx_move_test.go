package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// ingress-nginx does not run here. What it would do is read from the canary Ingresses that Argo writes.
func TestMovingFromIngressNginx(t *testing.T) {
	t.Parallel()
	ip := lab.IP(t)
	settings := lab.WriteFile(t, t.TempDir(), "settings.yaml", "gateways: {}")
	l := lab.Start(t, lab.Options{
		Cluster: lab.ClusterOptions{CRDs: []string{lab.GatewayAPICRDs}}, Replicas: 1,
		ServeArgs: append(gatewayArgs(ip), "--config", settings), PluginArgs: []string{"--max-hold=10m"},
	})
	t.Run("the steps", func(t *testing.T) {
		t.Parallel()
		nginxSteps(t, l, ip, settings)
	})
	t.Run("in the wrong order", func(t *testing.T) {
		t.Parallel()
		nginxStepsInTheWrongOrder(t, l)
	})
}

// nginxShop is the page's shop in a cluster.
type nginxShop struct {
	*lab.App
	t       *testing.T
	ca      lab.Authority
	rollout lab.Rollout
}

// startNginxShop leaves the shop after step 1: the routes are there as converted, and the Rollout names only nginx.
func startNginxShop(t *testing.T, l *lab.Lab, steps ...string) *nginxShop {
	ns := l.Namespace(t)
	s := &nginxShop{
		App:     ns.App("shop", nginxHost),
		t:       t,
		ca:      lab.NewAuthority(t),
		rollout: lab.Rollout{Namespace: ns.Name, Steps: steps},
	}
	ns.Apply(nginxData(t, "services.yaml", ns.Name)...)
	ns.Apply(nginxData(t, "ingress.yaml", ns.Name)...)
	ns.Apply(shopSecret(s.ca, ns.Name))
	ns.Apply(withOurClass(t, nginxData(t, "ingress.converted.yaml", ns.Name))...)
	const noPlugin = "spec: {strategy: {canary: {steps: [], trafficRouting: {plugins: null}}}}"
	ns.Apply(lab.Merge(shopRollout(t, s.rollout, bothRouters), noPlugin))
	s.AwaitHealthy()
	s.awaitNginxWeight(0)
	return s
}

// apply gives the Rollout an image, and the routers under a heading of the page.
func (s *nginxShop) apply(version, heading string) {
	s.rollout.Version = version
	s.NS.Apply(shopRollout(s.t, s.rollout, heading))
}

// nginxWeights has one for each canary Ingress.
func (s *nginxShop) nginxWeights() []string {
	const weights = `jsonpath={.items[*].metadata.annotations.nginx\.ingress\.kubernetes\.io/canary-weight}`
	return strings.Fields(s.NS.Kubectl("get", "ingresses", "-o", weights))
}

func (s *nginxShop) checkNginxWeight(weight int) error {
	if got := s.nginxWeights(); !slices.Equal(got, slices.Repeat([]string{strconv.Itoa(weight)}, 3)) {
		return fmt.Errorf("the canary Ingresses have the weights %v, want three of %d", got, weight)
	}
	return nil
}

func (s *nginxShop) awaitNginxWeight(weight int) {
	s.t.Helper()
	lab.Await(s.t, "the canary Ingresses", func() error { return s.checkNginxWeight(weight) })
}

func (s *nginxShop) expectNginxWeight(weight int) {
	s.t.Helper()
	if err := s.checkNginxWeight(weight); err != nil {
		s.t.Error(err)
	}
}

// expectSplit looks at both rules that are open, and at the Services by which ingress-nginx finds the revisions.
func (s *nginxShop) expectSplit(stable, canary string, weight float64) {
	s.t.Helper()
	split := lab.Split{stable: 100 - weight, canary: weight}
	s.Expect(split)
	s.Path("/api/cart").Expect(split)
	status := s.Status()
	const hashes = "jsonpath={.items[*].spec.selector.rollouts-pod-template-hash}"
	got := s.NS.Kubectl("get", "services", "shop-stable", "shop-canary", "-o", hashes)
	if want := status.StableRS + " " + status.CurrentPodHash; strings.TrimSpace(got) != want {
		s.t.Errorf("the Services select %q, want %q", got, want)
	}
}

func nginxSteps(t *testing.T, l *lab.Lab, ip, settings string) {
	s := startNginxShop(t, l,
		lab.ScaleOne, lab.Header, lab.Mirror, lab.Pause, lab.Weight(20), lab.Pause, lab.Weight(60), lab.Pause)
	lab.WriteFile(t, filepath.Dir(settings), filepath.Base(settings), shopSettings(t, s.NS.Name, unlimited...))
	s.NS.Apply(mendedShop(t, s.NS.Name)...)
	l.Replicas[0].StartEnvoy(t, lab.EnvoyOptions{Gateway: s.NS.Name + "/nginx"})
	s.Client = lab.NewClient(t, nginxHost, gatewayAddress(ip, 443)).Trusting(s.ca)
	// A new connection, as one from before the settings would lack their filters.
	lab.Until(t, "/admin to be closed", func() bool {
		resp, err := s.Trusting(s.ca).Path("/admin").Do()
		return err == nil && resp.Status == http.StatusForbidden
	})
	s.Await(lab.All("v1"))
	lab.NewClient(t, nginxHost, gatewayAddress(ip, 80)).AwaitStatus(http.StatusPermanentRedirect)
	load := s.Load()

	s.apply("v1", bothRouters)
	s.AwaitHealthy()
	s.apply("v2", bothRouters)
	s.AwaitPause(3)
	s.Canary().Expect(lab.All("v2"))
	if got := s.Canary().Path("/admin").Send(); got.Status != http.StatusForbidden {
		t.Errorf("the header route opened /admin: %+v", got)
	}
	s.expectSplit("v1", "v2", 0)
	s.expectNginxWeight(0)
	lab.Until(t, "a copy at the canary", func() bool {
		return slices.ContainsFunc(s.NS.Received("v2"), func(r lab.Received) bool { return r.Mirror })
	})
	s.Promote()
	s.AwaitPause(5)
	s.expectSplit("v1", "v2", 20)
	s.expectNginxWeight(20)
	s.Promote()
	s.AwaitPause(7)
	s.expectSplit("v1", "v2", 60)
	s.expectNginxWeight(60)
	s.Abort()
	s.AwaitAborted()
	s.Await(lab.All("v1"))
	s.awaitNginxWeight(0)
	s.Retry()
	s.PromoteFull()
	s.AwaitHealthy()
	s.Await(lab.All("v2"))
	s.awaitNginxWeight(0)

	s.dropNginx()
	s.goBack()
	t.Log(load.Stop())
}

// dropNginx takes step 5, with the page's own commands, and then runs an update.
func (s *nginxShop) dropNginx() {
	s.rollout.Steps = []string{lab.Weight(40), lab.Pause}
	s.apply("v2", pluginAlone)
	s.AwaitHealthy()
	for command := range strings.Lines(nginxPageBlocks(s.t, nginxPage, pluginAlone, "sh")[0]) {
		s.NS.Kubectl(strings.Fields(command)[1:]...)
	}
	s.apply("v3", pluginAlone)
	s.AwaitPause(1)
	s.expectSplit("v2", "v3", 40)
	s.Promote()
	s.AwaitHealthy()
	s.Await(lab.All("v3"))
	if left := s.NS.Kubectl("get", "ingresses", "-o", "name"); left != "" {
		s.t.Errorf("there are still %s", left)
	}
}

func (s *nginxShop) goBack() {
	s.NS.Apply(nginxData(s.t, "ingress.yaml", s.NS.Name)...)
	s.apply("v3", bothRouters)
	s.awaitNginxWeight(0)
	s.AwaitHealthy()
}

// nginxStepsInTheWrongOrder does what the page warns of. Its gateway has no proxy.
func nginxStepsInTheWrongOrder(t *testing.T, l *lab.Lab) {
	s := startNginxShop(t, l, lab.Weight(20), lab.Pause)
	s.apply("v2", bothRouters)
	s.AwaitEvent("StepHeld", "no proxy is connected")
	s.awaitNginxWeight(20)
	if step := s.Status().CurrentStepIndex; step != 0 {
		t.Errorf("with no proxy, the Rollout went on to step %d", step)
	}

	// Once nginx is gone from the Rollout, not even an abort reaches the canary Ingresses.
	s.apply("v2", pluginAlone)
	s.AwaitRollout("to see the routers", func(lab.Status) bool { return true })
	s.Abort()
	s.AwaitAborted()
	s.expectNginxWeight(20)

	s.NS.Kubectl("delete", "ingress", "shop-api")
	s.apply("v2", bothRouters)
	lab.Until(t, "Argo to refuse the Rollout", func() bool {
		const refusal = `jsonpath={.status.conditions[?(@.type=="InvalidSpec")].message}`
		return strings.Contains(s.NS.Kubectl("get", "rollout", "shop", "-o", refusal), `"shop-api" not found`)
	})
	s.apply("v3", bothRouters)
	status := s.AwaitRollout("to see the image", func(lab.Status) bool { return true })
	if !status.Abort {
		t.Errorf("an update has started: %+v", status)
	}
}
