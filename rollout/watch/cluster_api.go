package watch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Secrets of these types are many or large, and never hold a key pair.
const secretSelector = "type!=helm.sh/release.v1,type!=kubernetes.io/service-account-token," +
	"type!=kubernetes.io/dockerconfigjson,type!=kubernetes.io/dockercfg"

// stallTimeout is above the minute after which an API server gives up on a request.
const stallTimeout = 90 * time.Second

var errStalled = errors.New("the answer has stalled")

// api makes the requests to the API server, in JSON.
type api struct {
	// live is for watches and small requests. It is closed in every outage.
	live *connection
	// bulk is for lists, so that a large one delays no event, and can outlast an outage.
	bulk      *connection
	namespace string
	discovery discoveryCache
}

// connection is a client whose sockets can be closed under it.
type connection struct {
	client *rest.RESTClient
	dialer *connrotation.Dialer
}

func newAPI(cfg *rest.Config, namespace string) (*api, error) {
	live, err := newConnection(cfg)
	if err != nil {
		return nil, err
	}
	bulk, err := newConnection(cfg)
	return &api{live: live, bulk: bulk, namespace: namespace}, err
}

func newConnection(cfg *rest.Config) (*connection, error) {
	cfg = rest.CopyConfig(cfg)
	if cfg.Dial == nil {
		cfg.Dial = (&net.Dialer{Timeout: minAnswerTimeout}).DialContext
	}
	dialer := connrotation.NewDialer(cfg.Dial)
	cfg.Dial = dialer.DialContext
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	cfg.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	cfg.ContentType = runtime.ContentTypeJSON
	cfg.AcceptContentTypes = runtime.ContentTypeJSON
	// This package has its own timeouts and backoff.
	cfg.Timeout = 0
	cfg.QPS = -1
	cfg.RateLimiter = nil
	cfg.DisableCompression = true
	cfg.WarningHandler = rest.NoWarnings{}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return retryAfterReader{next} })
	client, err := rest.UnversionedRESTClientFor(cfg)
	return &connection{client, dialer}, err
}

func groupPath(r input.Resource, version string) string {
	if r.Group == "" {
		return path.Join("/api", version)
	}
	return path.Join("/apis", r.Group, version)
}

func (c *connection) get(r input.Resource, version, namespace string, options metav1.ListOptions) *rest.Request {
	return c.client.Get().AbsPath(groupPath(r, version)).
		NamespaceIfScoped(namespace, r.Namespaced && namespace != "").Resource(r.Plural).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// listOrWatch builds the request for all objects of a kind that may be of use.
func (a *api) listOrWatch(r input.Resource, version string, options metav1.ListOptions) *rest.Request {
	if r.Kind == input.KindSecret {
		options.FieldSelector = secretSelector
	}
	if options.Watch {
		return a.live.get(r, version, a.namespace, options)
	}
	return a.bulk.get(r, version, a.namespace, options)
}

// newestVersion returns the resourceVersion that the server's storage has reached. It lists one name
// that does not exist, which is cheap and yet a consistent read.
func (a *api) newestVersion(ctx context.Context, r input.Resource, version string) (string, error) {
	namespace := cmp.Or(a.namespace, metav1.NamespaceDefault)
	request := a.live.get(r, version, namespace, metav1.ListOptions{FieldSelector: "metadata.name=rollout-xds.probe"})
	var list struct{ Metadata metav1.ListMeta }
	err := fetch(ctx, request, &list)
	return list.Metadata.ResourceVersion, err
}

// fetch decodes a small answer.
func fetch[T any](ctx context.Context, request *rest.Request, into *T) error {
	return stream(ctx, request, stallTimeout, func(body io.Reader) error {
		return json.NewDecoder(body).Decode(into)
	})
}

// stream makes a request once, and hands its body to read. It fails if the body pauses for over maxPause.
func stream(ctx context.Context, request *rest.Request, maxPause time.Duration, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()
	body, err := open(ctx, request)
	if err == nil {
		defer body.Close()
		err = read(stallReader{body: body, stall: stall, maxPause: maxPause})
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// stallReader restarts the stall timer at each read.
type stallReader struct {
	body     io.Reader
	stall    *time.Timer
	maxPause time.Duration
}

func (r stallReader) Read(p []byte) (int, error) {
	r.stall.Reset(r.maxPause)
	return r.body.Read(p)
}
