package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// MaxWait is the longest that one call may wait.
const MaxWait = 5 * time.Minute

// Question asks a replica to wait until its proxies have a version of a Rollout, or a later one.
type Question struct {
	input.ID
	UID             string
	ResourceVersion string
	// Pods also waits until a canary that should get traffic has a ready pod.
	Pods    bool
	Timeout time.Duration
}

// Answer is how far one replica had come when it stopped waiting.
type Answer struct {
	Replica Replica `json:"replica"`
	// Rollout is nil unless the replica has seen the version that was asked for.
	Rollout *traffic.State `json:"rollout,omitempty"`
	// Proxies are those of the Rollout's gateways, each with what it lacks of that Rollout alone.
	// If Rollout is nil, they are all of the replica's.
	Proxies []xds.ProxyState `json:"proxies"`
}

func (q Question) query() url.Values {
	return url.Values{
		"uid":             {q.UID},
		"resourceVersion": {q.ResourceVersion},
		"pods":            {strconv.FormatBool(q.Pods)},
		"timeout":         {q.Timeout.String()},
	}
}

func parseQuestion(r *http.Request) (Question, error) {
	query := r.URL.Query()
	q := Question{
		ID:              RolloutID(r),
		UID:             query.Get("uid"),
		ResourceVersion: query.Get("resourceVersion"),
		Pods:            query.Get("pods") == "true",
	}
	if !validVersion(q.ResourceVersion) {
		return q, fmt.Errorf("resourceVersion %q is not a positive decimal number", q.ResourceVersion)
	}
	if text := query.Get("timeout"); text != "" {
		timeout, err := time.ParseDuration(text)
		if err != nil || timeout < 0 || timeout > MaxWait {
			return q, fmt.Errorf("timeout %q is not a duration from 0s to %s", text, MaxWait)
		}
		q.Timeout = timeout
	}
	return q, nil
}

// isMetBy reports whether a state is of the Rollout that was asked about, at that version or a later one.
func (q Question) isMetBy(state *traffic.State) bool {
	sameObject := q.UID == "" || state.UID == q.UID
	return sameObject && CompareVersions(state.ResourceVersion, q.ResourceVersion) >= 0
}

// wait answers a Question. It waits first for the replica to see the version, and then for the proxies' ACKs.
func (s *Server) wait(w http.ResponseWriter, r *http.Request) {
	q, err := parseQuestion(r)
	if err != nil {
		WriteError(w, http.StatusBadRequest, err.Error())
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), q.Timeout)
	defer cancel()

	answer := Answer{Rollout: s.awaitState(ctx, q)}
	if answer.Rollout != nil {
		answer.Proxies = s.loop.Confirm(ctx, answer.Rollout)
	} else {
		answer.Proxies = s.loop.Proxies()
	}
	answer.Proxies = gate.NewFleet(answer.Proxies).Proxies
	answer.Replica = s.self(r)
	WriteJSON(w, answer)
}

// awaitState returns the Rollout once this replica has seen the version, and the pods if those are asked for.
// When time runs out or the replica is cut off, it returns what there is: nil, or a state that lacks pods.
func (s *Server) awaitState(ctx context.Context, q Question) *traffic.State {
	for {
		changed := s.loop.Changed()
		state := s.loop.Rollout(q.ID)
		if state != nil && !q.isMetBy(state) {
			state = nil
		}
		awaitsPods := state != nil && q.Pods && gate.AwaitsPods(state)
		if state != nil && !awaitsPods {
			return state
		}
		if ctx.Err() != nil || !s.loop.Ready() {
			return state
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
