package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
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

type reloader struct {
	files Files
	log   *zap.Logger

	mu      sync.Mutex
	loaded  [][]byte
	current *tls.Config
	failure string // the last that was logged
}

func (r *reloader) config(*tls.ClientHelloInfo) (*tls.Config, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.reload(); err == nil {
		r.failure = ""
	} else if err.Error() != r.failure {
		r.failure = err.Error()
		r.log.Warn("keeping the last good certificate", zap.Error(err))
	}
	return r.current, nil
}

func (r *reloader) reload() error {
	pems := make([][]byte, 3)
	for i, path := range []string{r.files.Cert, r.files.Key, r.files.CA} {
		var err error
		if pems[i], err = os.ReadFile(path); err != nil && path != "" {
			return err
		}
	}
	if slices.EqualFunc(pems, r.loaded, bytes.Equal) {
		return nil
	}
	pair, err := tls.X509KeyPair(pems[0], pems[1])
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
		// Each connection shows its certificate to the CA of the day.
		SessionTicketsDisabled: true,
	}
	if r.files.CA != "" {
		config.ClientAuth, config.ClientCAs, config.NextProtos = tls.RequireAndVerifyClientCert, x509.NewCertPool(), []string{"h2"}
		if !config.ClientCAs.AppendCertsFromPEM(pems[2]) {
			return fmt.Errorf("%s holds no PEM certificate", r.files.CA)
		}
	}
	r.loaded, r.current = pems, config
	r.log.Info("loaded a certificate", zap.String("file", r.files.Cert), zap.Time("expires", pair.Leaf.NotAfter))
	return nil
}
