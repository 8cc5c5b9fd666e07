package gatewayapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// retryAfter is how long a status that could not be written waits, unless a new reading comes first.
const retryAfter = 5 * time.Second

var plurals = map[rollout.Kind]string{
	rollout.KindGatewayClass: "gatewayclasses", rollout.KindGateway: "gateways",
	rollout.KindHTTPRoute: "httproutes", rollout.KindGRPCRoute: "grpcroutes",
}

// StatusWriter writes the status of our own class's objects while this replica holds a Lease.
// Traffic never waits for it.
type StatusWriter struct {
	client dynamic.Interface
	log    *zap.Logger

	// staged is the last reading, until its outcome is known. Only the Planner's goroutine uses it.
	staged *reading

	latest atomic.Pointer[[]status]
	wake   chan struct{}
	// needed is closed by the first reading that has a status to write.
	needed chan struct{}
	need   sync.Once
}

// NewStatusWriter returns a writer to put in Options. It writes nothing until it is run.
func NewStatusWriter() *StatusWriter {
	return &StatusWriter{wake: make(chan struct{}, 1), needed: make(chan struct{})}
}

// Turned takes what came of the last reading, once the proxies are being sent it. It is called on the Planner's goroutine.
func (w *StatusWriter) Turned(served []rollout.Gateway) {
	if w.staged != nil {
		w.set(w.staged.outcome(served))
		w.staged = nil
	}
}

func (w *StatusWriter) set(statuses []status) {
	w.latest.Store(&statuses)
	if len(statuses) > 0 {
		w.need.Do(func() { close(w.needed) })
	}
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
	client, err := dynamic.NewForConfig(config)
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
	var settled memo[*rollout.Document, *status]
	for {
		var again <-chan time.Time
		if err := w.writeAll(ctx, *w.latest.Load(), &settled); err == nil {
			logged = ""
		} else if again = time.After(retryAfter); err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			w.log.Warn("cannot write Gateway API status; traffic is not affected", zap.Error(err))
		}
		select {
		case <-w.wake:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// writeAll passes over what is settled: the status last found or made right for that version of the object.
func (w *StatusWriter) writeAll(ctx context.Context, statuses []status, settled *memo[*rollout.Document, *status]) (first error) {
	defer settled.sweep()
	forbidden := map[rollout.Kind]bool{}
	for _, s := range statuses {
		last := settled.get(s.doc, func(*rollout.Document) *status { return new(status) })
		if forbidden[s.doc.Kind] || reflect.DeepEqual(last.want, s.want) {
			continue
		}
		*last = s
		if err := w.write(ctx, s); err != nil {
			*last, first, forbidden[s.doc.Kind] = status{}, cmp.Or(first, err), apierrors.IsForbidden(err)
		}
	}
	return first
}

// write asks the API server only if the status that was watched is not as wanted.
func (w *StatusWriter) write(ctx context.Context, s status) error {
	if changed, err := s.want.over(s.doc.Status, s.doc.Generation); changed == nil && err == nil {
		return nil
	}
	objects := w.client.Resource(schema.GroupVersion(gw.GroupVersion).WithResource(plurals[s.doc.Kind])).Namespace(s.doc.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := objects.Get(ctx, s.doc.Name, metav1.GetOptions{}, "status")
		if err != nil || string(live.GetUID()) != s.doc.UID || live.GetGeneration() != s.doc.Generation {
			return err // A newer spec brings a reading of its own.
		}
		stored, err := json.Marshal(live.Object["status"])
		if err != nil {
			return err
		}
		changed, err := s.want.over(stored, s.doc.Generation)
		if changed == nil {
			return err
		}
		live.Object["status"] = changed
		_, err = objects.UpdateStatus(ctx, live, metav1.UpdateOptions{FieldManager: "rollout-xds"})
		return err
	})
	if err == nil || apierrors.IsNotFound(err) || errors.Is(err, context.Canceled) {
		return nil
	}
	return fmt.Errorf("%s: %w", s.doc.Ref, err)
}
