package admin

import (
	"encoding/json"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// noticeLife outlasts two of Argo's retries, at each of which the plugin renews its Notice.
const noticeLife = 25 * time.Second

// notices holds the plugin's latest Notice on each held Rollout. Only reports depend on it.
type notices struct {
	mu     sync.Mutex
	latest map[input.ID]storedNotice
}

type storedNotice struct {
	gate.Notice
	until time.Time
}

func (n *notices) put(id input.ID, notice gate.Notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(n.latest, func(_ input.ID, old storedNotice) bool { return now.After(old.until) })
	n.latest[id] = storedNotice{notice, now.Add(noticeLife)}
}

// of returns a Rollout's Notice, which is zero if there is none or it has expired.
func (n *notices) of(id input.ID) gate.Notice {
	n.mu.Lock()
	defer n.mu.Unlock()
	if stored, ok := n.latest[id]; ok && time.Now().Before(stored.until) {
		return stored.Notice
	}
	return gate.Notice{}
}

func (s *Server) putNotice(w http.ResponseWriter, r *http.Request) {
	var notice gate.Notice
	id := RolloutID(r)
	if err := json.NewDecoder(r.Body).Decode(&notice); err != nil {
		WriteError(w, http.StatusBadRequest, "the body is not a notice: "+err.Error())
		return
	}
	if s.loop.Rollout(id) == nil {
		WriteNotServed(w, id)
		return
	}
	s.notices.put(id, notice)
	WriteJSON(w, struct{}{})
}
