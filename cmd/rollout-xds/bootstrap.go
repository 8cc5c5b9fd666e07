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
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollout-xds/rollout-xds/snapshot"
)

const defaultEnvoyAdmin = "127.0.0.1:9901"

// memoryLimitVariable is how the chart gives --memory-limit, as an older image would refuse the flag.
const memoryLimitVariable = "PROXY_MEMORY_LIMIT"

// leastMemoryLimit catches a forgotten unit. Envoy would start, and refuse every request.
const leastMemoryLimit = 1 << 20

type bootstrapFlags struct {
	proxy                snapshot.Proxy
	tls                  snapshot.ProxyTLS
	admin, stats, output string
	memoryLimit          string
}

func bootstrapCommand() *cobra.Command {
	var f bootstrapFlags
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
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.proxy.Servers, "xds-address", []string{"127.0.0.1:18000"},
		"the server's `HOST:PORT`; repeat it, or give a DNS name, for several replicas")
	flags.StringVar(&f.proxy.Gateway, "gateway", "default", "the `NAME` of the gateway whose config this proxy gets")
	flags.StringVar(&f.proxy.ID, "id", "", "a `NAME` that no other proxy has (default: the host name)")
	flags.BoolVar(&f.proxy.SotW, "sotw", false, "use state-of-the-world xDS, not delta")
	flags.StringVar(&f.admin, "envoy-admin-address", defaultEnvoyAdmin,
		"`IP:PORT` of Envoy's admin API; keep it on loopback")
	flags.StringVar(&f.stats, "stats-address", "", "`IP:PORT` that serves only /ready and /stats/prometheus")
	flags.StringVar(&f.memoryLimit, "memory-limit", "",
		"Envoy's memory limit, a `SIZE` such as 512Mi, near which it sheds load (default: $"+memoryLimitVariable+")")
	flags.BoolVar(&f.proxy.TrimStats, "trim-stats", false, "keep only the main statistics of each cluster")
	flags.StringVar(&f.tls.Cert, "tls-cert", "", "the proxy's certificate `FILE`")
	flags.StringVar(&f.tls.Key, "tls-key", "", "the proxy's private key `FILE`")
	flags.StringVar(&f.tls.CA, "tls-ca", "",
		"`FILE` of the CA that signed the server's certificate, which must name the host of --xds-address")
	flags.StringVarP(&f.output, "output", "o", "", "write to this `FILE`, not to standard output")
	return cmd
}

func (f *bootstrapFlags) run(cmd *cobra.Command) error {
	proxy, err := f.parseProxy()
	if err != nil {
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
	if f.output != "" {
		return os.WriteFile(f.output, config, 0o644)
	}
	_, err = cmd.OutOrStdout().Write(config)
	return err
}

// parseProxy checks the flags, and fills in the parts of the Proxy that they do not set directly.
func (f *bootstrapFlags) parseProxy() (proxy snapshot.Proxy, err error) {
	proxy = f.proxy
	if proxy.ID == "" {
		proxy.ID, err = os.Hostname()
		if err != nil {
			return proxy, fmt.Errorf("no --id, and no host name: %w", err)
		}
	}
	if proxy.Gateway == "" || len(proxy.Servers) == 0 {
		return proxy, usagef("--gateway and --xds-address cannot be empty")
	}
	proxy.Admin, err = netip.ParseAddrPort(f.admin)
	if err != nil {
		return proxy, usagef("--envoy-admin-address %q is not IP:PORT", f.admin)
	}
	if f.stats != "" {
		proxy.Stats, err = netip.ParseAddrPort(f.stats)
		if err != nil {
			return proxy, usagef("--stats-address %q is not IP:PORT", f.stats)
		}
	}
	proxy.MemoryLimit, err = parseMemoryLimit(cmp.Or(f.memoryLimit, os.Getenv(memoryLimitVariable), "0"))
	if err != nil {
		return proxy, err
	}
	proxy.TLS, err = proxyTLS(f.tls, f.output)
	return proxy, err
}

func parseMemoryLimit(text string) (uint64, error) {
	size, err := resource.ParseQuantity(text)
	if err != nil || (!size.IsZero() && size.Value() < leastMemoryLimit) {
		return 0, usagef("--memory-limit %q: give a size such as 512Mi or 2Gi, or 0 for no limit", text)
	}
	return uint64(size.Value()), nil
}

// proxyTLS makes the paths absolute. It does not open the files: they may be mounted only where Envoy runs.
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
			*path = abs
			failed = errors.Join(failed, err)
		}
	}
	return &t, failed
}
