package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	kwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// Secrets of these types are many or large, and never hold a key pair.
const secretSelector = "type!=helm.sh/release.v1,type!=kubernetes.io/service-account-token," +
	"type!=kubernetes.io/dockerconfigjson,type!=kubernetes.io/dockercfg"

// api lists and watches in JSON, and decodes each object straight to its slim form.
type api struct {
	client    *rest.RESTClient
	dialer    *connrotation.Dialer
	namespace string

	mu         sync.Mutex
	discovered map[string]discovery // by path
}

type discovery struct {
	asked     time.Time
	Groups    []metav1.APIGroup    `json:"groups"`
	Resources []metav1.APIResource `json:"resources"`
}

func newAPI(cfg *rest.Config, namespace string) (*api, error) {
	cfg = rest.CopyConfig(cfg)
	if cfg.Dial == nil {
		cfg.Dial = (&net.Dialer{Timeout: probeTimeout}).DialContext
	}
	dialer := connrotation.NewDialer(cfg.Dial)
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	cfg.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	cfg.ContentType, cfg.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	cfg.Dial, cfg.Timeout, cfg.QPS, cfg.RateLimiter, cfg.DisableCompression = dialer.DialContext, 0, -1, nil, true
	cfg.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(cfg)
	return &api{client: client, dialer: dialer, namespace: namespace, discovered: map[string]discovery{}}, err
}

func groupPath(r rollout.Resource, version string) string {
	if r.Group == "" {
		return path.Join("/api", version)
	}
	return path.Join("/apis", r.Group, version)
}

// request leaves retries to the caller: a server's Retry-After can be longer than a pod's grace time.
func (a *api) request(r rollout.Resource, version string, options metav1.ListOptions) *rest.Request {
	if r.Kind == rollout.KindSecret {
		options.FieldSelector = secretSelector
	}
	return a.client.Get().AbsPath(groupPath(r, version)).MaxRetries(0).
		NamespaceIfScoped(a.namespace, r.Namespaced && a.namespace != "").Resource(r.Plural).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// installed asks discovery, which every account may read, whether the cluster has a kind.
func (a *api) installed(ctx context.Context, r rollout.Resource) (bool, error) {
	all, err := a.discover(ctx, "/apis")
	if r.Group == "" {
		return true, err
	}
	if err != nil || !slices.ContainsFunc(all.Groups, func(g metav1.APIGroup) bool { return g.Name == r.Group }) {
		return false, err
	}
	for _, version := range r.Versions {
		group, err := a.discover(ctx, groupPath(r, version))
		found := slices.ContainsFunc(group.Resources, func(x metav1.APIResource) bool { return x.Name == r.Plural })
		if found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// discover shares a recent answer among the kinds that are waiting for their CRDs.
func (a *api) discover(ctx context.Context, path string) (discovery, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if d := a.discovered[path]; time.Since(d.asked) < maxBackoff/2 {
		return d, nil
	}
	d := discovery{asked: time.Now()}
	raw, err := a.client.Get().AbsPath(path).MaxRetries(0).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(raw, &d)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return d, err
	}
	a.discovered[path] = d
	return d, nil
}

// item carries one decoded object through a reflector.
type item struct {
	metav1.TypeMeta
	ref     rollout.Ref
	version string
	object  rollout.Object // nil if it is of no use, or if err is set
	err     error
}

func (i *item) DeepCopyObject() runtime.Object { return new(*i) }

func (i *item) GetObjectMeta() metav1.Object { return &metav1.ObjectMeta{ResourceVersion: i.version} }

func decodeItem(kind rollout.Kind, raw []byte) *item {
	object, err := rollout.Decode(kind, raw)
	if err == nil && object != nil {
		return &item{ref: object.Metadata().Ref, version: object.Metadata().ResourceVersion, object: object}
	}
	i := identify(kind, raw)
	i.err = err
	return i
}

// identify reads only an object's name and version, which the API server has checked.
func identify(kind rollout.Kind, raw []byte) *item {
	var head struct {
		Metadata struct {
			rollout.ID
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(raw, &head)
	return &item{ref: rollout.Ref{Kind: kind, ID: head.Metadata.ID}, version: head.Metadata.ResourceVersion}
}

// readList decodes a page an object at a time, so no more than one is held at full size.
func readList(body io.Reader, decode func(raw []byte) *item) (*internalversion.List, error) {
	list := &internalversion.List{}
	decoder := json.NewDecoder(body)
	var raw json.RawMessage
	readItems := func() error {
		if open, err := decoder.Token(); err != nil || open == nil {
			return err
		}
		for decoder.More() {
			if err := decoder.Decode(&raw); err != nil {
				return err
			}
			list.Items = append(list.Items, decode(raw))
		}
		_, err := decoder.Token()
		return err
	}
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var key json.Token
		switch key, err = decoder.Token(); key {
		case "items":
			err = readItems()
		case "metadata":
			err = decoder.Decode(&list.ListMeta)
		case nil:
		default:
			err = decoder.Decode(&raw)
		}
	}
	if err == nil {
		_, err = decoder.Token() // without the closing brace, a list that was cut short would delete the rest
	}
	if err != nil {
		return nil, fmt.Errorf("reading the list: %w", err)
	}
	return list, nil
}

// eventDecoder reads a watch's stream.
type eventDecoder struct {
	kind    rollout.Kind
	body    io.Closer
	decoder *json.Decoder
}

func (d *eventDecoder) Close() { d.body.Close() }

func (d *eventDecoder) Decode() (kwatch.EventType, runtime.Object, error) {
	var event struct {
		Type   kwatch.EventType `json:"type"`
		Object json.RawMessage  `json:"object"`
	}
	if err := d.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	switch event.Type {
	case kwatch.Error:
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	case kwatch.Bookmark, kwatch.Deleted:
		return event.Type, identify(d.kind, event.Object), nil
	}
	return event.Type, decodeItem(d.kind, event.Object), nil
}
