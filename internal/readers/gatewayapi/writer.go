package gatewayapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// retryAfter is how long a status that could not be written waits, unless a change comes first.
const retryAfter = 5 * time.Second

// pluralOf names a kind in the API server's paths.
func pluralOf(kind input.Kind) string {
	resources := input.Resources()
	return resources[slices.IndexFunc(resources, func(r input.Resource) bool { return r.Kind == kind })].Plural
}

// status is an object as it was last watched, and what its status should be.
type status struct {
	doc *input.Document
	// want is nil if the object is gone, or if we write no status for it.
	want wantedStatus
}

// StatusWriter writes the status of our own class's objects while this replica holds a Lease.
// Traffic never waits for it.
type StatusWriter struct {
	client *rest.RESTClient
	log    *zap.Logger

	// staged holds what the status stages have worked out since the last call of Turned. It needs no lock, as
	// those stages and Turned never run at the same time.
	staged map[input.Ref]status

	mu sync.Mutex
	// wanted has every status that is ours. due marks those that may differ from the stored one.
	wanted map[input.Ref]status
	due    map[input.Ref]bool

	wake chan struct{}
	// needed is closed once there is a first status to write.
	needed     chan struct{}
	neededOnce sync.Once
}

// NewStatusWriter returns a writer to put in Options. It writes nothing until it is run.
func NewStatusWriter() *StatusWriter {
	return &StatusWriter{
		staged: map[input.Ref]status{},
		wanted: map[input.Ref]status{},
		due:    map[input.Ref]bool{},
		wake:   make(chan struct{}, 1),
		needed: make(chan struct{}),
	}
}

// Turned makes the staged statuses due. Call it once the proxies are being sent the routes that those describe,
// and never while the readers run.
func (w *StatusWriter) Turned() {
	if len(w.staged) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for ref, s := range w.staged {
		if s.want == nil {
			delete(w.wanted, ref)
			delete(w.due, ref)
			continue
		}
		w.wanted[ref] = s
		w.due[ref] = true
		w.neededOnce.Do(func() { close(w.needed) })
	}
	w.staged = map[input.Ref]status{}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Run stands for election among the replicas that name the same Lease, and writes until ctx ends.
// It leaves the Lease alone until there is a status to write, so --gateway-class needs no right to it.
func (w *StatusWriter) Run(ctx context.Context, restConfig *rest.Config, lease input.ID, log *zap.Logger) error {
	restConfig = rest.CopyConfig(restConfig)
	restConfig.QPS = 100
	restConfig.Burst = 200
	restConfig.Timeout = 10 * time.Second
	client, err := kube.Raw(restConfig, schema.GroupVersion(gw.GroupVersion))
	if err != nil {
		return err
	}
	w.client = client
	w.log = log.With(zap.Stringer("lease", lease))
	select {
	case <-w.needed:
	case <-ctx.Done():
	}
	return kube.Lead(ctx, restConfig, lease.Namespace, lease.Name, w.log, w.lead)
}

// lead writes for as long as this replica holds the Lease.
func (w *StatusWriter) lead(ctx context.Context) {
	w.log.Info("this replica writes Gateway API status")
	w.markAllDue()
	var lastLogged string
	for {
		wake := w.wake
		var retry <-chan time.Time
		err := w.writeDue(ctx)
		if err == nil {
			lastLogged = ""
		} else {
			retry = time.After(retryAfter)
		}
		if isOverload(err) {
			wake = nil // Wait the whole of retryAfter, even if a change comes.
		}
		if err != nil && err.Error() != lastLogged && ctx.Err() == nil {
			lastLogged = err.Error()
			w.log.Warn("cannot write Gateway API status; traffic is not affected", zap.Error(err))
		}
		select {
		case <-wake:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

func (w *StatusWriter) markAllDue() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ref := range w.wanted {
		w.due[ref] = true
	}
}

func (w *StatusWriter) markDue(ref input.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due[ref] = true
}

// writeDue writes each status that is due, and those that it cannot write stay due. It tries no more of a kind
// that is forbidden, and no more at all after an overload. It returns the overload, or else the first error.
func (w *StatusWriter) writeDue(ctx context.Context) error {
	var failure error
	forbidden := map[input.Kind]bool{}
	for _, s := range w.takeDue() {
		if forbidden[s.doc.Kind] || isOverload(failure) {
			w.markDue(s.doc.Ref)
			continue
		}
		err := w.write(ctx, s)
		if err == nil {
			continue
		}
		if failure == nil || isOverload(err) {
			failure = err
		}
		forbidden[s.doc.Kind] = apierrors.IsForbidden(err)
		w.markDue(s.doc.Ref)
	}
	return failure
}

// isOverload reports an API server that should be left alone for a while.
func isOverload(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err)
}

// takeDue sorts what it returns, so that each retry meets the same error first, and lead logs it only once.
func (w *StatusWriter) takeDue() (due []status) {
	w.mu.Lock()
	for ref := range w.due {
		if s, ok := w.wanted[ref]; ok {
			due = append(due, s)
		}
	}
	w.due = map[input.Ref]bool{}
	w.mu.Unlock()
	slices.SortFunc(due, func(a, b status) int { return age.OldestFirst(age.Of(&a.doc.Meta), age.Of(&b.doc.Meta)) })
	return due
}

// write asks the API server only if the status that was watched is not as wanted.
func (w *StatusWriter) write(ctx context.Context, s status) error {
	doc := s.doc
	changed, err := s.want.mergeInto(doc.Status, doc.Generation)
	if changed != nil {
		err = w.put(ctx, doc, changed)
	}
	// After a conflict the watch brings the newer version, which is then due itself.
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || errors.Is(err, context.Canceled) {
		return nil
	}
	return fmt.Errorf("%s: %w", doc.Ref, err)
}

// put replaces the status of that version of an object. The API server takes nothing else from the request.
func (w *StatusWriter) put(ctx context.Context, doc *input.Document, status json.RawMessage) error {
	// Before Gateway API 1.6, a cluster has some kinds only in an alpha version.
	apiVersion := cmp.Or(doc.APIVersion, gw.GroupVersion.String())
	body, err := json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     json.RawMessage   `json:"spec"`
		Status   json.RawMessage   `json:"status"`
	}{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: string(doc.Kind)},
		Metadata: metav1.ObjectMeta{Namespace: doc.Namespace, Name: doc.Name, ResourceVersion: doc.ResourceVersion},
		Spec:     doc.Spec,
		Status:   status,
	})
	if err != nil {
		return err
	}
	return w.client.Put().
		AbsPath("/apis", apiVersion).
		NamespaceIfScoped(doc.Namespace, doc.Namespace != "").
		Resource(pluralOf(doc.Kind)).
		Name(doc.Name).
		SubResource("status").
		Param("fieldManager", "rollout-xds").
		SetHeader("Content-Type", "application/json").
		Body(body).
		Do(ctx).
		Error()
}
