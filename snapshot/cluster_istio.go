package snapshot

import (
	"path"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rawv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/raw_buffer/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// The secrets of a proxy's Istio identity. Clusters name them, and the settings say where their files are.
const (
	istioCertificate = Reserved + ":istio-certificate"
	istioRoot        = Reserved + ":istio-root"
)

// An endpoint's metadata chooses its transport socket.
const (
	socketNamespace = "envoy.transport_socket_match"
	accountKey      = "account"
	sidecarKey      = "sidecar"
	noSidecar       = "none"
)

// istioALPN has Istio's own protocols, without which a sidecar in PERMISSIVE mode does not end TLS.
// istio-peer-exchange is left out, as a sidecar that agreed to it would wait for Istio's own preamble.
func istioALPN(parts traffic.ClusterParts) []string {
	switch {
	case parts.TCP:
		return []string{"istio"}
	case parts.HTTP2:
		return []string{"istio-h2", "istio", "h2"}
	}
	return []string{"istio-http/1.1", "istio", "http/1.1"}
}

// setIstioTLS gives the cluster a transport socket for each identity. Only an endpoint that is marked as
// having no sidecar ever gets plain text.
func (b *builder) setIstioTLS(c *clusterv3.Cluster, parts traffic.ClusterParts, t traffic.BackendTLS) {
	socket := func(names []*tlsv3.SubjectAltNameMatcher) *corev3.TransportSocket {
		context := upstreamTLS(t.SNI, istioALPN(parts))
		showCertificate(context, istioCertificate)
		verifyPod(context, istioRoot, names)
		return b.tlsSocket(context)
	}
	if t.Mode == traffic.SidecarTLS {
		c.TransportSocketMatches = append(c.TransportSocketMatches, socketMatch(sidecarKey, noSidecar, b.plainSocket()))
	}
	if t.Names != "" {
		c.TransportSocket = socket(exactNames(t.Names.List()))
		return
	}
	identities := "spiffe://" + t.TrustDomain + "/ns/" + parts.Owner.Namespace + "/sa/"
	for _, account := range t.Accounts.List() {
		own := socket(exactNames([]string{identities + account}))
		c.TransportSocketMatches = append(c.TransportSocketMatches, socketMatch(accountKey, account, own))
	}
	// An endpoint that is no pod has no known account. Nor have the pods that a withheld gateway is given as substitutes.
	c.TransportSocket = socket([]*tlsv3.SubjectAltNameMatcher{{
		SanType: tlsv3.SubjectAltNameMatcher_URI,
		Matcher: stringMatcher(traffic.Text{Op: traffic.Prefix, Value: identities}),
	}})
}

func socketMatch(key, value string, socket *corev3.TransportSocket) *clusterv3.Cluster_TransportSocketMatch {
	return &clusterv3.Cluster_TransportSocketMatch{
		Name:            key + "/" + value,
		Match:           &structpb.Struct{Fields: map[string]*structpb.Value{key: structpb.NewStringValue(value)}},
		TransportSocket: socket,
	}
}

func (b *builder) plainSocket() *corev3.TransportSocket {
	return &corev3.TransportSocket{
		Name:       "envoy.transport_sockets.raw_buffer",
		ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: b.pack(&rawv3.RawBuffer{})},
	}
}

// socketMetadata is for an endpoint of a cluster with Istio's mutual TLS.
func socketMetadata(e traffic.Endpoint) *corev3.Metadata {
	labels := []label{{accountKey, e.Account}}
	if !e.Sidecar {
		labels = append(labels, label{sidecarKey, noSidecar})
	}
	return metadata(socketNamespace, labels...)
}

// istioSecrets name the files that Istio's agent writes.
func istioSecrets(folder string) []*tlsv3.Secret {
	return []*tlsv3.Secret{
		keyPairFiles(istioCertificate, path.Join(folder, "cert-chain.pem"), path.Join(folder, "key.pem")),
		caFile(istioRoot, path.Join(folder, "root-cert.pem")),
	}
}
