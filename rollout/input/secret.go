package input

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"
)

type secretData[T ~string | ~[]byte] struct {
	Chain T `json:"tls.crt"`
	Key   T `json:"tls.key"`
	CA    T `json:"ca.crt"`
	// Istio also takes these names.
	IstioChain T `json:"cert"`
	IstioKey   T `json:"key"`
	IstioCA    T `json:"cacert"`
	// Only Istio reads these.
	CRL      T `json:"ca.crl"`
	IstioCRL T `json:"crl"`
}

type wireSecret struct {
	wireHead
	Data       secretData[[]byte] `json:"data"`
	StringData secretData[string] `json:"stringData"`
}

func slimSecret(m Meta, in *wireSecret) (Object, error) {
	text, data := in.StringData, in.Data
	chain := cmp.Or(text.Chain, string(data.Chain))
	key := cmp.Or(text.Key, string(data.Key))
	if chain == "" {
		chain = cmp.Or(text.IstioChain, string(data.IstioChain))
		key = cmp.Or(text.IstioKey, string(data.IstioKey))
	}
	ca := cmp.Or(text.CA, string(data.CA), text.IstioCA, string(data.IstioCA))
	if chain == "" && ca == "" {
		return nil, nil
	}
	secret := &Secret{Meta: m}
	if chain != "" {
		secret.Chain = withoutBOM(chain)
		secret.Key = withoutBOM(key)
	}
	if ca != "" {
		secret.CA = []byte(ca)
		secret.HasCRL = cmp.Or(text.CRL, string(data.CRL), text.IstioCRL, string(data.IstioCRL)) != ""
	}
	return secret, nil
}

// withoutBOM drops an editor's byte order marks, each of which would hide the PEM block after it.
func withoutBOM(text string) []byte { return []byte(strings.ReplaceAll(text, "\ufeff", "")) }

// tlsFeature is the extension by which a certificate demands a stapled OCSP response.
var tlsFeature = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}

// Validate says why Envoy would refuse the key pair. The error holds no part of the key.
func (s *Secret) Validate() error {
	pair, err := tls.X509KeyPair(s.Chain, s.Key)
	if err != nil {
		return fmt.Errorf("tls.crt and tls.key are not a key pair (%w)", err)
	}
	// The leaf is the first, so it is parsed last.
	var leaf *x509.Certificate
	for i, der := range slices.Backward(pair.Certificate) {
		leaf, err = x509.ParseCertificate(der)
		if err != nil {
			return fmt.Errorf("certificate %d of tls.crt does not parse (%w)", i+1, err)
		}
	}
	switch key := leaf.PublicKey.(type) {
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < 2048 {
			return fmt.Errorf("the RSA key has %d bits, and Envoy needs 2048 or more", bits)
		}
	case *ecdsa.PublicKey:
		if curve := key.Params(); curve.BitSize < 256 {
			return fmt.Errorf("the key is on curve %s, and Envoy needs P-256, P-384 or P-521", curve.Name)
		}
	}
	if leaf.Subject.CommonName == "" && len(leaf.DNSNames)+len(leaf.IPAddresses)+len(leaf.URIs) == 0 {
		return errors.New("the certificate has neither a common name nor an alternative name")
	}
	if slices.ContainsFunc(leaf.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(tlsFeature) }) {
		return errors.New("the certificate demands OCSP stapling, which is not supported")
	}
	return nil
}
