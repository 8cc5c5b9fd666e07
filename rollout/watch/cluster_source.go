package watch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// The Problems of a cluster.
const (
	APIServerUnreachable input.Code = "APIServerUnreachable"
	KindUnreadable       input.Code = "KindUnreadable"
	ObjectUndecodable    input.Code = "ObjectUndecodable"
)

// reviewEvery is how often the store looks for kinds that have taken too long.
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
		ctx, cancel := context.WithCancelCause(parent)
		defer cancel(nil)
		c := &cluster{
			api:       api,
			store:     newStore(sink),
			health:    newHealth(),
			rechecks:  rechecks{next: make(chan struct{})},
			host:      cfg.Host,
			log:       log,
			failStart: cancel,
		}
		c.run(ctx)
		if parent.Err() != nil {
			return nil
		}
		return context.Cause(ctx)
	}
}

// cluster is what the goroutines of one Cluster source share.
type cluster struct {
	api      *api
	store    *store
	health   *health
	rechecks rechecks
	// pagesInFlight counts the list requests under way. An outage leaves their connection open.
	pagesInFlight atomic.Int32

	host string
	log  *zap.Logger
	// failStart makes the Source return the error.
	failStart func(error)
}

func (c *cluster) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.monitor(ctx) })
	wg.Go(func() { c.rechecks.run(ctx) })
	for _, k := range c.store.kinds {
		f := &follower{cluster: c, kind: k, backoff: backoff{limit: maxBackoff}}
		wg.Go(func() { f.run(ctx) })
		if sink, ok := c.store.sink.(secretSink); ok && k.Kind == input.KindSecret {
			wg.Go(func() { c.readSecretsByName(ctx, k, sink) })
		}
	}
	for sleep(ctx, reviewEvery) {
		c.store.review(time.Now(), c.health.answerTimeout())
	}
}
