package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// balancedSettings have a policy that lets in only 203.0.113.0/24.
const balancedSettings = `gateways:
  default/public:
    proxyProtocol: true
    trustedRanges: [192.0.2.0/24]
    filters:
    - name: rbac
      disabled: true
      typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC}
    policies:
      office:
        rbac:
          "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute
          rbac:
            rules:
              policies:
                office:
                  permissions: [{any: true}]
                  principals: [{remote_ip: {address_prefix: 203.0.113.0, prefix_len: 24}}]
`

// startCheckedSets has a Gateway for *.test that checks its clients, and a set for shop.test and *.shop.test.
func startCheckedSets(t *testing.T, envoy lab.EnvoyOptions, ca lab.Authority, filters string, more ...string) httpsRig {
	const frontend = ", tls: {frontend: {default: {validation: {caCertificateRefs: [{kind: ConfigMap, name: ca}]}}}}"
	const listener = "{name: %s, port: 443, protocol: HTTPS, hostname: '%s', tls: {certificateRefs: [{name: cert}]}}"
	envoy.Gateway = "default/public"
	objects := append(more,
		serverSecret(t, "default", "cert", ""),
		lab.CAConfigMap("default", "ca", ca),
		gatewayObject("Gateway", "public", httpsListeners("*.test")+frontend+", allowedListeners: {namespaces: {from: All}}"),
		routeToA("app", ""),
		listenerSet("shop", fmt.Sprintf(listener, "one", "shop.test")+","+fmt.Sprintf(listener, "all", "*.shop.test")),
		gatewayObject("HTTPRoute", "shop", "parentRefs: [{kind: ListenerSet, name: shop}], "+
			"rules: [{filters: ["+filters+"], backendRefs: [{name: b, port: 80}]}]"))
	return startHTTPSRig(t, lab.FilesOptions{
		Envoy: envoy,
		Serve: lab.ServeOptions{Args: []string{"--config", lab.WriteFile(t, lab.TempDir(t), "s.yaml", balancedSettings)}},
		Files: map[string]string{"objects.yaml": strings.Join(objects, "\n---\n")},
	})
}

// visitorFrom comes through a balancer that speaks the PROXY protocol.
func (r httpsRig) visitorFrom(peer, sni string, own certs.Pair) lab.Visitor {
	v := r.visitor(443, sni, own)
	v.Preface = "PROXY TCP4 " + peer + " 192.0.2.9 5000 443\r\n"
	return v
}

func TestASetsHostsHaveTheGatewaysCheckBehindABalancer(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		ca := lab.NewAuthority(t)
		good := ca.Issue("alice.test")
		bad := lab.NewAuthority(t).Issue("alice.test")
		r := startCheckedSets(t, envoy, ca, policyFilter("office"))
		const office, trusted, stranger = "203.0.113.1", "192.0.2.1", "198.51.100.1"
		r.await(r.visitorFrom(office, "shop.test", good), "shop.test", http.StatusOK)
		headers := append([]string{"X-Forwarded-For: " + office}, forgedCertificates...)
		for peer, want := range map[string]int{office: 200, trusted: 200, stranger: 403} {
			for _, host := range []string{"shop.test", "a.shop.test"} {
				r.expect(peer+", no certificate", r.visitorFrom(peer, host, certs.Pair{}), host, noAnswer, headers...)
				r.expect(peer+", another CA", r.visitorFrom(peer, host, bad), host, noAnswer, headers...)
				toSet := r.visitorFrom(peer, host, good).Open(t)
				toGateway := r.visitorFrom(peer, "other.test", good).Open(t)
				r.expect(peer+" to the set", toSet, "other.test", http.StatusMisdirectedRequest, headers...)
				r.expect(peer+" to the Gateway", toGateway, "other.test", http.StatusOK, headers...)
				for _, written := range spellings(host) {
					r.expect(peer+" to the Gateway", toGateway, written, http.StatusMisdirectedRequest, headers...)
					got := r.expect(peer+" to the set", toSet, written, want, headers...).Received().Header
					isTrue := strings.Contains(got.Get(verifiedHeader), "alice") && !strings.Contains(fmt.Sprint(got), "forged")
					if want == http.StatusOK && !isTrue {
						t.Errorf("from %s, the pod got %v", peer, got)
					}
				}
			}
		}
	})
}

func TestLabelsReachNoMirrorAndNoAuthorisationServer(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		for protocol, filter := range plainAuthFilters {
			ca := lab.NewAuthority(t)
			server := startAuthServer(t)
			copies := lab.StartBackend(t, "copies")
			mirror := strings.NewReplacer("authz", "copies", server.ip, copies.IP).Replace(server.manifests())
			filter += ", {type: RequestMirror, requestMirror: {backendRef: {name: copies, port: 80}}}"
			r := startCheckedSets(t, envoy, ca, filter, server.manifests(), mirror)
			client := r.visitorFrom("198.51.100.1", "shop.test", ca.Issue("alice.test"))
			r.await(client, "shop.test", http.StatusForbidden)
			r.expect(protocol, client, "shop.test", http.StatusOK, append(forgedCertificates, "Authorization: Bearer good")...)
			lab.Until(t, "a copy", func() bool { return len(copies.Received()) > 0 })
			for who, got := range map[string]http.Header{
				"the mirror": copies.Received()[0].Header, "the server": server.lastQuestion().header,
			} {
				if text := fmt.Sprint(got); strings.Contains(text, "X-Envoy-Rollout-") || strings.Contains(text, "forged") {
					t.Errorf("with %s, %s got %v", protocol, who, got)
				}
			}
		}
	})
}
