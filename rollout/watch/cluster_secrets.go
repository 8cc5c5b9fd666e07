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

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// rereadEvery bounds the age of a certificate that no watch follows.
const rereadEvery = time.Minute

// secretSink is a Sink that can tell which Secrets its listeners name.
type secretSink interface{ Secrets() []input.ID }

// readSecretsByName gets the Secrets that are in use one by one, while their watch fails. One Secret
// that cannot be decrypted fails every list and watch of them, but not a get of another.
func (c *cluster) readSecretsByName(ctx context.Context, k *watchedKind, sink secretSink) {
	due := map[input.ID]time.Time{} // when to read each Secret again
	pace := backoff{limit: maxBackoff}
	for sleep(ctx, reviewEvery) {
		if !c.store.isFailing(k) {
			clear(due)
			continue
		}
		wanted := sink.Secrets()
		maps.DeleteFunc(due, func(_ input.ID, at time.Time) bool { return time.Now().After(at) })
		for _, id := range wanted {
			if _, recent := due[id]; recent {
				continue
			}
			err := c.readSecret(c.health.await(ctx), k, id)
			if err == nil || concernsOneSecret(err) {
				due[id] = time.Now().Add(rereadEvery)
			} else if !sleep(ctx, pace.next(time.Now(), err)) {
				return
			}
		}
	}
}

// concernsOneSecret is true of an error that is no reason to delay the reads of other Secrets.
func concernsOneSecret(err error) bool {
	if retryAfter(err) != 0 {
		return false
	}
	return statusCode(err) == http.StatusInternalServerError || apierrors.IsForbidden(err)
}

func (c *cluster) readSecret(session context.Context, k *watchedKind, id input.ID) error {
	edits := c.store.editsOf(k)
	var found *item
	// A watch would not see a Secret of another namespace either.
	if c.api.namespace == "" || c.api.namespace == id.Namespace {
		request := c.api.live.get(k.Resource, "v1", id.Namespace, metav1.ListOptions{}).Name(id.Name)
		var raw json.RawMessage
		err := fetch(session, request, &raw)
		// client-go refuses to build a request for a name that no Secret can have.
		invalidName := request.Error() != nil
		if err == nil {
			found = decodeItem(k.Kind, raw)
		} else if !apierrors.IsNotFound(err) && !invalidName {
			return err
		}
	}
	c.store.applyReadByName(k, id, found, edits)
	return nil
}

func (s *store) editsOf(k *watchedKind) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return k.edits
}

// applyReadByName records a Secret, or its absence if found is nil. edits is the kind's count from
// before the read: if a list or an event has come since, the read may be stale, and is dropped.
func (s *store) applyReadByName(k *watchedKind, id input.ID, found *item, edits int) {
	s.changeKind(k, func(batch *Batch) {
		if k.state != failing || k.edits != edits {
			return
		}
		if found == nil {
			s.drop(batch, k, id)
		} else {
			s.put(batch, k, found)
		}
		k.missing = slices.DeleteFunc(k.missing, func(other input.ID) bool { return other == id })
		if _, exists := k.resourceVersions[id]; !exists {
			k.missing = append(k.missing, id)
			slices.SortFunc(k.missing, input.ID.Compare)
		}
	})
}
