package istio

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// serverKind is what a server does with a connection.
type serverKind int

const (
	refusedServer serverKind = iota
	httpServer
	httpsServer
	tcpServer
	// terminatingServer ends TLS, and then goes by tcp rules.
	terminatingServer
	passthroughServer
)

func (k serverKind) forwards() bool {
	return k == tcpServer || k == terminatingServer || k == passthroughServer
}

// goesBySNI is true of the kinds that can share a port with each other.
func (k serverKind) goesBySNI() bool { return k != httpServer && k != tcpServer }

// The protocols that an HTTP server may have without TLS and with it, and those that Istio forwards as they are.
var (
	plainProtocols  = []string{"HTTP", "HTTP2", "GRPC", "GRPC-WEB"}
	secureProtocols = []string{"HTTPS", "HTTP2", "GRPC"}
	opaqueProtocols = []string{"TCP", "TLS", "MONGO", "MYSQL", "REDIS"}
)

// readKind checks a server's protocol. One that cannot be honoured still has the kind that it seems to mean.
func readKind(problems *readers.Collector, spec *networking.Server, field string) serverKind {
	protocol := strings.ToUpper(spec.Port.GetProtocol())
	isOpaque := slices.Contains(opaqueProtocols, protocol)
	// PASSTHROUGH is the zero value, so it is also the mode of a server that gives none.
	noMode := spec.Tls.GetMode() == networking.ServerTLSSettings_PASSTHROUGH
	switch {
	case noMode && slices.Contains(plainProtocols, protocol):
		if protocol == "GRPC-WEB" {
			failUnsupported(problems, field+".port.protocol", "the protocol "+protocol)
		}
		return httpServer
	case protocol == "UDP":
		failUnsupported(problems, field+".port.protocol", "the protocol UDP")
	case !isOpaque && !slices.Contains(secureProtocols, protocol):
		what := fmt.Sprintf("the protocol %q, with these TLS settings,", spec.Port.GetProtocol())
		failUnsupported(problems, field+".port.protocol", what)
	case spec.Tls == nil && (protocol == "TLS" || protocol == "HTTPS"):
		problems.Fail(InvalidIstioField, field+".tls", "the protocol "+protocol+" needs this", "give a mode")
	case spec.Tls == nil:
		return tcpServer
	case noMode && !problems.Failed(field+".tls.mode"):
		return passthroughServer
	case isOpaque:
		return terminatingServer
	}
	return httpsServer
}

func supportsMode(mode networking.ServerTLSSettings_TLSmode) bool {
	return mode == networking.ServerTLSSettings_PASSTHROUGH || mode == networking.ServerTLSSettings_SIMPLE ||
		isMutual(mode)
}

// SupportsServer goes by the protocol and the TLS mode of a Gateway's server.
func SupportsServer(written json.RawMessage) bool {
	var spec networking.Server
	if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(written, &spec) != nil {
		return true // Once it is served, its Problems say what is wrong.
	}
	problems := newCollector(input.Ref{})
	readKind(problems, &spec, "")
	return len(problems.List) == 0 && supportsMode(spec.Tls.GetMode())
}

// readTLS gives a server's kind, and the certificates and the clients of one that terminates TLS.
func (b *gatewayBuilder) readTLS(
	problems *readers.Collector, spec *networking.Server, field string,
) (server traffic.TLSServer, kind serverKind) {
	checkClientFields(problems, spec.Tls, field)
	kind = readKind(problems, spec, field)
	mode := spec.Tls.GetMode()
	switch {
	case kind == passthroughServer && (spec.Tls.CredentialName != "" || len(spec.Tls.CredentialNames) > 0):
		const cause = "the mode PASSTHROUGH, which is the default, leaves TLS to the pods and uses no certificate"
		problems.Warn(IgnoredIstioField, field+".tls", cause, "set the mode SIMPLE, or name no credential")
		return server, kind
	case mode == networking.ServerTLSSettings_PASSTHROUGH || problems.Failed(field+".port.protocol"):
		return server, kind
	case !supportsMode(mode):
		failUnsupported(problems, field+".tls.mode", "the mode "+mode.String())
		return server, kind
	}
	checkTLSVersions(problems, spec.Tls, field)
	server.Secrets = b.readCredentials(problems, spec.Tls, field)
	server.Clients = b.readClientCheck(problems, spec, field, server.Secrets[0])
	return server, kind
}

// checkTLSVersions compares a server's bounds with our listeners, which speak TLS 1.2 and 1.3.
func checkTLSVersions(problems *readers.Collector, tls *networking.ServerTLSSettings, server string) {
	if tls.MinProtocolVersion == networking.ServerTLSSettings_TLSV1_3 {
		failUnsupported(problems, server+".tls.minProtocolVersion", "refusing TLS 1.2")
	}
	highest := tls.MaxProtocolVersion
	if highest != networking.ServerTLSSettings_TLS_AUTO && highest != networking.ServerTLSSettings_TLSV1_3 {
		warnIgnored(problems, server+".tls.maxProtocolVersion")
	}
}

// readCredentials gives the Secrets that a server names, found or not. They are in the Workload's namespace.
func (b *gatewayBuilder) readCredentials(
	problems *readers.Collector, tls *networking.ServerTLSSettings, server string,
) (secrets []input.ID) {
	names := tls.CredentialNames
	field := server + ".tls.credentialNames"
	if len(names) == 0 {
		names = []string{tls.CredentialName}
		field = server + ".tls.credentialName"
	}
	for _, name := range names {
		id := input.ID{Namespace: b.workload.Namespace, Name: name}
		exists, err := b.KeyPair(id)
		if !exists {
			cause := fmt.Sprintf("there is no TLS Secret %q in %s", name, id.Namespace)
			problems.Fail(CredentialNotFound, field, cause, "create it in the gateway's namespace, with tls.crt and tls.key")
		} else if err != nil {
			cause := fmt.Sprintf("Secret %s is of no use: %v", id, err)
			problems.Fail(CredentialNotFound, field, cause, "put a certificate and its key in it")
		}
		secrets = append(secrets, id)
		b.gateway.Needs = append(b.gateway.Needs, input.Ref{Kind: input.KindSecret, ID: id})
	}
	return secrets
}

// addTLSServers gives a server's TLS to each of its hosts that has none from an older server.
func (b *gatewayBuilder) addTLSServers(
	problems *readers.Collector, listener *traffic.Listener, hosts []*serverHost, tls traffic.TLSServer, server string,
) {
	check := tls.Clients.ID()
	for _, s := range hosts {
		s.check = check
		older, taken := b.tlsServers[s.hostKey]
		if !taken {
			tls.Name = s.host
			b.tlsServers[s.hostKey] = tls
			b.kinds[s.hostKey] = s.kind
			if s.kind.forwards() {
				listener.Forwarded = append(listener.Forwarded, tls)
			} else {
				listener.TLS = append(listener.TLS, tls)
			}
		} else if !slices.Equal(older.Secrets, tls.Secrets) {
			cause := fmt.Sprintf("an older server has %s on this port, and its certificate is used", s.host)
			problems.Warn(IstioServerConflict, server+".tls", cause, "name the same Secret in both")
		}
	}
}
