package lab

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"regexp"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/certs"
)

// SidecarPort is where a stand-in for Istio's sidecar takes a pod's connections. It passes them on to [Port],
// as the lab cannot redirect a port with iptables.
const SidecarPort = 28091

// HasSidecar is a patch, for [Merge], with the label that Istio's injector gives a pod.
const HasSidecar = `metadata: {labels: {security.istio.io/tlsMode: istio}}`

// Principal is a ServiceAccount's identity in Istio's default trust domain.
func Principal(namespace, account string) string {
	return "spiffe://cluster.local/ns/" + namespace + "/sa/" + account
}

// Sidecar describes the sidecar of one pod.
type Sidecar struct {
	Pod *Backend
	// Identity is what it shows.
	Identity certs.Pair
	// A client's certificate must come from one of the Roots, and be of the TrustDomain, by default cluster.local.
	Roots       []Authority
	TrustDomain string
	// Permissive takes plain text too.
	Permissive bool
	// OneRequest ends each connection after a request, so that each request needs a handshake.
	OneRequest bool
}

// StartSidecars starts one Envoy that stands for all of them.
func StartSidecars(t T, sidecars ...Sidecar) {
	t.Helper()
	var listeners []string
	clusters := []string{"{name: nowhere}"}
	for _, s := range sidecars {
		listeners = append(listeners, s.listener())
		clusters = append(clusters, s.cluster())
	}
	ip := IP(t)
	config := fmt.Sprintf("{admin: {address: %s}, static_resources: {listeners: [%s], clusters: [%s]}}",
		socketAddress(ip, 29901), strings.Join(listeners, ", "), strings.Join(clusters, ", "))
	path := WriteFile(t, TempDir(t), "sidecars.yaml", config)
	StartProcess(t, Command{
		Name:  "sidecars",
		Path:  Tool(t, "envoy"),
		Args:  []string{"-c", path, "--disable-hot-restart", "--concurrency", "1", "--log-level", "warn"},
		Ready: Answers("http://" + ip + ":29901/ready"),
	})
}

func socketAddress(ip string, port int) string {
	return fmt.Sprintf("{socket_address: {address: %s, port_value: %d}}", ip, port)
}

// extension is a filter or a transport socket. kind is its type's name after envoy.extensions.
func extension(kind, fields string) string {
	const format = `{name: %s, typed_config: {"@type": type.googleapis.com/envoy.extensions.%[1]s, %s}}`
	return fmt.Sprintf(format, kind, fields)
}

// listener has the filter chains that Istio gives a port whose protocol it has to detect, as those ask the most of a
// client's ALPN. Where Istio would take TLS for opaque TCP, it ends the connection, so that a test sees the mistake.
func (s Sidecar) listener() string {
	const (
		meshHTTP  = "transport_protocol: tls, application_protocols: [istio-http/1.0, istio-http/1.1, istio-h2]"
		meshTCP   = "transport_protocol: tls, application_protocols: [istio-peer-exchange, istio]"
		otherTLS  = "transport_protocol: tls"
		plainHTTP = "transport_protocol: raw_buffer, application_protocols: [http/1.1, h2c]"
		plainTCP  = "transport_protocol: raw_buffer"
	)
	chain := func(match, filter, socket string) string {
		return fmt.Sprintf("{filter_chain_match: {%s}, filters: [%s], %s}", match, filter, socket)
	}
	httpSocket := s.socket("h2, http/1.1")
	tcpSocket := s.socket("istio-peer-exchange, h2, http/1.1")
	chains := []string{chain(meshHTTP, s.httpProxy(), httpSocket)}
	if s.Permissive {
		chains = append(chains,
			chain(plainHTTP, s.httpProxy(), ""),
			chain(meshTCP, tcpProxy("nowhere"), tcpSocket),
			chain(plainTCP, tcpProxy(s.Pod.IP), ""),
			chain(otherTLS, tcpProxy("nowhere"), ""))
	} else {
		chains = append(chains, chain(otherTLS, tcpProxy("nowhere"), tcpSocket))
	}
	return fmt.Sprintf("{name: %s, address: %s, listener_filters: [%s, %s], filter_chains: [%s]}",
		s.Pod.IP, socketAddress(s.Pod.IP, SidecarPort),
		extension("filters.listener.tls_inspector.v3.TlsInspector", ""),
		extension("filters.listener.http_inspector.v3.HttpInspector", ""),
		strings.Join(chains, ", "))
}

