package catalog

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Authority gives the CAs of a ConfigMap or a Secret, as PEM that Envoy takes. The error completes "the object ...".
func (o *Objects) Authority(ref input.Ref) ([]byte, error) {
	written := o.writtenCA(ref)
	switch {
	case len(written) > 0:
		return cleanBundle(written)
	case o.isDenied(ref.Kind):
		return nil, fmt.Errorf("is unknown, as the control plane lacks the right to list and watch %ss", ref.Kind)
	case o.Unread(ref):
		return nil, fmt.Errorf("is unknown, as objects of kind %s cannot be read", ref.Kind)
	}
	return nil, errors.New("does not exist, or has no ca.crt")
}

func (o *Objects) writtenCA(ref input.Ref) []byte {
	o.Changes(ref.Kind).Read(ref.ID)
	if configMap := o.configMaps[ref.ID]; configMap != nil && ref.Kind == input.KindConfigMap {
		return []byte(configMap.CA.Value())
	}
	if secret := o.secrets[ref.ID]; secret != nil && ref.Kind == input.KindSecret {
		return secret.CA
	}
	return nil
}

// pemCertificate is laxer than package pem, which passes over a certificate in silence if it is indented, if YAML has
// folded its lines, or if it was appended to a file with no last line break.
var pemCertificate = regexp.MustCompile(`-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----`)

// cleanBundle keeps the certificates alone, so that no stray key is sent to the proxies.
func cleanBundle(written []byte) ([]byte, error) {
	found := pemCertificate.FindAllSubmatch(written, -1)
	switch {
	case bytes.Contains(written, []byte("BEGIN TRUSTED CERTIFICATE")):
		return nil, errors.New("has a ca.crt with a TRUSTED CERTIFICATE, which `openssl x509` can make a plain one")
	case bytes.Count(written, []byte("CERTIFICATE-----")) != 2*len(found):
		return nil, errors.New("has a ca.crt with a certificate that is cut short, or is not PEM")
	case len(found) == 0:
		return nil, errors.New("has a ca.crt with no PEM certificate: no line says BEGIN CERTIFICATE")
	}
	var bundle []byte
	for i, match := range found {
		der, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(match[1]), nil))
		if err != nil {
			return nil, fmt.Errorf("has a ca.crt whose certificate %d is not base64", i+1)
		}
		if _, err := x509.ParseCertificate(der); err != nil {
			return nil, fmt.Errorf("has a ca.crt whose certificate %d does not parse (%w)", i+1, err)
		}
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return bundle, nil
}
