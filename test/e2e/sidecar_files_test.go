package e2e

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// awaitNoRejection waits until "status" names none, for one Rollout or for all.
func (r *sidecarRig) awaitNoRejection(rollout string) {
	r.t.Helper()
	lab.Await(r.t, "the rejections to end", func() error {
		if out := r.Replica.AwaitStatus(r.t, rollout); strings.Contains(out, "rejected") {
			return errors.New(out)
		}
		return nil
	})
}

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
		r.awaitNoRejection("")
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
			r.Replica.AwaitStatus(t, "", "1 of 1 up to date")
			next := r.root.Issue(proxyPrincipal)
			r.agent.Write(next, r.root)
			awaitShown(t, r.client("app"), next)
		}
	})
}
