package snapshot

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"path"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// certificate is a TLS certificate with its key, for the listeners that name it.
func certificate(c traffic.Certificate) *tlsv3.Secret {
	return inlineKeyPair(c.Secret.String(), c.Chain, c.Key)
}

func inlineKeyPair(name string, chain, key []byte) *tlsv3.Secret {
	chain, key = plainPEM(chain, key)
	return keyPair(name, &tlsv3.TlsCertificate{CertificateChain: inlineBytes(chain), PrivateKey: inlineBytes(key)})
}

// plainPEM writes a key pair anew, as Go has read and checked it. Envoy reads PEM more strictly. It keeps a secret that
// it has rejected, and then rejects the whole listener for any new filter chain that names it.
func plainPEM(chain, key []byte) (plainChain, plainKey []byte) {
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return chain, key
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return chain, key
	}
	for _, der := range pair.Certificate {
		plainChain = append(plainChain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return plainChain, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
}

// credentialName keeps credentials apart from certificates, whose names have no colon.
func credentialName(name string) string { return "backend:" + name }

// credential is a CA or a key pair, for the clusters or listeners that name it.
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
	return inlineKeyPair(name, c.Chain, c.Key)
}

func secret(s *tlsv3.Secret) (xds.Resource, error) {
	r, err := new(builder).finish(xds.Secret, s.Name, s)
	if firstSource(s).GetFilename() != "" {
		r.Reword = func(n uint64) []byte { return reworded(s, n) }
	}
	return r, err
}

// firstSource is the certificate of a key pair, or the CA.
func firstSource(s *tlsv3.Secret) *corev3.DataSource {
	return cmp.Or(s.GetTlsCertificate().GetCertificateChain(), s.GetValidationContext().GetTrustedCa())
}

// reworded spells n's bits into a path of the file's own folder, in a field that SDS does not read. Envoy's
// hash of a secret leaves out unknown fields, so one of those would not do.
func reworded(s *tlsv3.Secret, n uint64) []byte {
	s = proto.CloneOf(s)
	source := firstSource(s)
	bits := strings.NewReplacer("0", "/", "1", "/.").Replace(strconv.FormatUint(n, 2))
	source.WatchedDirectory = &corev3.WatchedDirectory{Path: path.Dir(source.GetFilename()) + bits}
	encoded, _ := proto.Marshal(s) // It has been encoded once.
	return encoded
}

func keyPair(name string, c *tlsv3.TlsCertificate) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: c}}
}

func authority(name string, c *tlsv3.CertificateValidationContext) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_ValidationContext{ValidationContext: c}}
}

// keyPairFiles, like caFile, names no watched directory: Envoy 1.36 crashes if a file that was missing appears in one.
// Envoy then watches each file's folder for renames, once it has read the files.
func keyPairFiles(name, chain, key string) *tlsv3.Secret {
	return keyPair(name, &tlsv3.TlsCertificate{CertificateChain: file(chain), PrivateKey: file(key)})
}

func caFile(name, ca string) *tlsv3.Secret {
	return authority(name, &tlsv3.CertificateValidationContext{TrustedCa: file(ca)})
}

func inlineBytes(b []byte) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: b}}
}
