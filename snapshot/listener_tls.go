package snapshot

import (
	"strings"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// unverifiedHeader has a certificate that may be anyone's own making. A client cannot write it, for its prefix.
const unverifiedHeader = "x-envoy-unverified-client-cert"

// serverNames is empty for the default server, whose chain takes what no other does.
func serverNames(server traffic.TLSServer) []string {
	if server.Name == hostname.Any {
		return nil
	}
	return []string{server.Name}
}

func (b *builder) endTLS(chain *listenerv3.FilterChain, server traffic.TLSServer, alpn []string) {
	chain.TransportSocket = b.tlsSocket(serverTLS(server, alpn))
	chain.TransportSocketConnectTimeout = durationpb.New(time.Minute)
}

func serverTLS(server traffic.TLSServer, alpn []string) *tlsv3.DownstreamTlsContext {
	common := &tlsv3.CommonTlsContext{AlpnProtocols: alpn}
	for _, id := range server.Secrets {
		source := &tlsv3.SdsSecretConfig{Name: id.String(), SdsConfig: overADS}
		common.TlsCertificateSdsSecretConfigs = append(common.TlsCertificateSdsSecretConfigs, source)
	}
	context := &tlsv3.DownstreamTlsContext{CommonTlsContext: common}
	if server.Clients != (traffic.ClientCheck{}) {
		verifyClients(context, server.Clients)
	}
	return context
}

// verifyClients fails every handshake for as long as the proxy lacks the CA's secret.
func verifyClients(context *tlsv3.DownstreamTlsContext, check traffic.ClientCheck) {
	validation := &tlsv3.CertificateValidationContext{
		MatchTypedSubjectAltNames: clientNames(check.Names.List()),
		VerifyCertificateSpki:     check.KeyHashes.List(),
		VerifyCertificateHash:     check.Hashes.List(),
	}
	if check.Mode == traffic.AnyClients {
		validation.TrustChainVerification = tlsv3.CertificateValidationContext_ACCEPT_UNTRUSTED
	}
	context.CommonTlsContext.ValidationContextType = &tlsv3.CommonTlsContext_CombinedValidationContext{
		CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
			DefaultValidationContext:         validation,
			ValidationContextSdsSecretConfig: &tlsv3.SdsSecretConfig{Name: credentialName(check.CA), SdsConfig: overADS},
		},
	}
	isOptional := check.Mode == traffic.AnyClients || check.Mode == traffic.ValidOrAnonymousClients
	context.RequireClientCertificate = wrapperspb.Bool(!isOptional)
	// Envoy does not verify the certificate of a resumed session, which may have expired since.
	context.DisableStatefulSessionResumption = true
	context.SessionTicketKeysType = &tlsv3.DownstreamTlsContext_DisableStatelessSessionResumption{
		DisableStatelessSessionResumption: true,
	}
}

// clientNames is exactNames, with email addresses too.
func clientNames(names []string) []*tlsv3.SubjectAltNameMatcher {
	matchers := exactNames(names)
	for i, m := range matchers {
		if m.SanType == tlsv3.SubjectAltNameMatcher_DNS && strings.Contains(names[i], "@") {
			m.SanType = tlsv3.SubjectAltNameMatcher_EMAIL
		}
	}
	return matchers
}

// forwardClient tells the pods of the client's certificate. Envoy drops the client's own x-forwarded-client-cert in
// any case, but would write one for a certificate that failed verification.
func (b *builder) forwardClient(m *hcmv3.HttpConnectionManager, check traffic.ClientCheck) {
	switch {
	case check == traffic.ClientCheck{}:
	case check.Mode == traffic.AnyClients:
		b.setEarlyHeaders(m, "client", setHeader(unverifiedHeader, "%DOWNSTREAM_PEER_CERT%"))
	default:
		// These are the details that Istio's gateways give.
		m.ForwardClientCertDetails = hcmv3.HttpConnectionManager_SANITIZE_SET
		m.SetCurrentClientCertDetails = &hcmv3.HttpConnectionManager_SetCurrentClientCertDetails{
			Subject: wrapperspb.Bool(true),
			Cert:    true,
			Dns:     true,
			Uri:     true,
		}
	}
}
