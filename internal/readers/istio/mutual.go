package istio

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Istio gives each HTTPS server a route table of its own. Here the servers of a port share their hosts' tables, so a
// host belongs to the most specific server, and takes neither routes nor connections from one that checks clients
// in another way.

const (
	// maxClientEntries bounds a server's names and hashes, times its hosts: each host's filter chain has a copy.
	maxClientEntries = 10_000
	maxClientName    = 2048
)

// These are the forms of a SHA-256 hash that Envoy takes.
var (
	base64Hash = regexp.MustCompile(`^[0-9A-Za-z+/]{43}=$`)
	hexHash    = regexp.MustCompile(`^([0-9A-Fa-f]{64}|([0-9A-Fa-f]{2}:){31}[0-9A-Fa-f]{2})$`)
)

// readClientCheck reads what a server that ends TLS asks of its clients. first is the Secret of its first certificate.
func (b *gatewayBuilder) readClientCheck(
	problems *readers.Collector, spec *networking.Server, server string, first input.ID,
) traffic.ClientCheck {
	tls := spec.Tls
	field := server + ".tls"
	if !isMutual(tls.Mode) {
		return traffic.ClientCheck{}
	}
	entries := len(tls.SubjectAltNames) + len(tls.VerifyCertificateSpki) + len(tls.VerifyCertificateHash)
	if entries*len(spec.Hosts) > maxClientEntries {
		cause := fmt.Sprintf("%d names and hashes for each of %d hosts are over the limit of %d in all",
			entries, len(spec.Hosts), maxClientEntries)
		problems.Fail(InvalidIstioField, field, cause, "use a wildcard host, or a CA that signs only for these clients")
		return traffic.ClientCheck{}
	}
	readList := func(name string, list []string, isValid func(string) bool, what string) traffic.Names {
		for i, text := range list {
			if !isValid(text) {
				at := jsonfield.Index(field+"."+name, i)
				problems.Fail(InvalidIstioField, at, fmt.Sprintf("%.80q is not %s", text, what), seeReference)
			}
		}
		return traffic.NewNames(list...)
	}
	check := traffic.ClientCheck{
		CA:        b.readClientCA(problems, tls, field, first),
		Names:     readList("subjectAltNames", tls.SubjectAltNames, isClientName, "a name that a certificate can have"),
		KeyHashes: readList("verifyCertificateSpki", tls.VerifyCertificateSpki, isKeyHash, "a SHA-256 hash in base64"),
		Hashes:    readList("verifyCertificateHash", tls.VerifyCertificateHash, hexHash.MatchString, "a SHA-256 hash in hex"),
	}
	// With a name or a hash to match, Envoy demands a certificate in either mode, and so Istio does.
	if tls.Mode == networking.ServerTLSSettings_OPTIONAL_MUTUAL && entries == 0 {
		check.Mode = traffic.ValidOrAnonymousClients
	}
	return check
}

func isMutual(mode networking.ServerTLSSettings_TLSmode) bool {
	return mode == networking.ServerTLSSettings_MUTUAL || mode == networking.ServerTLSSettings_OPTIONAL_MUTUAL
}

func isClientName(name string) bool {
	return name != "" && len(name) <= maxClientName && valid.CheckText(name) == nil
}

func isKeyHash(text string) bool {
	_, err := base64.StdEncoding.Strict().DecodeString(text)
	return err == nil && base64Hash.MatchString(text)
}

// checkClientFields refuses the fields about clients that would have no effect, as their writer expects one.
func checkClientFields(problems *readers.Collector, tls *networking.ServerTLSSettings, server string) {
	if tls.GetInsecureSkipVerify().GetValue() {
		failUnsupported(problems, server+".tls.insecureSkipVerify", "letting in a client with a bad certificate")
	}
	if tls == nil || isMutual(tls.Mode) {
		return
	}
	refuseIf := func(isSet bool, name string) {
		if isSet {
			cause := "the mode " + tls.Mode.String() + " checks no client certificate by this field"
			problems.Fail(InvalidIstioField, server+".tls."+name, cause, "use the mode MUTUAL, or remove it")
		}
	}
	refuseIf(tls.CaCertCredentialName != "", "caCertCredentialName")
	refuseIf(len(tls.SubjectAltNames) > 0, "subjectAltNames")
	refuseIf(len(tls.VerifyCertificateSpki) > 0, "verifyCertificateSpki")
	refuseIf(len(tls.VerifyCertificateHash) > 0, "verifyCertificateHash")
}

