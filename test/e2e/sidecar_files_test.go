package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const allUpToDate = "Proxies: 1, all up to date"

func TestAProxyStartsBeforeItsIdentityIsWritten(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := newSidecarRig(t)
		r.agent.Dir += "/later"
		r.configure("istioCertificates: " + r.agent.Dir)
		meshed := r.meshPod("v1", "app", lab.Sidecar{Permissive: true, OneRequest: true})
		r.files["meshed.yaml"] = routedRollout("meshed", meshed)
		r.files["plain.yaml"] = routedRollout("plain", r.plainPod("v1"))
		r.start(envoy)
		probe := lab.NewClient(t, "proxy", r.ip+":29902").Path("/ready")
		expectLack := func(texts ...string) {
			t.Helper()
			r.Replica.AwaitStatus(t, "default/meshed", append(texts, "proxy proxy rejected secret")...)
			expectRefused(t, r.client("meshed"), meshed)
			if resp := probe.Send(); resp.Status == http.StatusOK || !strings.Contains(resp.Body, "Istio identity") {
				t.Errorf("the probe got %d %s", resp.Status, resp.Body)
			}
			r.awaitStat(0, "cluster.rollout/default/meshed/", "upstream_context_secrets_not_ready")
			r.client("plain").Await(lab.All("v1"))
			r.Replica.AwaitServed(t, "default/plain", "")
		}
		expectLack(r.agent.Dir)
		r.Write("new.yaml", routedRollout("new", r.plainPod("v1")))
		r.client("new").Await(lab.All("v1"))

		// Without its root, the proxy must not take a pod on trust.
		r.agent.WriteKey(r.own)
		r.agent.WriteChain(r.own)
		expectLack(r.agent.Dir + "/root-cert.pem")

		// Envoy acknowledges a secret that is the same as the last, even if it rejected that.
		r.Replica.Restart()
		expectLack(r.agent.Dir + "/root-cert.pem")

		r.agent.WriteRoots(r.root)
		awaitShown(t, r.client("meshed"), r.own)
		probe.AwaitStatus(http.StatusOK)
		r.Replica.AwaitStatus(t, "", allUpToDate)
		r.Replica.AwaitServed(t, "default/meshed", "")

		second := r.root.Issue(proxyPrincipal)
		r.agent.Write(second, r.root)
		awaitShown(t, r.client("meshed"), second)
	})
}

// Envoy keeps the paths of a secret that it has rejected, so it must be sent the old ones again.
func TestRotationGoesOnAfterAWrongFolderIsTakenBack(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := newSidecarRig(t)
		r.agent.Write(r.own, r.root)
		r.files["app.yaml"] = routedRollout("app", r.meshPod("v1", "app", lab.Sidecar{OneRequest: true}))
		r.start(envoy)
		awaitShown(t, r.client("app"), r.own)
		r.client("app").Load()

		for _, whileAway := range []bool{false, true} {
			r.configure("istioCertificates: " + lab.TempDir(t))
			r.Replica.AwaitStatus(t, "", "/cert-chain.pem", "/root-cert.pem")
			if whileAway {
				r.Replica.Kill()
			}
			r.configure("istioCertificates: " + r.agent.Dir)
			if whileAway {
				r.Replica.Restart()
			}
			r.Replica.AwaitStatus(t, "", allUpToDate)
			next := r.root.Issue(proxyPrincipal)
			r.agent.Write(next, r.root)
			awaitShown(t, r.client("app"), next)
		}
	})
}

func TestADestinationRuleNamesAFileThatIsNotThere(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := newSidecarRig(t)
		r.configure("")
		pod := r.plainPod("v1")
		pod.ServeTLS(lab.ServerTLS(t, r.root.Issue("app.test")))
		r.files["app.yaml"] = routedRollout("app", pod)
		r.files["other.yaml"] = routedRollout("other", r.plainPod("v1"))
		r.start(envoy)
		app := r.client("app")
		app.AwaitStatus(http.StatusOK)
		r.client("other").Await(lab.All("v1"))
		r.client("other").Load()

		// The route that sends plain text must not stay in use.
		ca := r.agent.Dir + "/root-cert.pem"
		r.Write("rule.yaml", ruleWithTLS("app", "mode: SIMPLE, sni: app.test, caCertificates: "+ca))
		r.Replica.AwaitStatus(t, "default/app", "proxy proxy rejected secret", ca)
		app.AwaitStatus(http.StatusServiceUnavailable)
		r.Replica.AwaitServed(t, "default/other", "")

		// An empty file must not pass for a wish to verify nothing.
		before := len(pod.Received())
		r.agent.WriteRoots()
		r.awaitStat(r.Envoy.Stat(t, "sds.", "update_attempt")+1, "sds.", "update_attempt")
		app.Sample(10)
		if len(pod.Received()) > before {
			t.Error("the pod was taken on trust")
		}

		r.agent.WriteRoots(r.root)
		if got := app.AwaitStatus(http.StatusOK).Received(); got.TLS == nil {
			t.Error("the pod got plain text")
		}
		r.Replica.AwaitStatus(t, "", allUpToDate)
	})
}
