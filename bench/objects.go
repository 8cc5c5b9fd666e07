package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/rollout-xds/rollout-xds/test/lab"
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

func (k kind) plural() string { return strings.ToLower(k.name) + "s" }

func (w *world) objects(k kind) dynamic.ResourceInterface {
	version := schema.FromAPIVersionAndKind(k.apiVersion, k.name).GroupVersion()
	return w.cluster.Dynamic.Resource(version.WithResource(k.plural())).Namespace(w.namespace)
}

// create takes the object's fields but for its type and metadata.
func (w *world) create(k kind, name, fields string) *unstructured.Unstructured {
	var o unstructured.Unstructured
	check(w.t, o.UnmarshalJSON(fmt.Appendf(nil,
		`{"apiVersion": %q, "kind": %q, "metadata": {"name": %[3]q, "labels": {"app": %[3]q}}, %[4]s}`,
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

// path is that of a kind of custom resource.
func (w *world) path(k kind) string {
	return path.Join("/apis", k.apiVersion, "namespaces", w.namespace, k.plural())
}

var versionField = regexp.MustCompile(`"resourceVersion":"\d+"`)

// tryPatch returns the object's new version as its JSON has it. It does not decode the answer, which may be large.
func (w *world) tryPatch(k kind, name, fields string) (version []byte, err error) {
	answer, err := w.cluster.Core.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(w.path(k), name).
		Body([]byte("{" + fields + "}")).Do(context.Background()).Raw()
	if err != nil {
		return nil, fmt.Errorf("%w: %.300s", err, answer)
	}
	return versionField.Find(answer), nil
}

// deliver makes a write, and returns once watches have been sent it. A large object takes so long to reach
// them that a later, small one would overtake it.
func (w *world) deliver(k kind, name string, write func() (version []byte, err error)) {
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	defer cancel()
	stream, err := w.cluster.Core.Discovery().RESTClient().Get().AbsPath(w.path(k)).
		Param("watch", "true").Param("resourceVersion", "0").Param("fieldSelector", "metadata.name="+name).Stream(ctx)
	check(w.t, err)
	defer stream.Close()
	version, err := write()
	check(w.t, err)
	for events := bufio.NewReader(stream); ; {
		event, err := events.ReadBytes('\n')
		check(w.t, err)
		if bytes.Contains(event, version) {
			return
		}
	}
}

// patch merges fields into an object.
func (w *world) patch(k kind, name, fields string, subresource ...string) *unstructured.Unstructured {
	o, err := w.objects(k).
		Patch(context.Background(), name, types.MergePatchType, []byte("{"+fields+"}"), metav1.PatchOptions{}, subresource...)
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
