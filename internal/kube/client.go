// Package kube loads the kubeconfig, and has what little is needed to write to the API server: a client for
// one group, and a leader election.
//
// client-go's typed clients and its leaderelection are not used. They link every API group and informer,
// which would add two fifths to the binary, and the binary's pages count as memory.
package kube

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// Core returns a client for Events and Secrets.
func Core(config *rest.Config) (*rest.RESTClient, error) {
	return client(config, "/api", corev1.SchemeGroupVersion, &corev1.Event{}, &corev1.Secret{})
}

// Raw returns a client for a group whose objects are sent as bytes.
func Raw(config *rest.Config, version schema.GroupVersion) (*rest.RESTClient, error) {
	return client(config, "/apis", version)
}

func leases(config *rest.Config) (*rest.RESTClient, error) {
	return client(config, "/apis", coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{})
}

func client(
	config *rest.Config, path string, version schema.GroupVersion, types ...runtime.Object,
) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(version, types...)
	metav1.AddToGroupVersion(scheme, version)
	config = rest.CopyConfig(config)
	config.APIPath = path
	config.GroupVersion = &version
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}
