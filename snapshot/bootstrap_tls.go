package snapshot

import (
	"path/filepath"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	certSecret = "xds-cert"
	caSecret   = "xds-ca"
)

// ProxyTLS holds the absolute paths of a proxy's TLS files. Cert and Key may both be empty.
type ProxyTLS struct {
	Cert, Key, CA string
	// Stem is the path prefix of the two small SDS files that name those above. Envoy reloads a
	// certificate only if it learns of it by SDS, never from the bootstrap itself.
	Stem string
}

func (t ProxyTLS) path(secret string) string { return t.Stem + "." + secret + ".json" }

func (t ProxyTLS) source(secret string) *tlsv3.SdsSecretConfig {
	return &tlsv3.SdsSecretConfig{Name: secret, SdsConfig: &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_PathConfigSource{
			PathConfigSource: &corev3.PathConfigSource{Path: t.path(secret)},
		},
		ResourceApiVersion: corev3.ApiVersion_V3,
	}}
}

// clientTLS accepts only a server with one of these names.
// The CA alone would not do, as it signs the proxies' certificates too.
func clientTLS(t ProxyTLS, names []string) *tlsv3.UpstreamTlsContext {
	verify := &tlsv3.CertificateValidationContext{}
	out := &tlsv3.UpstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		AlpnProtocols: []string{"h2"},
		TlsParams:     &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
		ValidationContextType: &tlsv3.CommonTlsContext_CombinedValidationContext{
			CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
				DefaultValidationContext:         verify,
				ValidationContextSdsSecretConfig: t.source(caSecret),
			},
		},
	}}
	if t.Cert != "" {
		out.CommonTlsContext.TlsCertificateSdsSecretConfigs = []*tlsv3.SdsSecretConfig{t.source(certSecret)}
	}
	for _, name := range names {
		kind := tlsv3.SubjectAltNameMatcher_IP_ADDRESS
		if !isIP(name) {
			kind = tlsv3.SubjectAltNameMatcher_DNS
			out.Sni = name
		}
		verify.MatchTypedSubjectAltNames = append(verify.MatchTypedSubjectAltNames, &tlsv3.SubjectAltNameMatcher{
			SanType: kind,
			Matcher: stringMatcher(traffic.Text{Op: traffic.Exact, Value: name}),
		})
	}
	return out
}

// secretFiles returns the SDS files that name the proxy's TLS files, by path.
func (b *builder) secretFiles(t ProxyTLS) map[string][]byte {
	ca := caFile(caSecret, t.CA)
	ca.GetValidationContext().WatchedDirectory = watched(t.CA)
	secrets := []*tlsv3.Secret{ca}
	if t.Cert != "" {
		own := keyPairFiles(certSecret, t.Cert, t.Key)
		own.GetTlsCertificate().WatchedDirectory = watched(t.Cert)
		secrets = append(secrets, own)
	}
	files := map[string][]byte{}
	for _, s := range secrets {
		files[t.path(s.Name)] = b.json(&discoveryv3.DiscoveryResponse{Resources: []*anypb.Any{b.pack(s)}})
	}
	return files
}

func file(path string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: path}}
}

// watched sees writes in place, as well as renames such as a mounted Secret's swap of its symlink.
func watched(path string) *corev3.WatchedDirectory {
	return &corev3.WatchedDirectory{Path: filepath.Dir(path), WatchModify: true}
}
