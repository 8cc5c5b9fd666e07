package main

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// kind is a kind of object that the bench writes as JSON.
type kind struct{ apiVersion, name string }

var (
	rolloutKind         = kind{"argoproj.io/v1alpha1", "Rollout"}
	serviceKind         = kind{"v1", "Service"}
	secretKind          = kind{"v1", "Secret"}
	gatewayKind         = kind{"gateway.networking.k8s.io/v1", "Gateway"}
	httpRouteKind       = kind{"gateway.networking.k8s.io/v1", "HTTPRoute"}
	istioGatewayKind    = kind{"networking.istio.io/v1", "Gateway"}
	virtualServiceKind  = kind{"networking.istio.io/v1", "VirtualService"}
	destinationRuleKind = kind{"networking.istio.io/v1", "DestinationRule"}
)

func (w *world) objects(k kind) dynamic.ResourceInterface {
	version := schema.FromAPIVersionAndKind(k.apiVersion, k.name).GroupVersion()
	return w.cluster.Dynamic.Resource(version.WithResource(strings.ToLower(k.name) + "s")).Namespace(w.namespace)
}

// create takes the object's fields but for its type and metadata.
func (w *world) create(k kind, name, fields string) *unstructured.Unstructured {
	var o unstructured.Unstructured
	check(w.t, o.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": %[3]q, "labels": {"app": %[3]q}}, %[4]s}`,
		k.apiVersion, k.name, name, fields)))
	created, err := w.objects(k).Create(context.Background(), &o, metav1.CreateOptions{})
	check(w.t, err)
	return created
}

func (w *world) get(k kind, name string) *unstructured.Unstructured {
	o, err := w.objects(k).Get(context.Background(), name, metav1.GetOptions{})
	check(w.t, err)
	return o
}

func (w *world) tryPatch(k kind, name, fields string, subresource ...string) (*unstructured.Unstructured, error) {
	return w.objects(k).Patch(context.Background(), name, types.MergePatchType, []byte("{"+fields+"}"), metav1.PatchOptions{}, subresource...)
}

// patch merges fields into an object.
func (w *world) patch(k kind, name, fields string, subresource ...string) *unstructured.Unstructured {
	o, err := w.tryPatch(k, name, fields, subresource...)
	check(w.t, err)
	return o
}

func (w *world) delete(k kind, name string) {
	check(w.t, w.objects(k).Delete(context.Background(), name, metav1.DeleteOptions{}))
}

// list is a JSON list of n items.
func list(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}
