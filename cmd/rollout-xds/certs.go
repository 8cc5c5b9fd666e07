package main

import (
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/kube"
)

type certsFlags struct {
	request         certs.Request
	secrets         certs.Secrets
	out, kubeconfig string
}

func certsCommand() *cobra.Command {
	var f certsFlags
	cmd := &cobra.Command{
		Use:   "certs",
		Short: "Make or renew the certificates and the admin token",
		Long: `Make certificates for the server and for each gateway, as files or as Secrets.

Each run issues new certificates and keys. An existing CA and admin token are kept, so
running it again renews: the server and Envoy pick up the new files without a restart.
If one gateway's cannot be written, the others still are, and the exit status is 1.`,
		Example: `  rollout-xds certs --out pki --host xds.example.com --gateway edge --gateway mesh
  rollout-xds certs --secrets rollout-xds --namespace rollout-xds --host rollout-xds.rollout-xds.svc`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "write files into `DIR`")
	flags.StringArrayVar(&f.request.Hosts, "host", []string{"localhost", "127.0.0.1", "::1"},
		"a DNS `NAME` or IP address by which the server is reached; repeatable")
	flags.StringArrayVar(&f.request.Gateways, "gateway", []string{"default"},
		"a gateway's `NAME`, or NAMESPACE/NAME for a Gateway object; repeatable")
	flags.DurationVar(&f.request.Life, "valid-for", 365*24*time.Hour, "how long the certificates last")
	flags.StringVar(&f.secrets.Prefix, "secrets", "", "write Secrets whose names start with `PREFIX`")
	flags.StringVar(&f.secrets.Namespace, "namespace", "", "the Secrets' `NAMESPACE` (default: the current one)")
	flags.StringArrayVar(&f.secrets.ClientNamespaces, "client-namespace", nil,
		"another `NAMESPACE` that needs the admin token, such as Argo's; repeatable")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "",
		"the kubeconfig `FILE` for --secrets (default: the usual one, or in-cluster)")
	return cmd
}

func (f *certsFlags) run(cmd *cobra.Command) error {
	toFiles := f.out != ""
	toSecrets := f.secrets.Prefix != ""
	if toFiles == toSecrets {
		return usagef("give either --out DIR or --secrets PREFIX")
	}
	if err := checkCertsRequest(f.request); err != nil {
		return err
	}
	var store certs.Store = certs.Folder(f.out)
	if toSecrets {
		if err := connectSecrets(&f.secrets, f.kubeconfig); err != nil {
			return err
		}
		store = f.secrets
	}
	written, err := certs.Renew(cmd.Context(), store, f.request)
	for _, place := range written {
		fmt.Fprintln(cmd.OutOrStdout(), "wrote", place)
	}
	return err
}

func checkCertsRequest(request certs.Request) error {
	for _, host := range request.Hosts {
		isName := host != hostname.Any && hostname.Valid(strings.ToLower(host))
		if !isName && net.ParseIP(host) == nil {
			return usagef("--host %q: give a DNS name or an IP address, with no port", host)
		}
	}
	for _, gateway := range request.Gateways {
		for _, part := range strings.SplitN(gateway, "/", 2) {
			if !gatewayName.MatchString(part) {
				return usagef("--gateway %q: give NAME or NAMESPACE/NAME, "+
					"in lower-case letters, digits, dashes and dots", gateway)
			}
		}
	}
	if request.Life <= 0 {
		return usagef("--valid-for %s: must be more than zero", request.Life)
	}
	return nil
}

// connectSecrets gives the store its client, and the kubeconfig's namespace if it has none.
func connectSecrets(secrets *certs.Secrets, kubeconfig string) error {
	loader := kube.Kubeconfig(kubeconfig)
	cfg, err := loader.ClientConfig()
	if err == nil && secrets.Namespace == "" {
		secrets.Namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	cfg.Timeout = time.Minute
	secrets.Client, err = kube.Core(cfg)
	return err
}
