package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollout-xds/rollout-xds/rollout/watch"
)

// sourceFlags say where serve gets its objects.
type sourceFlags struct {
	kubeconfig, files, namespace string
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the cluster's kubeconfig `FILE` (default: in-cluster, then the usual kubeconfig)")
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
	config, err := clusterConfig(f.kubeconfig)
	if err != nil {
		return nil, nil, fmt.Errorf("no cluster to watch: %w; give --kubeconfig FILE or --files DIR", err)
	}
	return watch.Cluster(config, f.namespace, log), config, nil
}

func clusterConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		if config, err := rest.InClusterConfig(); !errors.Is(err, rest.ErrNotInCluster) {
			return config, err
		}
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("not in a pod, and no kubeconfig was found")
	}
	return config, err
}
