package snapshot

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// certificate is a TLS certificate with its key, for the listeners that name it.
func certificate(c traffic.Certificate) *tlsv3.Secret {
	return keyPair(c.Secret.String(), &tlsv3.TlsCertificate{
		CertificateChain: inlineBytes(c.Chain),
		PrivateKey:       inlineBytes(c.Key),
	})
}

// credentialName keeps the secrets of clusters apart from those of listeners, whose names have no colon.
func credentialName(name string) string { return "backend:" + name }

// credential is a CA or a key pair, for the clusters that name it.
func credential(c traffic.Credential) *tlsv3.Secret {
	name := credentialName(c.Name)
	switch {
	case c.CAFile != "":
		return caFile(name, c.CAFile)
	case c.ChainFile != "":
		return keyPairFiles(name, c.ChainFile, c.KeyFile)
	case len(c.CA) > 0:
		return authority(name, &tlsv3.CertificateValidationContext{TrustedCa: inlineBytes(c.CA)})
	}
	return keyPair(name, &tlsv3.TlsCertificate{CertificateChain: inlineBytes(c.Chain), PrivateKey: inlineBytes(c.Key)})
}

func secret(s *tlsv3.Secret) (xds.Resource, error) { return new(builder).finish(xds.Secret, s.Name, s) }

func keyPair(name string, c *tlsv3.TlsCertificate) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: c}}
}

func authority(name string, c *tlsv3.CertificateValidationContext) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_ValidationContext{ValidationContext: c}}
}

// keyPairFiles has Envoy read the files again whenever the certificate's folder changes.
func keyPairFiles(name, chain, key string) *tlsv3.Secret {
	return keyPair(name, &tlsv3.TlsCertificate{
		CertificateChain: file(chain),
		PrivateKey:       file(key),
		WatchedDirectory: watched(chain),
	})
}

func caFile(name, path string) *tlsv3.Secret {
	return authority(name, &tlsv3.CertificateValidationContext{TrustedCa: file(path), WatchedDirectory: watched(path)})
}

func inlineBytes(b []byte) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: b}}
}
