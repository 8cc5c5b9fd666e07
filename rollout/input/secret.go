package input

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
)

type secretData[T string | []byte] struct {
	Chain T          `json:"tls.crt"`
	Key   T          `json:"tls.key"`
	CA    lenient[T] `json:"ca.crt"`
	// Istio also takes these names.
	IstioChain lenient[T] `json:"cert"`
	IstioKey   lenient[T] `json:"key"`
	IstioCA    lenient[T] `json:"cacert"`
	// Only Istio reads these.
	CRL      lenient[T] `json:"ca.crl"`
	IstioCRL lenient[T] `json:"crl"`
}

// lenient is empty for a value of the wrong form. A Secret that is nothing to us may have a placeholder under "key".
type lenient[T string | []byte] string

// UnmarshalJSON never fails.
func (l *lenient[T]) UnmarshalJSON(data []byte) error {
	var value T
	if jsonfield.Unmarshal(data, &value) == nil {
		*l = lenient[T](value)
	}
	return nil
}

func firstOf(text lenient[string], data lenient[[]byte]) string {
	return cmp.Or(string(text), string(data))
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
		chain = firstOf(text.IstioChain, data.IstioChain)
		key = firstOf(text.IstioKey, data.IstioKey)
	}
	istioCA := firstOf(text.IstioCA, data.IstioCA)
	ca := cmp.Or(firstOf(text.CA, data.CA), istioCA)
	// Istio looks for no other CA if NAME-cacert exists, even with none in it.
	if chain == "" && ca == "" && !strings.HasSuffix(m.Name, "-cacert") {
		return nil, nil
	}
	secret := &Secret{Meta: m}
	if chain != "" {
		secret.Chain = withoutBOM(chain)
		secret.Key = withoutBOM(key)
	}
	if ca != "" {
		secret.CA = []byte(ca)
		secret.HasCRL = cmp.Or(firstOf(text.CRL, data.CRL), firstOf(text.IstioCRL, data.IstioCRL)) != ""
	}
	if istioCA != "" && istioCA != ca {
		secret.IstioCA = []byte(istioCA)
	}
	return secret, nil
}

// withoutBOM drops an editor's byte order marks, each of which would hide the PEM block after it.
func withoutBOM(text string) []byte { return []byte(strings.ReplaceAll(text, "\ufeff", "")) }

// tlsFeature is the extension by which a certificate demands a stapled OCSP response.
var tlsFeature = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 24}

var keyUsage = asn1.ObjectIdentifier{2, 5, 29, 15}

// certificateStart also finds the certificates that package pem passes over in silence.
var certificateStart = regexp.MustCompile(`(?m)^-----BEGIN CERTIFICATE-----`)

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
	if len(certificateStart.FindAllIndex(s.Chain, -1)) > len(pair.Certificate) {
		return errors.New("tls.crt has a certificate that is cut short, or is not PEM")
	}
	if err := validateKey(pair.PrivateKey, leaf); err != nil {
		return err
	}
	if leaf.Subject.CommonName == "" && len(leaf.DNSNames)+len(leaf.IPAddresses)+len(leaf.URIs) == 0 {
		return errors.New("the certificate has neither a common name nor an alternative name")
	}
	if hasExtension(leaf, tlsFeature) {
		return errors.New("the certificate demands OCSP stapling, which is not supported")
	}
	return nil
}

func validateKey(private crypto.PrivateKey, leaf *x509.Certificate) error {
	switch key := private.(type) {
	case *rsa.PrivateKey:
		if bits := key.N.BitLen(); bits < 2048 {
			return fmt.Errorf("the RSA key has %d bits, and Envoy needs 2048 or more", bits)
		}
		if len(key.Primes) > 2 {
			return fmt.Errorf("the RSA key has %d primes, and Envoy needs 2", len(key.Primes))
		}
	case *ecdsa.PrivateKey:
		if curve := key.Params(); curve.BitSize < 256 {
			return fmt.Errorf("the key is on curve %s, and Envoy needs P-256, P-384 or P-521", curve.Name)
		}
		if hasExtension(leaf, keyUsage) && leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0 {
			return errors.New("the certificate's key usage lacks digitalSignature, which Envoy needs for an ECDSA key")
		}
	}
	return nil
}

func hasExtension(c *x509.Certificate, id asn1.ObjectIdentifier) bool {
	return slices.ContainsFunc(c.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(id) })
}
