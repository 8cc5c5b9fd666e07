package main

import (
	"context"
	"os"
	"strings"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// writeGatewayStatus writes the status of Gateway API objects while this replica holds a Lease, which is in the
// server's own namespace. Servers that watch different namespaces write different objects, so each has its own Lease.
func (f *serveFlags) writeGatewayStatus(ctx context.Context, cluster *rest.Config, log *zap.Logger) error {
	lease := input.ID{Namespace: os.Getenv("POD_NAMESPACE"), Name: "rollout-xds-status-" + f.source.namespace}
	lease.Name = strings.TrimSuffix(lease.Name, "-")
	if lease.Namespace == "" {
		namespace, _, err := kube.Kubeconfig(f.source.kubeconfig).Namespace()
		if err != nil {
			return err
		}
		lease.Namespace = namespace
	}
	return f.gateways.status.Run(ctx, cluster, lease, log)
}
