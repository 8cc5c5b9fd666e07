package gatewayapi

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// tlsPolicy is a BackendTLSPolicy whose CAs have been looked up. It holds none of their bytes, so that their
// rotation wakes no route's job.
type tlsPolicy struct {
	age.Age
	targets []tlsTarget
	// tls has the mode UnusableTLS if refused is set.
	tls traffic.BackendTLS
	// refused says why the policy cannot be honoured.
	refused *fault
	// faults are those of its own fields, and badRefs those of its references to CAs.
	faults, badRefs []*fault
	// needs are the ConfigMaps and Secrets that it names.
	needs []input.Ref
}

// tlsTarget is one of a policy's targetRefs.
type tlsTarget struct {
	readers.NamedPort
	field     string
	isService bool
}

const caRefsField = "spec.validation.caCertificateRefs"

// readTLSPolicy is the stage that decodes a BackendTLSPolicy. It reports nothing, as the policy may be for another
// controller. attachTLSPolicy does.
func (r *reader) readTLSPolicy(doc *input.Document) {
	// A policy with a fault still asks for TLS.
	spec, faults := decodeSpec[gw.BackendTLSPolicySpec](doc)
	p := &tlsPolicy{Age: age.Of(&doc.Meta), faults: faults}
	p.readTargets(spec.TargetRefs)
	p.readNames(spec.Validation)
	p.checkSupported(spec)
	ca := r.readAuthorities(p, spec.Validation.CACertificateRefs)
	switch {
	case len(p.faults) > 0:
		p.refused = withReason(gw.PolicyReasonInvalid, p.faults[0])
	case len(ca.CA) == 0:
		p.refused = withReason(gw.BackendTLSPolicyReasonNoValidCACertificate, p.badRefs[0])
	default:
		p.tls.Mode = traffic.OwnTLS
		p.tls.CA = ca.Name
		r.AddCredential(ca)
	}
	if p.refused != nil {
		p.tls = traffic.BackendTLS{Mode: traffic.UnusableTLS}
	}
	r.tlsPolicies.Add(doc.ID, p)
	r.anyTLSPolicy.Add(struct{}{}, struct{}{})
	for _, target := range p.targets {
		r.namedByPolicy.Add(target.Service, struct{}{})
		if target.isService {
			r.tlsClaims.Add(target.Service, tlsClaim{port: target.Name, policy: p})
		}
	}
}

func (p *tlsPolicy) refuse(field, cause, fix string) {
	p.faults = append(p.faults, newFault(field, cause, fix))
}

func (p *tlsPolicy) readTargets(refs []gw.LocalPolicyTargetReferenceWithSectionName) {
	if len(refs) == 0 {
		p.refuse("spec.targetRefs", "the policy has no target", "name a Service")
	}
	for i, ref := range refs {
		target := tlsTarget{field: jsonfield.Index("spec.targetRefs", i), isService: ref.Group == "" && ref.Kind == "Service"}
		target.Service = referencedID(p.Ref, nil, ref.Name)
		target.Name = string(ptr.Deref(ref.SectionName, ""))
		p.targets = append(p.targets, target)
	}
}

// readNames fills in the SNI and the names to verify.
func (p *tlsPolicy) readNames(spec gw.BackendTLSPolicyValidation) {
	const field = "spec.validation.hostname"
	p.tls.SNI = p.readHostname(field, string(spec.Hostname))
	if hostname.IsWildcard(p.tls.SNI) {
		p.refuse(field, "an SNI name cannot be a wildcard", "give one name that the pods' certificate is valid for")
	}
	// With subjectAltNames, "Hostname ... MUST NOT be used for authentication".
	var names []string
	for i, name := range spec.SubjectAltNames {
		names = append(names, p.readAltName(jsonfield.Index("spec.validation.subjectAltNames", i), name))
	}
	if len(names) == 0 {
		names = []string{p.tls.SNI}
	}
	p.tls.Names = traffic.NewNames(names...)
	if err := (traffic.ClusterPolicy{TLS: p.tls}).Validate(); err != nil && len(p.faults) == 0 {
		p.refuse("spec.validation", err.Error(), "correct the names")
	}
}

