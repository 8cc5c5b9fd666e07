package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestTheStandInForASidecarDemandsALPNAndIdentity(t *testing.T) {
	t.Parallel()
	r := newSidecarRig(t)
	strict := r.meshPod("strict", "app", lab.Sidecar{})
	permissive := r.meshPod("permissive", "app", lab.Sidecar{Permissive: true})
	lab.StartSidecars(t, r.sidecars...)
	answers := func(pod sidecarPod, scheme string, identity certs.Pair, alpn ...string) bool {
		config := &tls.Config{NextProtos: append(alpn, "http/1.1"), InsecureSkipVerify: true}
		config.Certificates = lab.ServerTLS(t, identity).Certificates
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		resp, err := client.Get(fmt.Sprint(scheme, "://", pod.IP, ":", lab.SidecarPort))
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	}
	for _, pod := range []sidecarPod{strict, permissive} {
		for name, isRight := range map[string]bool{
			"the mesh's client":    answers(pod, "https", r.own, "istio-http/1.1"),
			"plain text":           answers(pod, "http", r.own) == (pod == permissive),
			"no ALPN of Istio's":   !answers(pod, "https", r.own),
			"another root":         !answers(pod, "https", lab.NewAuthority(t).Issue(proxyPrincipal), "istio-http/1.1"),
			"another trust domain": !answers(pod, "https", r.root.Issue("spiffe://other/ns/a/sa/b"), "istio-http/1.1"),
		} {
			if !isRight {
				t.Errorf("the %s sidecar is wrong about %s", pod.Version, name)
			}
		}
	}
}

func TestAServicesPodsGetMutualTLSIfTheyHaveASidecar(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := newSidecarRig(t)
		r.agent.Write(r.own, r.root)
		r.configure("")
		plain := r.plainPod("plain")
		permissive := r.meshPod("permissive", "one", lab.Sidecar{Permissive: true})
		strict := r.meshPod("strict", "two", lab.Sidecar{})
		grpc := r.meshPod("grpc", "default", lab.Sidecar{})
		r.files["web.yaml"] = routedService("web", "http", plain, permissive)
		r.files["rpc.yaml"] = routedService("rpc", "grpc", grpc)
		r.start(envoy)
		web := r.client("web")
		web.Await(lab.Split{"plain": 1, "permissive": 1})
		expectPeers(t, permissive.Received(), "")
		expectRefused(t, r.client("rpc"), grpc)

		// Each of these changes makes a new cluster, which must have its secrets before it gets a request.
		load := web.LoadAt(2, 0)
		r.configure("istioCertificates: " + r.agent.Dir)
		awaitShown(t, web, r.own)
		r.Write("web.yaml", routedService("web", "http", plain, permissive, strict))
		lab.Until(t, "a request to the pod of a new account", func() bool { return len(strict.Received()) > 0 })
		load.Stop()

		if n := r.Envoy.Stat(t, "upstream_context_secrets_not_ready"); n > 0 {
			t.Errorf("%d connections were tried before their secrets had come", n)
		}

		before := len(permissive.Received())
		web.Expect(lab.Split{"plain": 1, "permissive": 1, "strict": 1})
		expectPeers(t, plain.Received(), "")
		expectPeers(t, permissive.Received()[before:], proxyPrincipal)
		expectPeers(t, strict.Received(), proxyPrincipal)
		r.client("rpc").GRPC().Await(lab.All("grpc"))
		expectPeers(t, grpc.Received(), proxyPrincipal)
	})
}

func TestADestinationRuleOverridesThePodsLabel(t *testing.T) {
	t.Parallel()
	r := newSidecarRig(t)
	r.agent.Write(r.own, r.root)
	unlabelled := r.meshPod("v1", "app", lab.Sidecar{})
	unlabelled.hasSidecar = false
	bare := r.plainPod("v1")
	disabled := r.meshPod("v1", "app", lab.Sidecar{Permissive: true})
	const alias = "spiffe://old.example/ns/default/sa/app"
	aliased := r.meshPod("v1", "app", lab.Sidecar{Identity: r.root.Issue(alias)})
	unlisted := r.meshPod("v1", "app", lab.Sidecar{Permissive: true})
	add := func(app string, pod sidecarPod, tls string) {
		r.files[app+".yaml"] = routedRollout(app, pod) + "\n---\n" + ruleWithTLS(app, tls)
	}
	add("unlabelled", unlabelled, "mode: ISTIO_MUTUAL")
	add("bare", bare, "mode: ISTIO_MUTUAL")
	add("disabled", disabled, "mode: DISABLE")
	add("aliased", aliased, "mode: ISTIO_MUTUAL, subjectAltNames: ['"+alias+"']")
	add("unlisted", unlisted, "mode: ISTIO_MUTUAL, subjectAltNames: ['"+alias+"']")
	r.start(lab.EnvoyOptions{})

	for _, app := range []string{"unlabelled", "disabled", "aliased"} {
		r.client(app).Await(lab.All("v1"))
	}
	expectPeers(t, slices.Concat(unlabelled.Received(), aliased.Received()), proxyPrincipal)
	expectPeers(t, disabled.Received(), "")
	expectRefused(t, r.client("bare"), bare)
	r.awaitStat(0, "cluster.rollout/default/bare/", ".ssl.connection_error")
	expectRefused(t, r.client("unlisted"), unlisted)

	r.configure("")
	r.client("unlabelled").AwaitStatus(http.StatusInternalServerError)
	r.Replica.AwaitStatus(t, "", "ISTIO_MUTUAL needs an Istio identity")
}

