package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// rotation is a Rollout behind two Gateways, whose Envoys speak delta and state-of-the-world.
type rotation struct {
	*lab.App
	t *testing.T
}

// Of each revision's two pods, one needs a handshake for every request, and the other keeps its connections.
func (l gatewayLab) tlsRotatedInAnUpdate(t *testing.T) {
	oldCA, newCA := lab.NewAuthority(t), lab.NewAuthority(t)
	oldClients, newClients := lab.NewAuthority(t), lab.NewAuthority(t)
	ns := l.Namespace(t)
	ns.ServeTLS(lab.ServerTLS(t, oldCA.Issue("app.internal"), oldClients))
	ns.Apply(
		lab.CAConfigMap(ns.Name, "ca", oldCA),
		clientSecret(oldClients.Issue("first")),
		tlsPolicyFor("app.internal", "ca"),
	)
	r := l.deployBehindTwoGateways(t, ns,
		"{setCanaryScale: {replicas: 2}}", lab.Pause,
		lab.Weight(20), lab.Pause, lab.Weight(50), lab.Pause, lab.Weight(80), lab.Pause)
	ns.AwaitPods("v1", 2)[0].HangUp()
	r.Await(lab.All("v1"))
	load := r.LoadAt(4, 10*time.Millisecond)
	r.SetImage("v2")
	r.AwaitPause(1)
	ns.AwaitPods("v2", 2)[0].HangUp()

	// The CA: trust both, move the pods to the new one, and drop the old.
	r.Promote()
	r.trust("ca", oldCA, newCA)
	podsCertificate := newCA.Issue("app.internal", "renamed.internal")
	ns.ServeTLS(lab.ServerTLS(t, podsCertificate, oldClients, newClients))
	r.awaitHandshakes(lab.ReceivedTLS{SNI: "app.internal", Client: "first"})
	r.trust("ca", newCA)
	r.AwaitPause(3)
	r.awaitHandshakes(lab.ReceivedTLS{SNI: "app.internal", Client: "first"})

	// The client certificate. Then the pods refuse the old one.
	r.Promote()
	ns.Apply(clientSecret(newClients.Issue("second")))
	r.awaitHandshakes(lab.ReceivedTLS{SNI: "app.internal", Client: "second"})
	ns.ServeTLS(lab.ServerTLS(t, podsCertificate, newClients))
	r.AwaitPause(5)
	r.awaitHandshakes(lab.ReceivedTLS{SNI: "app.internal", Client: "second"})

	// The policy: another name and another ConfigMap, and so new clusters and a new secret.
	ns.Apply(lab.CAConfigMap(ns.Name, "moved", newCA))
	r.Promote()
	ns.Apply(tlsPolicyFor("renamed.internal", "moved"))
	r.AwaitPause(7)
	r.awaitHandshakes(lab.ReceivedTLS{SNI: "renamed.internal", Client: "second"})
	ns.Kubectl("delete", "configmap", "ca")

	r.Promote()
	r.AwaitHealthy()
	r.Await(lab.All("v2"))
	load.More(50)
	t.Logf("under load: %v", load.Stop())
	expectNoPlainText(t, ns.Received("v1"), ns.Received("v2"))
}

func (l gatewayLab) deployBehindTwoGateways(t *testing.T, ns *lab.Namespace, steps ...string) rotation {
	ns.Envoys = nil
	for i, name := range []string{"delta", "sotw"} {
		port := 90 + i
		ns.Apply(gatewayWithClientCertificate(name, port))
		envoy := l.Replicas[0].StartEnvoy(t, lab.EnvoyOptions{Gateway: ns.Name + "/" + name, SotW: name == "sotw"})
		envoy.Addr = fmt.Sprint(l.ip, ":", port+gatewayOffset)
		ns.Envoys = append(ns.Envoys, envoy)
	}
	route := gatewayObject("HTTPRoute", "shop", "parentRefs: [{name: delta}, {name: sotw}], rules: [{"+bothServices+"}]")
	return rotation{deployBehind(ns, steps, route), t}
}

// trust edits the ConfigMap, and waits until each Envoy has just those CAs.
func (r rotation) trust(configMap string, cas ...lab.Authority) {
	r.t.Helper()
	r.NS.Apply(lab.CAConfigMap(r.NS.Name, configMap, cas...))
	var bundle []byte
	for _, ca := range cas {
		bundle = append(bundle, ca.Cert...)
	}
	inDump := `"` + base64.StdEncoding.EncodeToString(bundle) + `"`
	for _, e := range r.NS.Envoys {
		lab.Until(r.t, e.ID+" to have the CAs", func() bool {
			return strings.Contains(e.Get(r.t, "/config_dump?resource=dynamic_active_secrets"), inDump)
		})
	}
}

// awaitHandshakes waits until each Envoy has made a new connection like this one to each revision.
// The pods that hang up show that: of two answers from one, the second had its handshake after the call began.
func (r rotation) awaitHandshakes(want lab.ReceivedTLS) {
	r.t.Helper()
	for _, e := range r.NS.Envoys {
		answers := map[string]int{}
		lab.Await(r.t, e.ID+" to make new connections", func() error {
			for range 20 {
				resp := r.Via(e).Send()
				got := resp.Received()
				if resp.Status != http.StatusOK || got.TLS == nil {
					r.t.Fatalf("status %d: %s", resp.Status, resp.Body)
				}
				if *got.TLS == want && got.Pod == r.NS.Pods(got.Version)[0].Name {
					answers[got.Version]++
				}
			}
			if answers["v1"] < 2 || answers["v2"] < 2 {
				return fmt.Errorf("the answers with %+v are %v", want, answers)
			}
			return nil
		})
	}
}
