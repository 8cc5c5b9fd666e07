package watch

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// maxRecheck, with jitter, finds a new right or CRD within 30 s.
const maxRecheck = 15 * time.Second

// rechecks tells the kinds that are absent or denied when to ask again. They ask together, so that they
// share the answers of discovery, and so that no object is found long before those that go with it.
type rechecks struct {
	mu   sync.Mutex
	next chan struct{} // closed at the next recheck
}

func (r *rechecks) run(ctx context.Context) {
	pace := backoff{limit: maxRecheck}
	for sleep(ctx, pace.next(time.Now(), nil)) {
		r.mu.Lock()
		close(r.next)
		r.next = make(chan struct{})
		r.mu.Unlock()
	}
}

// await waits for the next recheck. It reports false if ctx ended first.
func (r *rechecks) await(ctx context.Context) bool {
	r.mu.Lock()
	next := r.next
	r.mu.Unlock()
	select {
	case <-next:
		return true
	case <-ctx.Done():
		return false
	}
}

type discoveryCache struct {
	mu     sync.Mutex
	byPath map[string]discovery
}

// discovery is the answer for /apis, which has Groups, or for a group's version, which has Resources.
type discovery struct {
	Groups    []metav1.APIGroup    `json:"groups"`
	Resources []metav1.APIResource `json:"resources"`

	err     error
	expires time.Time
}

// installed asks discovery, which every account may read, whether the cluster has a kind.
func (a *api) installed(ctx context.Context, r input.Resource) (bool, error) {
	all := a.discover(ctx, "/apis")
	if all.err != nil {
		return false, all.err
	}
	if r.Group == "" {
		return true, nil
	}
	if !slices.ContainsFunc(all.Groups, func(g metav1.APIGroup) bool { return g.Name == r.Group }) {
		return false, nil
	}
	for _, version := range r.Versions {
		group := a.discover(ctx, groupPath(r, version))
		found := slices.ContainsFunc(group.Resources, func(x metav1.APIResource) bool { return x.Name == r.Plural })
		if found || group.err != nil {
			return found, group.err
		}
	}
	return false, nil
}

// discover shares an answer, or a failure, among the kinds that ask at about the same time.
func (a *api) discover(ctx context.Context, path string) discovery {
	a.discovery.mu.Lock()
	defer a.discovery.mu.Unlock()
	if d := a.discovery.byPath[path]; time.Now().Before(d.expires) {
		return d
	}
	var d discovery
	if err := fetch(ctx, a.live.client.Get().AbsPath(path), &d); !apierrors.IsNotFound(err) {
		d.err = err
	}
	if ctx.Err() != nil {
		return d // Do not cache a cancellation: the next session would get it.
	}
	d.expires = time.Now().Add(max(minBackoff/2, retryAfter(d.err)))
	if a.discovery.byPath == nil {
		a.discovery.byPath = map[string]discovery{}
	}
	a.discovery.byPath[path] = d
	return d
}

// allowed asks whether a kind may be listed and watched. Every account may ask that, and unlike a
// refused list it leaves no denial in the audit log.
func (a *api) allowed(ctx context.Context, r input.Resource) (bool, error) {
	for _, verb := range []string{"list", "watch"} {
		var review authorizationv1.SelfSubjectAccessReview
		review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: verb, Group: r.Group, Resource: r.Plural}
		if r.Namespaced {
			review.Spec.ResourceAttributes.Namespace = a.namespace
		}
		body, err := json.Marshal(review)
		if err != nil {
			return false, err
		}
		request := a.live.client.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").
			SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
		if err := fetch(ctx, request, &review); err != nil || !review.Status.Allowed {
			return false, err
		}
	}
	return true, nil
}
