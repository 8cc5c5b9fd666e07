package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func (b *builder) setTLS(c *clusterv3.Cluster, parts traffic.ClusterParts, t traffic.BackendTLS) {
	switch t.Mode {
	case traffic.UnsaidTLS:
	case traffic.OwnTLS:
		c.TransportSocket = b.tlsSocket(ownTLS(t, alpnOf(parts)))
	case traffic.IstioTLS, traffic.SidecarTLS:
		b.setIstioTLS(c, parts, t)
	default:
		b.err = errors.Join(b.err, fmt.Errorf("a Plan cannot have the TLS mode %q", t.Mode))
	}
}

// secretsOf names the secrets that a cluster with this TLS asks for.
func secretsOf(t traffic.BackendTLS) (names []string) {
	if t.IsIstio() {
		return []string{istioCertificate, istioRoot}
	}
	if t.Client != "" {
		names = append(names, credentialName(t.Client))
	}
	if t.CA != "" && !t.SkipVerify {
		names = append(names, credentialName(t.CA))
	}
	return names
}

// secretsToReach is empty if no endpoint gets TLS. A proxy serves the others without its cluster's secrets.
func secretsToReach(e traffic.Endpoints) []string {
	if e.Policy == nil {
		return nil
	}
	getsTLS := func(ready traffic.Endpoint) bool { return ready.Sidecar || e.Policy.TLS.Mode != traffic.SidecarTLS }
	if !slices.ContainsFunc(e.Ready, getsTLS) {
		return nil
	}
	return secretsOf(e.Policy.TLS)
}

func alpnOf(parts traffic.ClusterParts) []string {
	switch {
	case parts.TCP:
		return nil
	case parts.HTTP2:
		return []string{"h2"}
	}
	return []string{"http/1.1"}
}

func ownTLS(t traffic.BackendTLS, alpn []string) *tlsv3.UpstreamTlsContext {
	out := upstreamTLS(t.SNI, alpn)
	if t.Client != "" {
		showCertificate(out, credentialName(t.Client))
	}
	if !t.SkipVerify {
		verifyPod(out, credentialName(t.CA), exactNames(t.Names.List()))
	}
	return out
}

func upstreamTLS(sni string, alpn []string) *tlsv3.UpstreamTlsContext {
	return &tlsv3.UpstreamTlsContext{Sni: sni, CommonTlsContext: &tlsv3.CommonTlsContext{
		AlpnProtocols: alpn,
		// As a client, Envoy stops at 1.2 unless it is told otherwise.
		TlsParams: &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
	}}
}

func showCertificate(context *tlsv3.UpstreamTlsContext, secret string) {
	source := &tlsv3.SdsSecretConfig{Name: secret, SdsConfig: forCluster}
	context.CommonTlsContext.TlsCertificateSdsSecretConfigs = []*tlsv3.SdsSecretConfig{source}
}

// verifyPod fails every connection for as long as the proxy lacks the CA's secret.
func verifyPod(context *tlsv3.UpstreamTlsContext, secret string, names []*tlsv3.SubjectAltNameMatcher) {
	context.CommonTlsContext.ValidationContextType = &tlsv3.CommonTlsContext_CombinedValidationContext{
		CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
			DefaultValidationContext:         &tlsv3.CertificateValidationContext{MatchTypedSubjectAltNames: names},
			ValidationContextSdsSecretConfig: &tlsv3.SdsSecretConfig{Name: secret, SdsConfig: forCluster},
		},
	}
}

// exactNames tells each name's type from its form.
func exactNames(names []string) []*tlsv3.SubjectAltNameMatcher {
	var matchers []*tlsv3.SubjectAltNameMatcher
	for _, name := range names {
		kind := tlsv3.SubjectAltNameMatcher_DNS
		switch {
		case isIP(name):
			kind = tlsv3.SubjectAltNameMatcher_IP_ADDRESS
		case strings.Contains(name, ":"):
			kind = tlsv3.SubjectAltNameMatcher_URI
		}
		matchers = append(matchers, &tlsv3.SubjectAltNameMatcher{
			SanType: kind,
			Matcher: stringMatcher(traffic.Text{Op: traffic.Exact, Value: name}),
		})
	}
	return matchers
}
