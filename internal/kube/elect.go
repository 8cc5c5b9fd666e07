package kube

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

const (
	// leaseFor is how long a Lease must go without renewal before another may take it.
	leaseFor = 15 * time.Second
	// leadFor is how long a leader goes on after its last renewal began. It ends well before leaseFor.
	leadFor    = 10 * time.Second
	renewEvery = 2 * time.Second
)

type election struct {
	client                    *rest.RESTClient
	namespace, name, identity string
	// version is the Lease's resourceVersion, and firstSeen is when we first read that. The Lease's own
	// renewTime is not used, as clocks may disagree.
	version   string
	firstSeen time.Time
}

// Lead runs lead whenever this process holds the Lease, and ends its context when that may no longer
// be so. When ctx ends it gives the Lease up and returns.
func Lead(
	ctx context.Context, config *rest.Config, namespace, name string, log *zap.Logger, lead func(context.Context),
) error {
	client, err := leases(config)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // Only a hint for people: the rest makes the identity unique.
	identity := host + "_" + strings.ToLower(rand.Text())
	e := &election{client: client, namespace: namespace, name: name, identity: identity}
	lastLogged := ""
	for ctx.Err() == nil {
		began := time.Now()
		won, err := e.claim(ctx, e.identity)
		if won {
			e.serveTerm(ctx, began, lead)
		} else if err != nil && ctx.Err() == nil && err.Error() != lastLogged {
			lastLogged = err.Error()
			log.Warn("cannot stand for election", zap.Error(err))
		}
		pause(ctx)
	}
	return nil
}

// serveTerm runs lead and renews the Lease, until ctx ends or no renewal has succeeded for leadFor.
// began is when the winning claim was sent.
func (e *election) serveTerm(ctx context.Context, began time.Time, lead func(context.Context)) {
	term, end := context.WithCancel(ctx)
	defer end()
	expiry := time.AfterFunc(leadFor-time.Since(began), end)
	defer expiry.Stop()
	var leader sync.WaitGroup
	leader.Go(func() { lead(term) })
	for {
		pause(term)
		if term.Err() != nil {
			break
		}
		began := time.Now()
		if won, _ := e.claim(term, e.identity); won {
			expiry.Reset(leadFor - time.Since(began))
		}
	}
	leader.Wait()
	if ctx.Err() != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
		defer cancel()
		_, _ = e.claim(last, "") // If this fails, the Lease runs out by itself.
	}
}

// claim writes a holder into the Lease, if that is missing, free, ours or out of date. Of two who try at once,
// the API server lets one win.
func (e *election) claim(ctx context.Context, holder string) (won bool, err error) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: e.name}}
	write := e.client.Put().Name(e.name)
	err = e.client.Get().Namespace(e.namespace).Resource("leases").Name(e.name).Do(ctx).Into(lease)
	if apierrors.IsNotFound(err) {
		write = e.client.Post()
	} else if err != nil {
		return false, err
	}
	if lease.ResourceVersion != e.version {
		e.version = lease.ResourceVersion
		e.firstSeen = time.Now()
	}
	current := ptr.Deref(lease.Spec.HolderIdentity, "")
	heldByAnother := current != "" && current != e.identity
	if heldByAnother && time.Since(e.firstSeen) < leaseFor {
		return false, nil
	}
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &holder,
		LeaseDurationSeconds: new(int32(leaseFor.Seconds())),
		RenewTime:            new(metav1.NowMicro()),
	}
	err = write.Namespace(e.namespace).Resource("leases").Body(lease).Do(ctx).Error()
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return false, nil
	}
	return err == nil, err
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(renewEvery):
	}
}
