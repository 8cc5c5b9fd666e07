package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	kwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/rollout-xds/rollout-xds/rollout"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 2 * time.Second
	// patience is how long a failure must last to be believed. New rights take a moment to arrive.
	patience = time.Second
	// longPatience is for what a server that is starting may wrongly say, where believing it would
	// end the process or delete objects. A CRD that is really removed loses its objects first.
	longPatience = 10 * time.Second
	pageSize     = 500
)

var errNotInstalled = errors.New("not installed")

// neededFor lets an operator tell whether a right that was left out is missed.
var neededFor = map[rollout.Kind]string{
	rollout.KindSecret:             "HTTPS listeners",
	rollout.KindEndpointSlice:      "pods that are not a Rollout's, such as a Deployment's,",
	rollout.KindNamespace:          "listeners that choose namespaces by label",
	rollout.KindPeerAuthentication: "warnings of mutual TLS",
	rollout.KindGatewayClass:       "Gateway objects",
}

// follow keeps one kind current until ctx ends.
func (c *cluster) follow(ctx context.Context, k *kind) {
	var failingSince time.Time
	var reason metav1.StatusReason
	for backoff := minBackoff; ctx.Err() == nil; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		watched, err := c.listAndWatch(ctx, k)
		if ctx.Err() != nil {
			return
		}
		if watched || failingSince.IsZero() || reason != apierrors.ReasonForError(err) {
			failingSince, reason = time.Now(), apierrors.ReasonForError(err)
		}
		if watched && time.Since(began) > maxBackoff {
			backoff = minBackoff
		}
		switch {
		case err == nil: // the watch fell too far behind, and a new list is all that is needed
		case time.Since(failingSince) < longPatience && (apierrors.IsUnauthorized(err) || errors.Is(err, errNotInstalled) && c.store.holdsAny(k)):
			c.store.interrupted(k)
		case k.Optional && errors.Is(err, errNotInstalled):
			c.store.absent(k)
			for installed := false; !installed && sleep(ctx, maxBackoff); {
				installed, _ = c.api.installed(ctx, k.Resource)
			}
			continue
		case time.Since(failingSince) < patience:
			c.store.interrupted(k)
		default:
			c.fail(k, err)
		}
		sleep(ctx, backoff)
	}
}

// fail reports a failure that has lasted. The kind keeps the objects that it has.
func (c *cluster) fail(k *kind, err error) {
	name := schema.GroupResource{Group: k.Group, Resource: k.Plural}.String()
	problem := rollout.Problem{Code: KindUnreadable, Severity: rollout.Error}
	switch {
	case errors.Is(err, errNotInstalled):
		problem.Cause = "the cluster has no CRD for " + name
		problem.Fix = "install Argo Rollouts first: https://argoproj.github.io/argo-rollouts/installation/"
	case apierrors.IsForbidden(err):
		problem.Cause = fmt.Sprintf("%s may not be read (%v)", name, err)
		problem.Fix = "grant get, list and watch on " + name + " in a ClusterRole"
		if k.Namespaced && c.api.namespace != "" {
			problem.Fix = "grant get, list and watch on " + name + " in a Role in namespace " + c.api.namespace
		} else if k.Namespaced {
			problem.Fix += ", or keep to one namespace with --namespace"
		}
		if k.Optional {
			problem.Severity = rollout.Warning
			if need := neededFor[k.Kind]; need != "" {
				problem.Cause = name + " may not be read; only " + need + " need them"
			}
			c.store.failed(k, problem, true)
			return
		}
	case apierrors.IsUnauthorized(err):
		problem.Cause = "the API server does not accept the credentials"
		problem.Fix = "renew the kubeconfig or the ServiceAccount's token"
	default:
		problem.Cause = fmt.Sprintf("%s cannot be read: %v", name, err)
		c.store.failed(k, problem, false)
		return
	}
	if everSynced := c.store.failed(k, problem, false); !everSynced {
		c.refuse(errors.New(problem.Cause + "; " + problem.Fix))
	}
}

// listAndWatch runs a reflector on the first version of the kind that the cluster serves.
func (c *cluster) listAndWatch(ctx context.Context, k *kind) (watched bool, err error) {
	quiet := logr.Discard()
	for _, version := range k.Versions {
		lw := &listWatch{cluster: c, kind: k, version: version}
		reflector := cache.NewReflectorWithOptions(lw, &item{}, kindStore{c.store, k}, cache.ReflectorOptions{
			Name: k.Plural, Logger: &quiet, Backoff: &wait.Backoff{Duration: minBackoff},
		})
		reflector.WatchListPageSize = pageSize
		if err = reflector.ListAndWatchWithContext(logr.NewContext(ctx, quiet)); lw.err != nil {
			err = lw.err
		}
		if watched = watched || lw.watched; !apierrors.IsNotFound(err) {
			break
		}
	}
	// Forbidden is also the answer for a kind that does not exist. And it is the answer to everything,
	// discovery too, from an API server that has yet to load its RBAC rules.
	if apierrors.IsForbidden(err) {
		if installed, err := c.api.installed(ctx, k.Resource); err != nil {
			return watched, errors.New("discovery failed: " + err.Error())
		} else if !installed {
			return watched, errNotInstalled
		}
	}
	if apierrors.IsNotFound(err) {
		return watched, errNotInstalled
	}
	return watched, err
}

// listWatch is a reflector's way to the API server.
type listWatch struct {
	*cluster
	cache.ListerWatcher // the methods without a context, which are not called

	kind    *kind
	version string
	watched bool
	err     error // why the last watch could not start
}

// IsWatchListSemanticsUnSupported asks for paged lists, which every version of Kubernetes has.
func (*listWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (lw *listWatch) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// Any other version may be answered from a cache that lags, and undo an abort.
	options.ResourceVersion = ""
	body, err := lw.api.request(lw.kind.Resource, lw.version, options).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return readList(body, func(raw []byte) *item {
		i := decodeItem(lw.kind.Kind, raw)
		if lw.store.holds(lw.kind, i) {
			i.object = nil // so that a second list does not build a second copy
		}
		return i
	})
}

func (lw *listWatch) WatchWithContext(ctx context.Context, options metav1.ListOptions) (kwatch.Interface, error) {
	options.Watch = true
	body, err := lw.api.request(lw.kind.Resource, lw.version, options).Stream(ctx)
	if err != nil {
		// Left to retry by itself, the reflector would resume with no sign of when it has caught up.
		lw.err = err
		return nil, errors.New("the watch did not start")
	}
	lw.watched = true
	lw.store.watching(lw.kind)
	decoder := &eventDecoder{kind: lw.kind.Kind, body: body, decoder: json.NewDecoder(body)}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return kwatch.NewStreamWatcherWithLogger(logr.Discard(), decoder, reporter), nil
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
