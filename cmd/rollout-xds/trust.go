package main

import (
	"crypto/tls"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/certs"
)

// trustFlags say who may connect to serve.
type trustFlags struct {
	files              certs.Files
	tokenFile          string
	adminTLS, insecure bool
}

func (f *trustFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.files.Cert, "tls-cert", "", "the server's certificate `FILE`; turns on mutual TLS for xDS")
	flags.StringVar(&f.files.Key, "tls-key", "", "the server's private key `FILE`")
	flags.StringVar(&f.files.CA, "tls-ca", "", "`FILE` of the CA that signs the certificates of proxies and peers")
	flags.StringVar(&f.tokenFile, "token-file", "", "`FILE` with the bearer token that guards the admin API")
	flags.BoolVar(&f.adminTLS, "admin-tls", false, "serve the admin API over TLS too, with --tls-cert")
	flags.BoolVar(&f.insecure, "insecure", false, "allow listening beyond loopback without TLS or a token")
}

func (f *trustFlags) check(xdsAddress, adminAddress string) error {
	hasTLS := f.files != certs.Files{}
	hasAllFiles := f.files.Cert != "" && f.files.Key != "" && f.files.CA != ""
	switch {
	case hasTLS && !hasAllFiles:
		return usagef("--tls-cert, --tls-key and --tls-ca go together; 'rollout-xds certs' makes all three")
	case f.adminTLS && !hasTLS:
		return usagef("--admin-tls needs --tls-cert, --tls-key and --tls-ca")
	case f.insecure:
		return nil
	case !hasTLS && exposed(xdsAddress):
		return usagef("--xds-address %s is not loopback, so anyone could fetch routes and keys: "+
			"give --tls-cert, --tls-key and --tls-ca, or --insecure", xdsAddress)
	case f.tokenFile == "" && exposed(adminAddress):
		return usagef("--admin-address %s is not loopback, so anyone could read it: "+
			"give --token-file, or --insecure", adminAddress)
	}
	return nil
}

// exposed reports whether an address is beyond loopback. It is false for one that does not resolve, as
// listening on that gives a better error.
func exposed(address string) bool {
	at, err := net.ResolveTCPAddr("tcp", address)
	return err == nil && !at.IP.IsLoopback()
}

// trust is what the flags' files hold. A nil field is turned off.
type trust struct {
	xds, admin *tls.Config
	token      *admin.Token
}

func (f *trustFlags) load(log *zap.Logger) (t trust, err error) {
	if f.insecure {
		log.Warn("--insecure: whatever has no TLS or token is open to all who can reach it")
	}
	t.token, err = admin.LoadToken(f.tokenFile)
	if err != nil {
		return t, fmt.Errorf("--token-file: %w", err)
	}
	if f.files.Cert != "" {
		t.xds, err = f.files.ServerConfig(log)
		if err != nil {
			return t, err
		}
	}
	if f.adminTLS {
		// With no CA, the admin API asks for no client certificate: the token guards it.
		t.admin, err = certs.Files{Cert: f.files.Cert, Key: f.files.Key}.ServerConfig(log)
	}
	return t, err
}
