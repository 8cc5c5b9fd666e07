package watch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// The Problems of a cluster.
const (
	APIServerUnreachable rollout.Code = "APIServerUnreachable"
	KindUnreadable       rollout.Code = "KindUnreadable"
	ObjectUndecodable    rollout.Code = "ObjectUndecodable"
)

// A frozen API server keeps its watches open and silent, so only a request shows it.
const (
	probeEvery   = time.Second
	probeTimeout = 4 * time.Second
)

// Cluster watches an API server: one namespace, or all if namespace is empty. It needs only the
// rights to list and watch, and waits for a server that cannot be reached.
func Cluster(cfg *rest.Config, namespace string, log *zap.Logger) Source {
	return func(parent context.Context, sink Sink) error {
		api, err := newAPI(cfg, namespace)
		if err != nil {
			return fmt.Errorf("cannot use the kubeconfig: %w", err)
		}
		ctx, refuse := context.WithCancelCause(parent)
		defer refuse(nil)
		c := &cluster{api: api, store: newStore(sink), refuse: refuse}
		for backoff := minBackoff; ctx.Err() == nil; backoff = min(2*backoff, probeEvery) {
			if err = c.probe(ctx); err == nil {
				log.Info("connected to the API server", zap.String("server", cfg.Host))
				backoff, err = minBackoff, c.session(ctx)
			}
			api.dialer.CloseAll() // a dead connection would be used again
			if ctx.Err() == nil {
				c.store.cutOff(fmt.Sprintf("the API server at %s does not answer: %v", cfg.Host, brief(err)))
				sleep(ctx, backoff)
			}
		}
		if parent.Err() != nil {
			return nil
		}
		return context.Cause(ctx)
	}
}

type cluster struct {
	api    *api
	store  *store
	refuse func(error) // ends a source that cannot start
}

// session lists and follows every kind for as long as the API server answers.
func (c *cluster) session(ctx context.Context) error {
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, k := range c.store.kinds {
		followers.Go(func() { c.follow(ctx, k) })
	}
	for sleep(ctx, probeEvery) {
		if err := c.probe(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// probe reads one Service that does not exist, which is cheap and needs the server's storage too.
// A refusal is an answer.
func (c *cluster) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	services := rollout.Resource{Plural: "services", Namespaced: true}
	request := c.api.request(services, "v1", metav1.ListOptions{FieldSelector: "metadata.name=rollout-xds.probe"})
	if c.api.namespace == "" {
		request.Namespace(metav1.NamespaceDefault)
	}
	err := request.Do(ctx).Error()
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.Status().Code < http.StatusInternalServerError {
		return nil
	}
	return err
}

// brief drops the URL and the local port, which would make each attempt a new Problem.
func brief(err error) error {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner
	}
	return err
}