func (p *tlsPolicy) readHostname(field, written string) string {
	host := strings.ToLower(written)
	if host == hostname.Any || !hostname.Valid(host) || valid.IsIP(host) {
		const fix = "give a DNS name of the pods' certificate, as in shop.example.com, with no port"
		p.refuse(field, fmt.Sprintf("%q is not a hostname", written), fix)
	}
	return host
}

func (p *tlsPolicy) readAltName(field string, name gw.SubjectAltName) string {
	switch {
	case name.Type == gw.HostnameSubjectAltNameType && name.URI == "":
		return p.readHostname(field+".hostname", string(name.Hostname))
	case name.Type == gw.URISubjectAltNameType && name.Hostname == "":
		if uri, err := url.Parse(string(name.URI)); err != nil || !uri.IsAbs() {
			p.refuse(
				field+".uri",
				fmt.Sprintf("%q is not an absolute URI", name.URI),
				"write it as in spiffe://example.com/shop",
			)
		}
		return string(name.URI)
	}
	cause := fmt.Sprintf("the type %q is unknown, or does not go with the other fields", name.Type)
	p.refuse(field+".type", cause, "give the type Hostname and a hostname, or the type URI and a uri")
	return ""
}

func (p *tlsPolicy) checkSupported(spec gw.BackendTLSPolicySpec) {
	const nameCA = "name a ConfigMap with the CA under ca.crt"
	switch {
	case ptr.Deref(spec.Validation.WellKnownCACertificates, "") != "":
		p.refuse("spec.validation.wellKnownCACertificates", "no well-known CAs are supported",
			"remove it, and in caCertificateRefs "+nameCA)
	case len(spec.Validation.CACertificateRefs) == 0:
		p.refuse(caRefsField, "the policy has no CA", nameCA)
	}
	if len(spec.Options) > 0 {
		// Ignoring an option is not safe, as it may ask for a stricter check.
		p.refuse("spec.options", "no TLS option is supported", "remove them")
	}
}

// readAuthorities joins the CAs of the references that are valid. The bundle is named for the references, so policies
// that say the same give the same cluster, and a promotion keeps the canary's connections.
func (r *reader) readAuthorities(p *tlsPolicy, refs []gw.LocalObjectReference) traffic.Credential {
	bundles := map[string][]byte{}
	var names []string
	for i, written := range refs {
		field := jsonfield.Index(caRefsField, i)
		ref, f := checkCARef(p.Ref, field, written)
		if f != nil {
			p.badRefs = append(p.badRefs, f)
			continue
		}
		p.needs = append(p.needs, ref)
		name := string(ref.Kind) + "/" + ref.Name
		names = append(names, name)
		bundle, err := r.Authority(ref)
		if err != nil {
			fix := fmt.Sprintf("put the CA under ca.crt as PEM, in a %s that the control plane may read", ref.Kind)
			f := newFault(field, fmt.Sprint(ref, " ", err), fix)
			p.badRefs = append(p.badRefs, withReason(gw.BackendTLSPolicyReasonInvalidCACertificateRef, f))
		}
		bundles[name] = bundle
	}
	slices.Sort(names)
	names = slices.Compact(names)
	ca := traffic.Credential{Name: "ca/" + p.Namespace + "/" + strings.Join(names, ",")}
	for _, name := range names {
		ca.CA = append(ca.CA, bundles[name]...)
	}
	return ca
}

func checkCARef(policy input.Ref, field string, written gw.LocalObjectReference) (input.Ref, *fault) {
	ref := input.Ref{Kind: input.Kind(written.Kind), ID: referencedID(policy, nil, written.Name)}
	if written.Group != "" || (ref.Kind != input.KindConfigMap && ref.Kind != input.KindSecret) {
		cause := fmt.Sprintf("a CA cannot come from kind %q of group %q", written.Kind, written.Group)
		return ref, withReason(gw.BackendTLSPolicyReasonInvalidKind, newFault(field, cause, "name a ConfigMap or a Secret"))
	}
	if !valid.IsDNSName(ref.Name) {
		f := newFault(field, fmt.Sprintf("no %s can have the name %q", ref.Kind, ref.Name), "correct the name")
		return ref, withReason(gw.BackendTLSPolicyReasonInvalidCACertificateRef, f)
	}
	return ref, nil
}

// unresolved is the first reference to a CA that is not valid, if any.
func (p *tlsPolicy) unresolved() *fault { return cmp.Or(p.badRefs...) }
