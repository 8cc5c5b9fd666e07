package admin

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// noticeLife outlasts two of Argo's retries, at each of which the plugin renews its Notice.
const noticeLife = 25 * time.Second

// notices holds the plugin's latest word on each held Rollout. Only reports depend on it.
type notices struct {
	mu     sync.Mutex
	latest map[rollout.ID]heardNotice
}

type heardNotice struct {
	gate.Notice
	until time.Time
}

func (n *notices) put(id rollout.ID, notice gate.Notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(n.latest, func(_ rollout.ID, old heardNotice) bool { return now.After(old.until) })
	n.latest[id] = heardNotice{notice, now.Add(noticeLife)}
}

// of is zero if there is none.
func (n *notices) of(id rollout.ID) gate.Notice {
	n.mu.Lock()
	defer n.mu.Unlock()
	if heard, ok := n.latest[id]; ok && time.Now().Before(heard.until) {
		return heard.Notice
	}
	return gate.Notice{}
}

func (s *Server) putNotice(w http.ResponseWriter, r *http.Request) {
	var notice gate.Notice
	id := pathID(r)
	if err := json.NewDecoder(r.Body).Decode(&notice); err != nil {
		WriteError(w, http.StatusBadRequest, "the body is not a notice: "+err.Error())
		return
	}
	if s.loop.Rollout(id) == nil {
		WriteError(w, http.StatusNotFound, fmt.Sprintf("Rollout %s is not served", id))
		return
	}
	s.notices.put(id, notice)
	WriteJSON(w, struct{}{})
}
