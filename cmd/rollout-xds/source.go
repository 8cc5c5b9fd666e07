package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
)

// sourceFlags say where serve gets its objects.
type sourceFlags struct {
	kubeconfig, files, namespace string
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "",
		"the cluster's kubeconfig `FILE` (default: in-cluster, then the usual kubeconfig)")
	flags.StringVar(&f.files, "files", "", "watch the manifests in this `DIR` instead of a cluster")
	flags.StringVar(&f.namespace, "namespace", "", "watch only this `NAMESPACE` of the cluster")
	cmd.MarkFlagsMutuallyExclusive("files", "kubeconfig")
	cmd.MarkFlagsMutuallyExclusive("files", "namespace")
}

// open also returns the cluster's config, which is nil for files.
func (f *sourceFlags) open(log *zap.Logger) (watch.Source, *rest.Config, error) {
	if f.files != "" {
		return watch.Files(f.files, log), nil, nil
	}
	config, err := kube.ServerConfig(f.kubeconfig)
	if err != nil {
		return nil, nil, fmt.Errorf("no cluster to watch: %w; give --kubeconfig FILE or --files DIR", err)
	}
	return watch.Cluster(config, f.namespace, log), config, nil
}
