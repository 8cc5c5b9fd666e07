package catalog

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Authority gives the CAs of a ConfigMap or a Secret, as PEM that Envoy takes. The error completes "the object ...".
func (o *Objects) Authority(ref input.Ref) ([]byte, error) {
	o.Changes(ref.Kind).Read(ref.ID)
	var written []byte
	if configMap := o.configMaps[ref.ID]; configMap != nil && ref.Kind == input.KindConfigMap {
		written = configMap.CA
	}
	if secret := o.secrets[ref.ID]; secret != nil && ref.Kind == input.KindSecret {
		written = secret.CA
	}
	switch {
	case len(written) > 0:
		return cleanBundle(written)
	case o.Unread(ref):
		return nil, fmt.Errorf("is unknown, as objects of kind %s cannot be read", ref.Kind)
	}
	return nil, errors.New("does not exist, or has no ca.crt")
}

// cleanBundle keeps the certificates alone, so that no stray key is sent to the proxies.
func cleanBundle(written []byte) ([]byte, error) {
	// An editor's byte order mark, or indented lines, would hide a certificate from the decoder.
	var trimmed []byte
	for line := range bytes.Lines(bytes.ReplaceAll(written, []byte("\ufeff"), nil)) {
		trimmed = append(trimmed, bytes.TrimSpace(line)...)
		trimmed = append(trimmed, '\n')
	}
	var bundle []byte
	count := 0
	for block, rest := pem.Decode(trimmed); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("has a ca.crt whose certificate %d does not parse (%w)", count, err)
		}
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
	}
	switch {
	case count != bytes.Count(trimmed, []byte("-----BEGIN CERTIFICATE-----")):
		return nil, errors.New("has a ca.crt with a certificate that is cut short, or is not PEM")
	case count == 0:
		return nil, errors.New("has a ca.crt with no PEM certificate")
	}
	return bundle, nil
}
