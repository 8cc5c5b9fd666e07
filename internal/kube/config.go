package kube

import (
	"errors"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Kubeconfig finds a cluster as kubectl does: in the file at path, or if that is empty in the usual kubeconfig,
// or else in-cluster. Nothing is read until one of its methods is called.
func Kubeconfig(path string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
}

// ServerConfig is like Kubeconfig, but with no path it prefers the pod's own cluster to the usual kubeconfig.
func ServerConfig(path string) (*rest.Config, error) {
	if path == "" {
		config, err := rest.InClusterConfig()
		if !errors.Is(err, rest.ErrNotInCluster) {
			return config, err
		}
	}
	config, err := Kubeconfig(path).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("not in a pod, and no kubeconfig was found")
	}
	return config, err
}