// Envoy keeps an endpoint whose address stays the same, and its cluster does not change either.
func TestAPodWithASidecarTakesTheAddressOfOneWithout(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := newSidecarRig(t)
		r.agent.Write(r.own, r.root)
		pod := r.meshPod("v1", "app", lab.Sidecar{Permissive: true, OneRequest: true})
		r.files["app.yaml"] = routedService("app", "http", sidecarPod{pod.Backend, "app", false})
		r.start(envoy)
		r.client("app").AwaitStatus(http.StatusOK)
		expectPeers(t, pod.Received(), "")

		r.Write("app.yaml", routedService("app", "http", pod))
		awaitShown(t, r.client("app"), r.own)
	})
}

func TestAPodWithAnotherIdentityIsRefused(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		const domain = "shop.example"
		const right = "spiffe://" + domain + "/ns/default/sa/app"
		r := newSidecarRig(t)
		r.configure("istioTrustDomain: " + domain + ", istioCertificates: " + r.agent.Dir)
		r.agent.Write(r.root.Issue("spiffe://"+domain+"/ns/istio-system/sa/proxy"), r.root)
		// Each would take plain text.
		showing := func(account string, identity certs.Pair) sidecarPod {
			return r.meshPod("v1", account, lab.Sidecar{Identity: identity, TrustDomain: domain, Permissive: true})
		}
		wrong := map[string]sidecarPod{
			"account":   showing("app", r.root.Issue(right+"-2")),
			"namespace": showing("app", r.root.Issue("spiffe://"+domain+"/ns/other/sa/app")),
			"domain":    showing("app", r.root.Issue(lab.Principal("default", "app"))),
			"root":      showing("app", lab.NewAuthority(t).Issue(right)),
		}
		// This one is right, but takes only clients of another trust domain.
		wrong["wary"] = r.meshPod("v1", "app", lab.Sidecar{Identity: r.root.Issue(right), Permissive: true})
		for app, pod := range wrong {
			r.files[app+".yaml"] = routedRollout(app, pod)
		}
		// The second shows the first one's identity, which their cluster knows.
		honest := showing("app", r.root.Issue(right))
		impostor := showing("other", r.root.Issue(right))
		r.files["pair.yaml"] = routedService("pair", "http", honest, impostor)
		r.start(envoy)

		for app, pod := range wrong {
			expectRefused(t, r.client(app), pod)
		}
		r.client("pair").AwaitStatus(http.StatusOK)
		r.client("pair").Sample(40)
		if len(impostor.Received()) > 0 {
			t.Error("a pod was taken for another of its Service")
		}
		r.awaitStat(0, "cluster.service/default/pair/", ".ssl.fail_verify_san")
		r.awaitStat(0, "cluster.rollout/default/account/", ".ssl.fail_verify_san")
		r.awaitStat(0, "cluster.rollout/default/root/", ".ssl.fail_verify_error")
		r.awaitStat(0, "cluster.rollout/default/wary/", ".ssl.connection_error")
	})
}

func TestAnIdentityAndItsRootAreRotatedUnderLoad(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := newSidecarRig(t)
		r.agent.Write(r.own, r.root)
		newRoot := lab.NewAuthority(t)
		sidecar := lab.Sidecar{Roots: []lab.Authority{newRoot}, OneRequest: true}
		old := r.meshPod("old", "app", sidecar)
		late := r.meshPod("late", "app", sidecar)
		sidecar.Identity = newRoot.Issue(lab.Principal("default", "app"))
		renewed := r.meshPod("renewed", "app", sidecar)
		r.files["old.yaml"] = routedRollout("old", old)
		r.files["renewed.yaml"] = routedRollout("renewed", renewed)
		r.start(envoy)
		awaitShown(t, r.client("old"), r.own)
		expectRefused(t, r.client("renewed"), renewed)
		load := r.client("old").LoadAt(2, 0)

		second := r.root.Issue(proxyPrincipal)
		r.agent.WriteKey(second)
		r.awaitStat(0, "istio-certificate.key_rotation_failed")
		load.More(20)
		// Envoy rejects a cluster that comes while the key does not fit the certificate.
		r.Write("late.yaml", routedRollout("late", late))
		r.Replica.AwaitStatus(t, "default/late", "proxy proxy rejected cluster")
		r.agent.WriteChain(second)
		awaitShown(t, r.client("old"), second)
		awaitShown(t, r.client("late"), second)

		r.agent.WriteRoots(r.root, newRoot)
		awaitShown(t, r.client("renewed"), second)
		loadOfRenewed := r.client("renewed").LoadAt(2, 0)
		third := newRoot.Issue(proxyPrincipal)
		r.agent.Write(third, r.root, newRoot)
		awaitShown(t, r.client("old"), third)
		load.More(20)
		load.Stop()

		r.agent.WriteRoots(newRoot)
		r.client("old").AwaitStatus(http.StatusServiceUnavailable)
		loadOfRenewed.More(20)
		loadOfRenewed.Stop()
		expectPeers(t, slices.Concat(old.Received(), renewed.Received()), proxyPrincipal)
	})
}
