package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/snapshot"
)

const defaultEnvoyAdmin = "127.0.0.1:9901"

func bootstrapCommand() *cobra.Command {
	var (
		proxy                snapshot.Proxy
		tls                  snapshot.ProxyTLS
		admin, stats, output string
	)
	cmd := &cobra.Command{
		Use:   "bootstrap",
		Short: "Print the config that connects an Envoy to this server",
		Long: `Print the config that connects an Envoy to this server, as JSON.

With TLS, up to two small files are written too, which let Envoy pick up renewed
certificates. They go beside --output, or else beside the certificate.`,
		Example: `  rollout-xds bootstrap > envoy.json && envoy -c envoy.json

  rollout-xds bootstrap -o /etc/envoy/envoy.json --gateway public \
    --xds-address rollout-xds.rollout-xds.svc:18000 --stats-address 0.0.0.0:9902 \
    --tls-cert /tls/tls.crt --tls-key /tls/tls.key --tls-ca /tls/ca.crt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if proxy.ID == "" {
				if proxy.ID, err = os.Hostname(); err != nil {
					return fmt.Errorf("no --id, and no host name: %w", err)
				}
			}
			if proxy.Gateway == "" || len(proxy.Servers) == 0 {
				return usagef("--gateway and --xds-address cannot be empty")
			}
			if proxy.Admin, err = netip.ParseAddrPort(admin); err != nil {
				return usagef("--envoy-admin-address %q is not IP:PORT", admin)
			}
			if proxy.Stats, err = netip.ParseAddrPort(stats); err != nil && stats != "" {
				return usagef("--stats-address %q is not IP:PORT", stats)
			}
			if proxy.TLS, err = proxyTLS(tls, output); err != nil {
				return err
			}
			config, files, err := snapshot.Bootstrap(proxy)
			if err != nil {
				return usageError{err}
			}
			for path, data := range files {
				if err := os.WriteFile(path, data, 0o644); err != nil {
					return fmt.Errorf("%w; name a file in a writable folder with --output", err)
				}
			}
			if output != "" {
				return os.WriteFile(output, config, 0o644)
			}
			_, err = cmd.OutOrStdout().Write(config)
			return err
		},
	}
	f := cmd.Flags()
	f.StringSliceVar(&proxy.Servers, "xds-address", []string{"127.0.0.1:18000"}, "the server's `HOST:PORT`; repeat it, or give a DNS name, for several replicas")
	f.StringVar(&proxy.Gateway, "gateway", "default", "the `NAME` of the gateway whose config this proxy gets")
	f.StringVar(&proxy.ID, "id", "", "a `NAME` that no other proxy has (default: the host name)")
	f.BoolVar(&proxy.SotW, "sotw", false, "use state-of-the-world xDS, not delta")
	f.StringVar(&admin, "envoy-admin-address", defaultEnvoyAdmin, "`IP:PORT` of Envoy's admin API; keep it on loopback")
	f.StringVar(&stats, "stats-address", "", "`IP:PORT` that serves only /ready and /stats/prometheus")
	f.StringVar(&tls.Cert, "tls-cert", "", "the proxy's certificate `FILE`")
	f.StringVar(&tls.Key, "tls-key", "", "the proxy's private key `FILE`")
	f.StringVar(&tls.CA, "tls-ca", "", "`FILE` of the CA that signed the server's certificate, which must name the host of --xds-address")
	f.StringVarP(&output, "output", "o", "", "write to this `FILE`, not to standard output")
	return cmd
}

// proxyTLS does not open the files: they may be mounted only where Envoy runs.
func proxyTLS(t snapshot.ProxyTLS, output string) (*snapshot.ProxyTLS, error) {
	switch {
	case t == snapshot.ProxyTLS{}:
		return nil, nil
	case (t.Cert == "") != (t.Key == ""):
		return nil, usagef("--tls-cert and --tls-key go together")
	case t.CA == "":
		return nil, usagef("--tls-cert needs --tls-ca, to verify the server")
	}
	beside := cmp.Or(output, t.Cert, t.CA)
	t.Stem = strings.TrimSuffix(beside, filepath.Ext(beside))
	var failed error
	for _, path := range []*string{&t.Cert, &t.Key, &t.CA, &t.Stem} {
		if *path != "" {
			abs, err := filepath.Abs(*path)
			*path, failed = abs, errors.Join(failed, err)
		}
	}
	return &t, failed
}
