// Package certs makes the certificates and the token that the server, its proxies and its clients
// use, and loads the server's so that renewed ones need no restart.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	// clockSkew lets a machine whose clock is behind accept a new certificate.
	clockSkew = time.Hour
)

// Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key []byte }

// NewAuthority makes a self-signed CA.
func NewAuthority() (Pair, error) {
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "rollout-xds CA"},
		NotAfter:              time.Now().Add(authorityLife),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}, nil)
}

// IssueServer makes a server's certificate for DNS names and IP addresses.
func IssueServer(ca Pair, hosts []string, until time.Time) (Pair, error) {
	template := leaf("rollout-xds", x509.ExtKeyUsageServerAuth, until)
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return issue(ca, template)
}

// IssueGateway makes the certificate of a gateway's proxies. It cannot pass for a server's.
func IssueGateway(ca Pair, gateway string, until time.Time) (Pair, error) {
	template := leaf("rollout-xds proxy", x509.ExtKeyUsageClientAuth, until)
	template.URIs = []*url.URL{{Scheme: "spiffe", Host: "rollout-xds", Path: "/gateway/" + gateway}}
	return issue(ca, template)
}

func leaf(name string, usage x509.ExtKeyUsage, until time.Time) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotAfter:              until,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{usage},
	}
}

func issue(ca Pair, template *x509.Certificate) (Pair, error) {
	signer, err := tls.X509KeyPair(ca.Cert, ca.Key)
	switch {
	case err != nil:
		return Pair{}, fmt.Errorf("the CA cannot be used: %w", err)
	case !signer.Leaf.IsCA:
		return Pair{}, errors.New("the CA cannot be used: its certificate is not a CA's")
	case signer.Leaf.NotAfter.Before(template.NotAfter):
		return Pair{}, fmt.Errorf(
			"the CA expires on %s, before the new certificates would; replace it, or ask for a shorter life",
			signer.Leaf.NotAfter.Format(time.DateOnly))
	}
	return sign(template, &signer)
}

// sign gives template a new key. With no signer it signs itself.
func sign(template *x509.Certificate, signer *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-clockSkew)
	cert, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}),
	}, err
}
