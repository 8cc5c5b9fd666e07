package watch

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// rereadEvery bounds the age of a certificate that no watch follows.
const rereadEvery = time.Minute

// secretSink is a Sink that can tell which Secrets its listeners name.
type secretSink interface{ Secrets() []rollout.ID }

// readSecretsByName stands in for the watch while that fails. One Secret that cannot be decrypted
// fails every list and watch of them, but not a get of another.
func (c *cluster) readSecretsByName(ctx context.Context, k *kind, sink secretSink) {
	due := map[rollout.ID]time.Time{}
	pace := backoff{limit: maxBackoff}
	for sleep(ctx, reviewEvery) {
		if !c.store.isFailing(k) {
			clear(due)
			continue
		}
		wanted := sink.Secrets()
		maps.DeleteFunc(due, func(_ rollout.ID, at time.Time) bool { return time.Now().After(at) })
		for _, id := range wanted {
			if _, recent := due[id]; recent {
				continue
			}
			err := c.readSecret(c.link.await(ctx), k, id)
			// An internal error or a denial is that Secret's own, and must not delay the others.
			own := statusCode(err) == http.StatusInternalServerError || apierrors.IsForbidden(err)
			if err == nil || own && retryAfter(err) == 0 {
				due[id] = time.Now().Add(rereadEvery)
			} else if !sleep(ctx, pace.next(time.Now(), err)) {
				return
			}
		}
	}
}

func (c *cluster) readSecret(session context.Context, k *kind, id rollout.ID) error {
	edits := c.store.editsOf(k)
	var found *item
	// A watch would not see a Secret of another namespace either.
	if c.api.namespace == "" || c.api.namespace == id.Namespace {
		request := c.api.live.get(k.Resource, "v1", id.Namespace, metav1.ListOptions{}).Name(id.Name)
		var raw json.RawMessage
		// A request with an error of its own has a name that no Secret can have.
		if err := fetch(session, request, &raw); err == nil {
			found = decodeItem(k.Kind, raw)
		} else if !apierrors.IsNotFound(err) && request.Error() == nil {
			return err
		}
	}
	c.store.readByName(k, id, found, edits)
	return nil
}

func (s *store) editsOf(k *kind) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return k.edits
}

// readByName takes a Secret, or with nil its absence, unless a list or an event may have overtaken it.
func (s *store) readByName(k *kind, id rollout.ID, found *item, edits int) {
	s.restate(k, func(batch *Batch) {
		if k.state != failing || k.edits != edits {
			return
		}
		if found == nil {
			s.drop(batch, k, id)
		} else {
			s.put(batch, k, found)
		}
		k.missing = slices.DeleteFunc(k.missing, func(other rollout.ID) bool { return other == id })
		if _, held := k.versions[id]; !held {
			k.missing = append(k.missing, id)
			slices.SortFunc(k.missing, rollout.ID.Compare)
		}
	})
}
