package gatewayapi

import (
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

	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// retryAfter is how long a status that could not be written waits, unless a change comes first.
const retryAfter = 5 * time.Second

var plurals = map[rollout.Kind]string{
	rollout.KindGatewayClass: "gatewayclasses", rollout.KindGateway: "gateways",
	rollout.KindHTTPRoute: "httproutes", rollout.KindGRPCRoute: "grpcroutes",
}

// StatusWriter writes the status of our own class's objects while this replica holds a Lease.
// Traffic never waits for it.
type StatusWriter struct {
	client *rest.RESTClient
	log    *zap.Logger

	// staged holds what a binding has changed, until its outcome is being served. A nil want is none of ours.
	staged map[rollout.Ref]status

	mu sync.Mutex
	// wanted has every status, and due those that may not be as they are stored.
	wanted map[rollout.Ref]status
	due    map[rollout.Ref]bool

	wake chan struct{}
	// needed is closed by the first binding that has a status to write.
	needed chan struct{}
	need   sync.Once
}

// NewStatusWriter returns a writer to put in Options. It writes nothing until it is run.
func NewStatusWriter() *StatusWriter {
	return &StatusWriter{
		staged: map[rollout.Ref]status{}, wanted: map[rollout.Ref]status{}, due: map[rollout.Ref]bool{},
		wake: make(chan struct{}, 1), needed: make(chan struct{}),
	}
}

// Turned takes what came of the last binding, once the proxies are being sent it. No binding may be under way.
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
		w.need.Do(func() { close(w.needed) })
	}
	w.staged = map[rollout.Ref]status{}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Run stands for election among the replicas that name the same Lease, and writes until ctx ends.
// It leaves the Lease alone until there is a status to write, so --gateway-class needs no right to it.
func (w *StatusWriter) Run(ctx context.Context, config *rest.Config, lease rollout.ID, log *zap.Logger) error {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.Timeout = 100, 200, 10*time.Second
	client, err := kube.Raw(config, schema.GroupVersion(gw.GroupVersion))
	if err != nil {
		return err
	}
	w.client, w.log = client, log.With(zap.Stringer("lease", lease))
	select {
	case <-w.needed:
	case <-ctx.Done():
	}
	return kube.Lead(ctx, config, lease.Namespace, lease.Name, w.log, w.lead)
}

func (w *StatusWriter) lead(ctx context.Context) {
	w.log.Info("this replica writes Gateway API status")
	var logged string
	w.mu.Lock()
	for ref := range w.wanted {
		w.due[ref] = true
	}
	w.mu.Unlock()
	for {
		wake := w.wake
		var again <-chan time.Time
		err := w.writeDue(ctx)
		if err == nil {
			logged = ""
		} else {
			again = time.After(retryAfter)
		}
		if isOverload(err) {
			wake = nil
		}
		if err != nil && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			w.log.Warn("cannot write Gateway API status; traffic is not affected", zap.Error(err))
		}
		select {
		case <-wake:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// writeDue leaves due what it could not write.
func (w *StatusWriter) writeDue(ctx context.Context) (first error) {
	forbidden := map[rollout.Kind]bool{}
	for _, s := range w.takeDue() {
		if !forbidden[s.doc.Kind] && !isOverload(first) {
			err := w.write(ctx, s)
			if err == nil {
				continue
			}
			if first == nil || isOverload(err) {
				first = err
			}
			forbidden[s.doc.Kind] = apierrors.IsForbidden(err)
		}
		w.mu.Lock()
		w.due[s.doc.Ref] = true
		w.mu.Unlock()
	}
	return first
}

// isOverload reports an API server that should be left alone for a while.
func isOverload(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err)
}

// takeDue is sorted, so that the same failure is the first each time.
func (w *StatusWriter) takeDue() (due []status) {
	w.mu.Lock()
	for ref := range w.due {
		if s, ok := w.wanted[ref]; ok {
			due = append(due, s)
		}
	}
	w.due = map[rollout.Ref]bool{}
	w.mu.Unlock()
	slices.SortFunc(due, func(a, b status) int { return ageOf(a.doc).compare(ageOf(b.doc)) })
	return due
}

// write asks the API server only if the status that was watched is not as wanted.
func (w *StatusWriter) write(ctx context.Context, s status) error {
	doc := s.doc
	changed, err := s.want.over(doc.Status, doc.Generation)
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
func (w *StatusWriter) put(ctx context.Context, doc *rollout.Document, status json.RawMessage) error {
	body, err := json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     json.RawMessage   `json:"spec"`
		Status   json.RawMessage   `json:"status"`
	}{
		metav1.TypeMeta{APIVersion: gw.GroupVersion.String(), Kind: string(doc.Kind)},
		metav1.ObjectMeta{Namespace: doc.Namespace, Name: doc.Name, ResourceVersion: doc.ResourceVersion},
		doc.Spec, status,
	})
	if err != nil {
		return err
	}
	return w.client.Put().NamespaceIfScoped(doc.Namespace, doc.Namespace != "").Resource(plurals[doc.Kind]).Name(doc.Name).SubResource("status").
		Param("fieldManager", "rollout-xds").SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
}
