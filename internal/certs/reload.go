package certs

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"
)

// Files are the paths of a server's certificate and key, and of the CA that its clients must have.
type Files struct{ Cert, Key, CA string }

// ServerConfig reads the files at every handshake, and keeps the last good ones while they do not
// fit together. With a CA it requires a client certificate. It offers HTTP/2 then, for gRPC.
func (f Files) ServerConfig(log *zap.Logger) (*tls.Config, error) {
	r := &reloader{files: f, log: log}
	if err := r.reload(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: r.config}, nil
}

// Expiry is that of the certificate which a config from ServerConfig would show now.
func Expiry(server *tls.Config) time.Time {
	current, _ := server.GetConfigForClient(nil) // A reloader returns no error.
	return current.Certificates[0].Leaf.NotAfter
}

type reloader struct {
	files Files
	log   *zap.Logger

	mu      sync.Mutex
	loaded  pems // what current was made from
	current *tls.Config
	failure string // the last that was logged
}

func (r *reloader) config(*tls.ClientHelloInfo) (*tls.Config, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.reload()
	if err == nil {
		r.failure = ""
	} else if err.Error() != r.failure {
		r.failure = err.Error()
		r.log.Warn("keeping the last good certificate", zap.Error(err))
	}
	return r.current, nil
}

// pems is what the Files hold.
type pems struct{ cert, key, ca []byte }

func (p pems) equal(other pems) bool {
	return bytes.Equal(p.cert, other.cert) && bytes.Equal(p.key, other.key) && bytes.Equal(p.ca, other.ca)
}

func (f Files) read() (pems, error) {
	cert, certErr := readIfNamed(f.Cert)
	key, keyErr := readIfNamed(f.Key)
	ca, caErr := readIfNamed(f.CA)
	return pems{cert: cert, key: key, ca: ca}, cmp.Or(certErr, keyErr, caErr)
}

func readIfNamed(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	return os.ReadFile(path)
}

// reload makes a new config if the files have changed. If it fails, the present one stays.
func (r *reloader) reload() error {
	data, err := r.files.read()
	if err != nil {
		return err
	}
	if r.current != nil && data.equal(r.loaded) {
		return nil
	}
	pair, err := tls.X509KeyPair(data.cert, data.key)
	if err != nil {
		return fmt.Errorf("%s and %s: %w", r.files.Cert, r.files.Key, err)
	}
	if expiry := pair.Leaf.NotAfter; time.Now().After(expiry) {
		return fmt.Errorf("%s expired on %s; renew it", r.files.Cert, expiry.Format(time.DateOnly))
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{pair},
		MinVersion:   tls.VersionTLS12, // Envoy offers no more to an upstream unless it is told to
		CipherSuites: []uint16{
			tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
			tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
		},
		// A resumed session would skip the check of the client's certificate against the present CA.
		SessionTicketsDisabled: true,
	}
	if r.files.CA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs = x509.NewCertPool()
		config.NextProtos = []string{"h2"}
		if !config.ClientCAs.AppendCertsFromPEM(data.ca) {
			return fmt.Errorf("%s holds no PEM certificate", r.files.CA)
		}
	}
	r.loaded = data
	r.current = config
	r.log.Info("loaded a certificate", zap.String("file", r.files.Cert), zap.Time("expires", pair.Leaf.NotAfter))
	return nil
}
