package istio

import (
	"fmt"
	"path"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	// systemCAs is where Envoy's images have the public CAs.
	systemCAs = "/etc/ssl/certs/ca-certificates.crt"
	// caSuffix names the Secret that holds the CA for another.
	caSuffix = "-cacert"
)

// readCA gives the name of the Credential that verifies the pods. It is empty after an error.
func (c *clientTLS) readCA() string {
	spec := c.spec
	switch {
	case spec.CaCertCredentialName != "" && spec.CaCertificates != "":
		c.problems.Fail(InvalidIstioField, c.field+".caCertCredentialName", "caCertificates is set too", "keep one of them")
	case spec.CaCertCredentialName != "":
		if object, ok := c.objectNamed("caCertCredentialName", spec.CaCertCredentialName); ok {
			return c.addCA("caCertCredentialName", object)
		}
	case spec.CredentialName != "":
		if object, ok := c.objectNamed("credentialName", spec.CredentialName); ok {
			return c.addCA("credentialName", c.holderOfCA(object))
		}
	case spec.CaCertificates == "" || spec.CaCertificates == "system":
		return c.add(traffic.Credential{CAFile: systemCAs}, "ca", systemCAs)
	case c.checkPath("caCertificates", spec.CaCertificates):
		return c.add(traffic.Credential{CAFile: spec.CaCertificates}, "ca", spec.CaCertificates)
	}
	return ""
}

// readKeyPair gives the name of the Credential that the proxy shows. It is empty after an error.
func (c *clientTLS) readKeyPair() string {
	spec := c.spec
	switch {
	case spec.CredentialName != "":
		if object, ok := c.objectNamed("credentialName", spec.CredentialName); ok {
			return c.addKeyPair(object)
		}
	case spec.ClientCertificate == "" || spec.PrivateKey == "":
		const fix = "give credentialName, or both clientCertificate and privateKey"
		c.problems.Fail(InvalidIstioField, c.field, "the mode MUTUAL needs a certificate and its key", fix)
	case c.checkPath("clientCertificate", spec.ClientCertificate) && c.checkPath("privateKey", spec.PrivateKey):
		files := traffic.Credential{ChainFile: spec.ClientCertificate, KeyFile: spec.PrivateKey}
		return c.add(files, "client", fmt.Sprintf("%q,%q", files.ChainFile, files.KeyFile))
	}
	return ""
}

// CredentialObject reads the name of a credential: NAME or NAMESPACE/NAME, after kubernetes:// or nothing for a
// Secret, and after configmap:// for a ConfigMap. It takes the namespace of each kind, for a name that has none.
func CredentialObject(written, secretNamespace, configMapNamespace string) input.Ref {
	object := input.Ref{Kind: input.KindSecret, ID: input.ID{Namespace: secretNamespace}}
	object.Name = strings.TrimPrefix(written, "kubernetes://")
	if rest, ok := strings.CutPrefix(written, "configmap://"); ok {
		object = input.Ref{Kind: input.KindConfigMap, ID: input.ID{Namespace: configMapNamespace, Name: rest}}
	}
	if namespace, name, ok := strings.Cut(object.Name, "/"); ok {
		object.ID = input.ID{Namespace: namespace, Name: name}
	}
	return object
}

// objectNamed asks, as Istio does, that a Secret is in the gateway's namespace, and a ConfigMap in the rule's.
func (c *clientTLS) objectNamed(field, written string) (input.Ref, bool) {
	object := CredentialObject(written, c.namespace, c.ruleNamespace)
	allowed := c.namespace
	if object.Kind == input.KindConfigMap {
		allowed = c.ruleNamespace
	}
	if object.Namespace != allowed || !valid.IsDNSName(object.Name) {
		cause := fmt.Sprintf("%.80q does not name a %s in %s", written, object.Kind, allowed)
		const fix = "name a Secret of the gateway's namespace, or write configmap://NAMESPACE/NAME for one of the rule's"
		c.problems.Fail(InvalidIstioField, c.field+"."+field, cause, fix)
		return object, false
	}
	c.Need(c.gateway, object)
	return object, true
}

// holderOfCA is the Secret NAME-cacert if there may be one, as Istio looks there first.
func (c *clientTLS) holderOfCA(named input.Ref) input.Ref {
	if named.Kind != input.KindSecret {
		return named
	}
	sibling := named
	sibling.Name += caSuffix
	c.Need(c.gateway, sibling)
	if c.Secret(sibling.ID) != nil || c.Unread(sibling) {
		return sibling
	}
	return named
}

func (c *clientTLS) addCA(field string, object input.Ref) string {
	field = c.field + "." + field
	bundle, err := c.Authority(object)
	if err != nil {
		cause := fmt.Sprintf("there is no CA to verify the pods by, as %s %v", object, err)
		c.problems.Fail(CredentialNotFound, field, cause, "put the CA in its ca.crt, as PEM")
		return ""
	}
	if c.HasCRL(object) {
		failUnsupported(c.problems, field, fmt.Sprintf("a list of revoked certificates, as %s has,", object))
		return ""
	}
	return c.add(traffic.Credential{CA: bundle}, "ca", string(object.Kind)+"/"+object.ID.String())
}

func (c *clientTLS) addKeyPair(object input.Ref) string {
	field := c.field + ".credentialName"
	exists, err := c.KeyPair(object.ID)
	switch {
	case !exists || object.Kind != input.KindSecret:
		cause := fmt.Sprintf("there is no TLS Secret %q in %s", object.Name, c.namespace)
		c.problems.Fail(CredentialNotFound, field, cause, "create it there, with tls.crt and tls.key")
		return ""
	case err != nil:
		cause := fmt.Sprintf("%s is of no use: %v", object, err)
		c.problems.Fail(CredentialNotFound, field, cause, "put a certificate and its key in it")
		return ""
	}
	secret := c.Secret(object.ID)
	return c.add(traffic.Credential{Chain: secret.Chain, Key: secret.Key}, "client", "Secret/"+object.ID.String())
}

// checkPath cannot tell if the file exists, as it is in the proxy's container.
func (c *clientTLS) checkPath(field, file string) bool {
	if path.IsAbs(file) && valid.CheckText(file) == nil {
		return true
	}
	cause := fmt.Sprintf("%.80q is not an absolute path", file)
	c.problems.Fail(InvalidIstioField, c.field+"."+field, cause, "give the file's path in the proxy's container")
	return false
}

// add names a Credential for where it comes from, so that a rotation changes no cluster.
func (c *clientTLS) add(credential traffic.Credential, use, source string) string {
	credential.Name = "istio-" + use + ":" + source
	c.AddCredential(credential)
	return credential.Name
}
