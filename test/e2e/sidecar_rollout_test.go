package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// sidecarApp is a Rollout in a cluster whose pods become ready once the test has started their sidecars.
type sidecarApp struct {
	*lab.App
	t    *testing.T
	root lab.Authority
}

// meshSpec is a patch of a Rollout's spec, in which the version has a sidecar and a ServiceAccount of its own name.
func meshSpec(version string) string {
	const format = "{template: {%s, spec: {serviceAccountName: %s, " +
		`containers: [{name: app, image: "app:%[2]s", ports: [{containerPort: %d}]}]}}}`
	return fmt.Sprintf(format, lab.HasSidecar, version, lab.Port)
}

// newSidecarApp makes the Service, whose port leads to the sidecars. The port's name gives the protocol.
func newSidecarApp(t *testing.T, l *lab.Lab, root lab.Authority, portName string) sidecarApp {
	ns := l.Mesh(t)
	for _, version := range []string{"v1", "v2"} {
		ns.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + version + "}}")
		ns.Behave(version, lab.Behaviour{Unready: true})
	}
	ports := fmt.Sprintf("spec: {ports: [{name: %s, port: 80, targetPort: %d}]}", portName, lab.SidecarPort)
	ns.Apply(lab.Merge(lab.Service("app", "app"), ports))
	return sidecarApp{ns.App("app", "app."+ns.Name), t, root}
}

// inject waits for the version's pods, and puts them behind STRICT sidecars.
func (a sidecarApp) inject(version string, pods int) {
	a.t.Helper()
	identity := a.root.Issue(lab.Principal(a.NS.Name, version))
	var sidecars []lab.Sidecar
	for _, pod := range a.NS.AwaitPods(version, pods) {
		sidecars = append(sidecars, lab.Sidecar{Pod: pod.Backend, Identity: identity, Roots: []lab.Authority{a.root}})
	}
	lab.StartSidecars(a.t, sidecars...)
	a.NS.Behave(version, lab.Behaviour{})
}

func TestARolloutReachesPodsBehindSidecars(t *testing.T) {
	t.Parallel()
	root := lab.NewAuthority(t)
	agent := lab.Agent{T: t, Dir: lab.TempDir(t)}
	settings := "gateways: {" + lab.MeshGateway + ": {istioCertificates: " + agent.Dir + "}}"
	l := lab.Start(t, lab.Options{
		Mesh:       true,
		ServeArgs:  []string{"--config", lab.WriteFile(t, lab.TempDir(t), "settings.yaml", settings)},
		PluginArgs: []string{"--max-hold=10m"},
	})

	holdWithoutIdentity(t, newSidecarApp(t, l, root, "http"), func() { agent.Write(root.Issue(proxyPrincipal), root) })
	for protocol, seen := range map[string]string{"http": "HTTP/1.1", "http2": "HTTP/2.0"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			app := newSidecarApp(t, l, root, protocol)
			rollOutBehindSidecars(t, app)
			requests := slices.Concat(app.NS.Received("v1"), app.NS.Received("v2"))
			expectPeers(t, requests, proxyPrincipal)
			if i := slices.IndexFunc(requests, func(r lab.Received) bool { return r.Proto != seen }); i >= 0 {
				t.Errorf("a request came over %s", requests[i].Proto)
			}
		})
	}
}

// holdWithoutIdentity updates a Rollout whose canary is its first revision with a sidecar.
func holdWithoutIdentity(t *testing.T, app sidecarApp, writeIdentity func()) {
	const plain = "{template: {spec: {containers: [{name: app, image: 'app:plain', ports: [{containerPort: %d}]}]}}}"
	app.NS.Deploy(lab.Rollout{
		Version:  "plain",
		Replicas: 1,
		Host:     "app." + app.NS.Name,
		Config:   "{hosts: null, gateway: null}",
		Spec:     fmt.Sprintf(plain, lab.SidecarPort),
		Steps:    []string{lab.Weight(50), lab.Pause},
	})
	app.Patch("spec: " + meshSpec("v2"))
	app.inject("v2", 1)
	app.AwaitEvent("rejected secret rollout-xds:istio-", "put that file in the proxy's container")
	if step := app.Status().CurrentStepIndex; step != 0 {
		t.Errorf("the Rollout went on to step %d", step)
	}
	writeIdentity()
	app.AwaitPause(1)
	app.Expect(lab.Split{"plain": 1, "v2": 1})
	expectPeers(t, app.NS.Received("v2"), proxyPrincipal)
}

func rollOutBehindSidecars(t *testing.T, app sidecarApp) {
	app.NS.Apply(lab.Rollout{
		Namespace: app.NS.Name,
		Replicas:  1,
		Config:    "{hosts: null, gateway: null}",
		Spec:      meshSpec("v1"),
		Steps:     []string{lab.ScaleOne, lab.Header, lab.Mirror, lab.Pause, lab.Weight(50), lab.Pause},
	}.YAML())
	app.inject("v1", 1)
	app.AwaitHealthy()
	app.Await(lab.All("v1"))
	load := app.Load()

	app.Patch("spec: " + meshSpec("v2"))
	app.inject("v2", 1)
	app.AwaitPause(3)
	app.Canary().Await(lab.All("v2"))
	lab.Until(t, "a mirror's copy", func() bool {
		return slices.ContainsFunc(app.NS.Received("v2"), func(r lab.Received) bool { return r.Mirror })
	})
	app.Promote()
	app.AwaitPause(5)
	app.Expect(lab.Split{"v1": 50, "v2": 50})
	app.Promote()
	app.AwaitHealthy()
	app.Await(lab.All("v2"))
	load.Stop()
}
