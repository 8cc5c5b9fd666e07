package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// beforeReads calls hook before each GET.
type beforeReads struct {
	next http.RoundTripper
	hook func(context.Context) error
}

func (b beforeReads) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		if err := b.hook(r.Context()); err != nil {
			return nil, err
		}
	}
	return b.next.RoundTrip(r)
}

func TestElectionWaitsUntilTheHolderGivesTheLeaseUp(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Apply("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: status}, spec: {holderIdentity: rival}}")
	leases := ns.Cluster.Core.CoordinationV1().Leases(ns.Name)
	patch := func(ctx context.Context, field, value string) error {
		_, err := leases.Patch(
			ctx,
			"status",
			types.MergePatchType,
			fmt.Appendf(nil, `{"spec": {%q: %q}}`, field, value),
			metav1.PatchOptions{},
		)
		return err
	}
	holder := func() string {
		lease, err := leases.Get(t.Context(), "status", metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		return *lease.Spec.HolderIdentity
	}

	// Each attempt finds the Lease just renewed, so it cannot run out, however slow the machine.
	var attempts atomic.Int32
	renew := func(ctx context.Context) error {
		attempts.Add(1)
		return patch(ctx, "renewTime", time.Now().Format(metav1.RFC3339Micro))
	}
	config := rest.CopyConfig(ns.Cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return beforeReads{next: next, hook: renew} })

	var led atomic.Bool
	lead := func(term context.Context) {
		led.Store(true)
		<-term.Done()
	}
	var candidate sync.WaitGroup
	t.Cleanup(candidate.Wait)
	candidate.Go(func() {
		if err := kube.Lead(t.Context(), config, ns.Name, "status", zap.NewNop(), lead); err != nil {
			t.Error(err)
		}
	})

	// A second attempt shows that the first is over.
	lab.Until(t, "the candidate to try twice", func() bool { return attempts.Load() >= 2 || led.Load() })
	if led.Load() {
		t.Fatal("the candidate led while its rival held the Lease")
	}
	if got := holder(); got != "rival" {
		t.Fatalf("the Lease went from the rival to %q", got)
	}

	if err := patch(t.Context(), "holderIdentity", ""); err != nil {
		t.Fatal(err)
	}
	lab.Until(t, "the candidate to lead", led.Load)
	if holder() == "" {
		t.Error("the candidate leads, and has not taken the Lease")
	}
}
