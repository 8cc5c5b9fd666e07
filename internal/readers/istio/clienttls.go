package istio

import (
	"cmp"
	"fmt"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// clientTLS is the tls of one trafficPolicy, as one gateway reads it.
type clientTLS struct {
	*reader
	clientTLSKey
	field string
	// namespace holds the gateway's Secrets, and ruleNamespace the DestinationRule's ConfigMaps.
	namespace, ruleNamespace string

	result   traffic.BackendTLS
	problems *readers.Collector
}

type clientTLSKey struct {
	spec    *networking.ClientTLSSettings
	gateway string
}

// addTLS completes the settings. It reads each tls once, as many destinations may share a large bundle of CAs.
func (job *virtualServiceJob) addTLS(s *destinationSettings, gateway string, client *Workload) {
	from := s.tlsFrom
	key := clientTLSKey{from.GetTls(), gateway}
	if key.spec == nil {
		return
	}
	c := job.clientTLS[key]
	if c == nil {
		c = &clientTLS{
			reader:        job.reader,
			clientTLSKey:  key,
			field:         from.field + ".tls",
			namespace:     client.Namespace,
			ruleNamespace: from.rule.Namespace,
			problems:      newCollector(from.rule.Ref),
		}
		job.clientTLS[key] = c
		// What is left of one that did not decode may mean something else.
		if !from.rule.problems.Failed(c.field) {
			c.read()
		}
	}
	s.problems = append(s.problems, c.problems.List...)
	s.policy.TLS = c.result
	if report.HasError(s.problems) && c.result.Mode != traffic.NoTLS {
		s.policy.TLS = traffic.BackendTLS{Mode: traffic.UnusableTLS}
	}
}

const credentialFields = "credentialName caCertCredentialName caCertificates clientCertificate privateKey"

func (c *clientTLS) read() {
	inMode := "the mode " + c.spec.Mode.String()
	switch c.spec.Mode {
	case networking.ClientTLSSettings_DISABLE:
		c.result.Mode = traffic.NoTLS
		// This is also the mode of a tls that forgets to give one.
		c.warnOfUnused(inMode+", which is plain text and the default", credentialFields+" sni subjectAltNames caCrl")
		return
	case networking.ClientTLSSettings_ISTIO_MUTUAL:
		c.readIstioMutual()
		c.warnOfUnused(inMode, credentialFields+" insecureSkipVerify")
	case networking.ClientTLSSettings_SIMPLE:
		c.readOwnTLS()
		c.warnOfUnused(inMode, "clientCertificate privateKey")
	case networking.ClientTLSSettings_MUTUAL:
		c.readOwnTLS()
		c.result.Client = c.readKeyPair()
	default:
		failUnsupported(c.problems, c.field+".mode", inMode)
	}
	if c.spec.CaCrl != "" {
		failUnsupported(c.problems, c.field+".caCrl", "a list of revoked certificates")
	}
	c.result.SNI = c.spec.Sni
	if err := (traffic.ClusterPolicy{TLS: c.result}).Validate(); err != nil && !c.problems.Failed(c.field) {
		c.problems.Fail(InvalidIstioField, c.field, err.Error(), "correct sni or subjectAltNames")
	}
}

func (c *clientTLS) readIstioMutual() {
	c.result.Mode = traffic.IstioTLS
	c.result.Names = c.readNames()
	if c.TrustDomain(c.gateway) == "" {
		cause := fmt.Sprintf("ISTIO_MUTUAL needs an Istio identity, and gateway %s has none", c.gateway)
		const fix = "set istioCertificates in that gateway's settings, which --config gives"
		c.problems.Fail(UnsupportedIstioField, c.field+".mode", cause, fix)
	}
}

// readOwnTLS is for SIMPLE and MUTUAL. As in Istio, an sni with no subjectAltNames checks no name.
func (c *clientTLS) readOwnTLS() {
	spec := c.spec
	c.result.Mode = traffic.OwnTLS
	c.result.ByHost = spec.Sni == ""
	if spec.CredentialName != "" && cmp.Or(spec.CaCertificates, spec.ClientCertificate, spec.PrivateKey) != "" {
		c.problems.Fail(InvalidIstioField, c.field+".credentialName", "this cannot go with files", "keep one of the two")
	}
	if !spec.InsecureSkipVerify.GetValue() {
		c.result.CA = c.readCA()
		c.result.Names = c.readNames()
		return
	}
	c.result.SkipVerify = true
	if spec.Mode == networking.ClientTLSSettings_SIMPLE {
		c.warnOfUnused("insecureSkipVerify", "credentialName")
	}
	c.warnOfUnused("insecureSkipVerify", "caCertCredentialName caCertificates subjectAltNames")
}

func (c *clientTLS) readNames() traffic.Names {
	for i, name := range c.spec.SubjectAltNames {
		// Names would drop the empty one, and so might check none.
		if name == "" || valid.CheckText(name) != nil {
			field := jsonfield.Index(c.field+".subjectAltNames", i)
			c.problems.Fail(InvalidIstioField, field, fmt.Sprintf("%.80q is not a name", name), "give a host name or a URI")
		}
	}
	return traffic.NewNames(c.spec.SubjectAltNames...)
}

// warnOfUnused warns of those of the fields that are set.
func (c *clientTLS) warnOfUnused(with, fields string) {
	message := c.spec.ProtoReflect()
	for name := range strings.FieldsSeq(fields) {
		if message.Has(message.Descriptor().Fields().ByJSONName(name)) {
			c.problems.Warn(IgnoredIstioField, c.field+"."+name, "this has no effect with "+with, "remove it, or change that")
		}
	}
}
