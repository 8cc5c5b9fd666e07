package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/certs"
)

// Authority is a CA for backends and for their clients.
type Authority struct {
	certs.Pair
	t T
}

// NewAuthority makes one with a name of its own, so that a bundle may hold several.
func NewAuthority(t T) Authority {
	t.Helper()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "lab CA " + rand.Text()},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	return Authority{sign(t, template, nil), t}
}

// Issue makes a certificate for a server or a client. Each name is a host, a URI, an IP address or an email
// address, and the first is its common name.
func (a Authority) Issue(names ...string) certs.Pair {
	a.t.Helper()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0]},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		switch ip := net.ParseIP(name); {
		case ip != nil:
			template.IPAddresses = append(template.IPAddresses, ip)
		case strings.Contains(name, "://"):
			uri, err := url.Parse(name)
			must(a.t, err)
			template.URIs = append(template.URIs, uri)
		case strings.Contains(name, "@"):
			template.EmailAddresses = append(template.EmailAddresses, name)
		default:
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return sign(a.t, template, new(keyPair(a.t, a.Pair)))
}

// sign makes a self-signed certificate if there is no issuer.
func sign(t T, template *x509.Certificate, issuer *tls.Certificate) certs.Pair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(24 * time.Hour)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	return certs.Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
}

func keyPair(t T, pair certs.Pair) tls.Certificate {
	t.Helper()
	parsed, err := tls.X509KeyPair(pair.Cert, pair.Key)
	must(t, err)
	return parsed
}

// ServerTLS is for [Backend.ServeTLS]. With any client CAs, it demands a certificate from one of them.
func ServerTLS(t T, own certs.Pair, clientCAs ...Authority) *tls.Config {
	t.Helper()
	config := &tls.Config{
		Certificates: []tls.Certificate{keyPair(t, own)},
		NextProtos:   []string{"h2", "http/1.1"},
		// A resumed session would show no certificate, and so hide a rotation.
		SessionTicketsDisabled: true,
		ClientCAs:              x509.NewCertPool(),
	}
	for _, ca := range clientCAs {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs.AppendCertsFromPEM(ca.Cert)
	}
	return config
}

// CAConfigMap is the manifest of a ConfigMap whose ca.crt has these CAs.
func CAConfigMap(namespace, name string, cas ...Authority) string {
	var bundle []byte
	for _, ca := range cas {
		bundle = append(bundle, ca.Cert...)
	}
	const format = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %q, name: %q}, data: {ca.crt: %q}}"
	return fmt.Sprintf(format, namespace, name, bundle)
}
