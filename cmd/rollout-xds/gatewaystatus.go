package main

import (
	"context"
	"os"
	"strings"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// writeGatewayStatus keeps its Lease in the server's own namespace. Servers that watch different
// namespaces write different objects, so each has its own.
func (f *serveFlags) writeGatewayStatus(ctx context.Context, cluster *rest.Config, log *zap.Logger) error {
	lease := rollout.ID{Namespace: os.Getenv("POD_NAMESPACE"), Name: strings.TrimSuffix("rollout-xds-status-"+f.source.namespace, "-")}
	if lease.Namespace == "" {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.ExplicitPath = f.source.kubeconfig
		var err error
		if lease.Namespace, _, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).Namespace(); err != nil {
			return err
		}
	}
	return f.gateways.status.Run(ctx, cluster, lease, log)
}
