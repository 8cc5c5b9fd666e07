package watch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// The Problems of a cluster.
const (
	APIServerUnreachable rollout.Code = "APIServerUnreachable"
	KindUnreadable       rollout.Code = "KindUnreadable"
	ObjectUndecodable    rollout.Code = "ObjectUndecodable"
)

// reviewEvery is how often the kinds' deadlines are looked at.
const reviewEvery = 500 * time.Millisecond

// Cluster watches an API server: one namespace, or all if namespace is empty. It needs only the
// rights to list and watch, and waits for a server that cannot be reached.
func Cluster(cfg *rest.Config, namespace string, log *zap.Logger) Source {
	return func(parent context.Context, sink Sink) error {
		api, err := newAPI(cfg, namespace)
		if err != nil {
			return fmt.Errorf("cannot use the kubeconfig: %w", err)
		}
		defer api.live.dialer.CloseAll()
		defer api.bulk.dialer.CloseAll()
		ctx, refuse := context.WithCancelCause(parent)
		defer refuse(nil)
		c := &cluster{
			api: api, store: newStore(sink), link: newLink(), rechecks: rechecks{next: make(chan struct{})},
			host: cfg.Host, log: log, refuse: refuse,
		}
		c.run(ctx)
		if parent.Err() != nil {
			return nil
		}
		return context.Cause(ctx)
	}
}

type cluster struct {
	api      *api
	store    *store
	link     *link
	rechecks rechecks
	// listing counts the pages that are being read.
	listing atomic.Int32

	host   string
	log    *zap.Logger
	refuse func(error) // ends a source that cannot start
}

func (c *cluster) run(ctx context.Context) {
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() { c.monitor(ctx) })
	parts.Go(func() { c.rechecks.run(ctx) })
	for _, k := range c.store.kinds {
		f := &follower{cluster: c, kind: k, backoff: backoff{limit: maxBackoff}}
		parts.Go(func() { f.run(ctx) })
		if sink, ok := c.store.sink.(secretSink); ok && k.Kind == rollout.KindSecret {
			parts.Go(func() { c.readSecretsByName(ctx, k, sink) })
		}
	}
	for sleep(ctx, reviewEvery) {
		c.store.review(time.Now(), c.link.patience())
	}
}