// readClientCA gives the name of the Credential that verifies the clients. It is empty after an error.
func (b *gatewayBuilder) readClientCA(
	problems *readers.Collector, tls *networking.ServerTLSSettings, field string, first input.ID,
) string {
	holder := input.Ref{Kind: input.KindSecret, ID: input.ID{Namespace: first.Namespace, Name: first.Name + caSuffix}}
	switch {
	case tls.CaCertCredentialName != "":
		field += ".caCertCredentialName"
		var ok bool
		if holder, ok = b.objectNamed(tls.CaCertCredentialName, problems.Object.Namespace); !ok {
			cause := fmt.Sprintf("%.80q names no object that this server may use", tls.CaCertCredentialName)
			fix := fmt.Sprintf("name a Secret in %s, or write configmap://NAMESPACE/NAME for one there or in the Gateway's",
				b.workload.Namespace)
			problems.Fail(InvalidIstioField, field, cause, fix)
			return ""
		}
	case len(tls.CredentialNames) > 0:
		field += ".credentialNames"
	default:
		field += ".credentialName"
	}
	holder = b.holderOfCA(holder)
	bundle, err := b.IstioClientAuthority(holder)
	if err != nil {
		cause := fmt.Sprintf("there is no CA to verify the clients by, as %s %v", holder, err)
		problems.Fail(CredentialNotFound, field, cause, "put the CA alone in its ca.crt, as PEM")
		return ""
	}
	name := "istio-clients:" + string(holder.Kind) + "/" + holder.ID.String()
	b.AddCredential(traffic.Credential{Name: name, CA: bundle})
	return name
}

// objectNamed asks that the object is in the Workload's namespace. A ConfigMap may be in the Gateway's too.
func (b *gatewayBuilder) objectNamed(written, gatewayNamespace string) (input.Ref, bool) {
	own := b.workload.Namespace
	object := CredentialObject(written, own, "")
	allowed := object.Namespace == own || (object.Kind == input.KindConfigMap && object.Namespace == gatewayNamespace)
	return object, allowed && valid.IsDNSName(object.Name)
}

// holderOfCA drops the suffix -cacert as Istio does: from a Secret that does not exist, and from any ConfigMap.
func (b *gatewayBuilder) holderOfCA(named input.Ref) input.Ref {
	b.gateway.Needs = append(b.gateway.Needs, named)
	if named.Kind == input.KindSecret && (b.Secret(named.ID) != nil || b.Unread(named)) {
		return named
	}
	named.Name = strings.TrimSuffix(named.Name, caSuffix)
	b.gateway.Needs = append(b.gateway.Needs, named)
	return named
}

// refuseOtherCheck refuses a server that has a host of an older one, and other clients. Either choice between the two
// would serve one's routes to the other's clients.
func (b *gatewayBuilder) refuseOtherCheck(
	problems *readers.Collector, hosts []*serverHost, check traffic.ClientCheck, server string,
) {
	for _, s := range hosts {
		if older, taken := b.tlsServers[s.hostKey]; taken && b.kinds[s.hostKey] == s.kind && older.Clients != check {
			cause := fmt.Sprintf("an older server has %s on this port, and checks its clients in another way", s.host)
			problems.Fail(IstioServerConflict, server+".tls", cause, "give both the same tls, or take the host from one")
			return
		}
	}
}

// checksOtherThanWider reports whether a host's server checks clients otherwise than the next wider one.
func (b *gatewayBuilder) checksOtherThanWider(s *serverHost) bool {
	for pattern := range hostname.Widening(s.host) {
		if wider := (hostKey{s.listenerKey, pattern}); b.kinds[wider] == httpsServer && pattern != s.host {
			return b.tlsServers[wider].Clients.ID() != s.check
		}
	}
	return s.check != ""
}

// checkAt gives the ID of the ClientCheck that a host's requests have passed.
func (r *reader) checkAt(at hostKey) string {
	for pattern := range hostname.Widening(at.host) {
		for _, s := range r.serversByHost.Get(hostKey{at.listenerKey, pattern}) {
			if s.refusal == nil {
				return s.check
			}
		}
	}
	return ""
}