// socket takes only TLS 1.3, as a mesh may.
func (s Sidecar) socket(alpn string) string {
	const fields = `require_client_certificate: true, common_tls_context: {
  alpn_protocols: [%s],
  tls_params: {tls_minimum_protocol_version: TLSv1_3, tls_maximum_protocol_version: TLSv1_3},
  tls_certificates: [{certificate_chain: {inline_string: %q}, private_key: {inline_string: %q}}],
  validation_context: {
    trusted_ca: {inline_string: %q},
    match_typed_subject_alt_names: [{san_type: URI, matcher: {prefix: "spiffe://%s/"}}]}}`
	domain := cmp.Or(s.TrustDomain, "cluster.local")
	context := fmt.Sprintf(fields, alpn, s.Identity.Cert, s.Identity.Key, bundleOf(s.Roots), domain)
	return "transport_socket: " + extension("transport_sockets.tls.v3.DownstreamTlsContext", context)
}

func (s Sidecar) httpProxy() string {
	const fields = `stat_prefix: inbound, http_filters: [%s],
  forward_client_cert_details: APPEND_FORWARD, set_current_client_cert_details: {uri: true},
  common_http_protocol_options: {max_requests_per_connection: %d},
  route_config: {virtual_hosts: [{name: inbound, domains: ["*"], routes: [
    {match: {prefix: /}, route: {cluster: %s, timeout: 0s}}]}]}`
	limit := 0
	if s.OneRequest {
		limit = 1
	}
	router := extension("filters.http.router.v3.Router", "")
	return extension("filters.network.http_connection_manager.v3.HttpConnectionManager",
		fmt.Sprintf(fields, router, limit, s.Pod.IP))
}

func tcpProxy(cluster string) string {
	return extension("filters.network.tcp_proxy.v3.TcpProxy", "stat_prefix: inbound, cluster: "+cluster)
}

// cluster speaks to the pod as the client spoke to the sidecar.
func (s Sidecar) cluster() string {
	const format = `{name: %s,
  load_assignment: {cluster_name: %[1]s, endpoints: [{lb_endpoints: [{endpoint: {address: %s}}]}]},
  typed_extension_protocol_options: {envoy.extensions.upstreams.http.v3.HttpProtocolOptions: {
    "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions,
    use_downstream_protocol_config: {http_protocol_options: {}, http2_protocol_options: {}}}}}`
	return fmt.Sprintf(format, s.Pod.IP, socketAddress(s.Pod.IP, Port))
}

func bundleOf(roots []Authority) string {
	var bundle []byte
	for _, root := range roots {
		bundle = append(bundle, root.Cert...)
	}
	return string(bundle)
}

// Peer is a client as a sidecar saw it. The zero value stands for plain text.
type Peer struct{ Principal, Fingerprint string }

var forwardedCertificate = regexp.MustCompile(`Hash=(\w+);URI=([^;,]+)$`)

// Peer reads what the pod's sidecar said of the client.
func (r Received) Peer() Peer {
	found := forwardedCertificate.FindStringSubmatch(r.Header.Get("X-Forwarded-Client-Cert"))
	if found == nil {
		return Peer{}
	}
	return Peer{Principal: found[2], Fingerprint: found[1]}
}

// Fingerprint is that of a [Peer] with this certificate.
func Fingerprint(pair certs.Pair) string {
	block, _ := pem.Decode(pair.Cert)
	sum := sha256.Sum256(block.Bytes)
	return hex.EncodeToString(sum[:])
}

// Agent writes a proxy's identity to a folder as Istio's agent does: each file apart, by a rename.
type Agent struct {
	T   T
	Dir string
}

// Write replaces all three files, in the agent's order.
func (a Agent) Write(identity certs.Pair, roots ...Authority) {
	a.T.Helper()
	a.WriteKey(identity)
	a.WriteChain(identity)
	a.WriteRoots(roots...)
}

// WriteKey is the first step of a rotation.
func (a Agent) WriteKey(identity certs.Pair) { WriteFile(a.T, a.Dir, "key.pem", string(identity.Key)) }

// WriteChain is the second.
func (a Agent) WriteChain(identity certs.Pair) {
	WriteFile(a.T, a.Dir, "cert-chain.pem", string(identity.Cert))
}

// WriteRoots is the last.
func (a Agent) WriteRoots(roots ...Authority) {
	WriteFile(a.T, a.Dir, "root-cert.pem", bundleOf(roots))
}
