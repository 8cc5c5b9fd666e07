package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// misdirectedListeners share one route on port 443. Its exact hosts have one table, and its wildcards the same rules.
var misdirectedListeners = []string{
	"a.test", "a.test.org", "b.test", "c.test", "d.test", "*.w.test", "*.deep.w.test", "own.w.test",
	"*.1.test", "*.2.test", "*.3.test", "*:444", "a.test:444",
}

func startMisdirected(t *testing.T, o lab.FilesOptions) httpsRig {
	o.Envoy.Gateway = "default/public"
	o.Files = map[string]string{
		"cert.yaml":    serverSecret(t, "default", "cert", ""),
		"gateway.yaml": gatewayObject("Gateway", "public", httpsListeners(misdirectedListeners...)),
		"route.yaml": routeToA("app", "a.test, a.test.org, b.test, c.test, d.test, x.w.test, own.w.test, "+
			"'*.w.test', '*.1.test', '*.2.test', '*.3.test'"),
	}
	return startHTTPSRig(t, o)
}

// spellings are the ways to write one Host.
func spellings(host string) []string {
	return []string{host, strings.ToUpper(host), host + ":443", host + ".", strings.ToUpper(host) + ".:8443"}
}

func TestAMisdirectedRequestIsAnswered421(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := startMisdirected(t, lab.FilesOptions{Envoy: envoy})
		r.await(r.visitor(443, "a.test", certs.Pair{}), "a.test", http.StatusOK)
		if !strings.Contains(r.Envoy.Get(t, "/config_dump?resource=dynamic_route_configs"), "443/+") {
			t.Error("no table is shared")
		}
		for _, c := range []struct {
			port int
			sni  string
			want map[string]int
		}{
			{443, "a.test", map[string]int{"a.test": 200, "b.test": 421, "a.test.org": 421, "x.w.test": 421, "no.test": 404}},
			{443, "B.TEST", map[string]int{"b.test": 200, "a.test": 421, "y.w.test": 421}},
			{443, "y.w.test", map[string]int{
				"x.w.test": 200, "y.w.test": 200, "z.y.w.test": 200, "own.w.test": 421, "a.deep.w.test": 421,
				"a.1.test": 421, "a.test": 421, "w.test": 404,
			}},
			{443, "a.deep.w.test", map[string]int{"b.deep.w.test": 200, "x.w.test": 421, "y.w.test": 421}},
			{443, "own.w.test", map[string]int{"own.w.test": 200, "x.w.test": 421, "y.w.test": 421}},
			{443, "a.1.test", map[string]int{"b.1.test": 200, "a.2.test": 421}},
			{444, "a.test", map[string]int{"a.test": 200, "b.test": 421, "y.w.test": 421, "no.test": 421}},
			{444, "no.test", map[string]int{"a.test": 421, "b.test": 200, "y.w.test": 200, "no.test": 404}},
			{444, "", map[string]int{"a.test": 421, "b.test": 200, "y.w.test": 200, "no.test": 404}},
		} {
			visit := r.visitor(c.port, c.sni, certs.Pair{}).Open(t)
			for host, want := range c.want {
				forged := "X-Envoy-Rollout-Sni: " + host + "/" + host + ":"
				for _, written := range spellings(host) {
					r.expect(fmt.Sprint("port ", c.port, ", SNI ", c.sni), visit, written, want, forged)
				}
				r.expectExplained(c.port, c.sni, host, want)
			}
		}
	})
}

// expectExplained holds the server's explanation to what Envoy did.
func (r httpsRig) expectExplained(port int, sni, host string, want int) {
	r.t.Helper()
	if sni == "" {
		sni = r.ip
	}
	port += gatewayOffset
	request := explain.Request{URL: fmt.Sprintf("https://%s:%d/", sni, port), Headers: []string{"Host: " + host}}
	var e explain.Explanation
	r.Replica.JSON(r.t, "/v1/explain?"+request.Query().Encode(), &e)
	got := http.StatusNotFound
	for _, a := range e.Answers {
		if int(a.Port) == port {
			got = max(int(a.Status), http.StatusOK)
		}
	}
	if got != want {
		text, _ := json.Marshal(e)
		r.t.Errorf("explain %v gives %d, want %d: %s", request, got, want, text)
	}
}

func TestANewListenerDisturbsNoOpenConnection(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		// So a connection that is drained would be closed after its next answer.
		envoy.Args = []string{"--drain-strategy", "immediate"}
		r := startMisdirected(t, lab.FilesOptions{Envoy: envoy})
		r.await(r.visitor(443, "a.test", certs.Pair{}), "a.test", http.StatusOK)
		held := map[string]lab.Visit{}
		for _, host := range []string{"a.test", "y.w.test", "new.w.test", "a.new.w.test"} {
			held[host] = r.visitor(443, host, certs.Pair{}).Open(t)
			r.expect("at first", held[host], host, http.StatusOK)
		}
		more := append(slices.Clone(misdirectedListeners), "new.w.test", "*.new.w.test")
		for i, listeners := range [][]string{more, misdirectedListeners} {
			r.Write("gateway.yaml", gatewayObject("Gateway", "public", httpsListeners(listeners...)))
			want := []int{http.StatusMisdirectedRequest, http.StatusOK}[i]
			for _, host := range []string{"new.w.test", "a.new.w.test"} {
				r.await(held["y.w.test"], host, want)
				r.await(r.visitor(443, host, certs.Pair{}), "y.w.test", want)
			}
			for range 2 {
				for host, visit := range held {
					r.expect(fmt.Sprint("after edit ", i), visit, host, http.StatusOK)
				}
			}
		}
	})
}

func TestConnectionsOfTheLastReleaseAreServedUntilClientsAreChecked(t *testing.T) {
	t.Parallel()
	r := startMisdirected(t, lab.FilesOptions{
		Serve: lab.ServeOptions{Binary: lab.Tool(t, "rollout-xds-released")},
		Envoy: lab.EnvoyOptions{Args: slowDrain},
	})
	client := r.visitor(443, "a.test", certs.Pair{})
	r.await(client, "b.test", http.StatusOK)
	held := client.Open(t)

	r.Replica.Stop()
	r.Replica.Path = lab.Binary(t)
	r.Replica.Restart()
	r.await(client, "b.test", http.StatusMisdirectedRequest)
	r.await(client, "y.w.test", http.StatusMisdirectedRequest)
	for _, host := range []string{"a.test", "x.w.test", "y.w.test"} {
		r.expect("with no label", held, host, http.StatusOK, "X-Envoy-Rollout-Check: forged")
	}

	const frontend = ", tls: {frontend: {default: {validation: {caCertificateRefs: [{kind: ConfigMap, name: ca}]}}}}"
	r.Write("gateway.yaml", lab.CAConfigMap("default", "ca", lab.NewAuthority(t)),
		gatewayObject("Gateway", "public", httpsListeners(misdirectedListeners...)+frontend))
	r.await(held, "a.test", http.StatusMisdirectedRequest)
	r.await(held, "y.w.test", http.StatusMisdirectedRequest)
}
