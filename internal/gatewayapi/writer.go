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
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// retryAfter is how long a status that could not be written waits.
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
	w.mu.Lock()
	for ref := range w.wanted {
		w.due[ref] = true
	}
	w.mu.Unlock()
	for {
		// After a failure all that is due is tried again, so no new change may cut that wait short.
		wake := w.wake
		var again <-chan time.Time
		err := w.writeDue(ctx)
		if err == nil {
			logged = ""
		} else {
			wake = nil
			again = time.After(retryAfter)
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
		if !forbidden[s.doc.Kind] {
			err := w.write(ctx, s)
			if err == nil {
				continue
			}
			first = cmp.Or(first, err)
			forbidden[s.doc.Kind] = apierrors.IsForbidden(err)
		}
		w.mu.Lock()
		w.due[s.doc.Ref] = true
		w.mu.Unlock()
	}
	return first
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
