package admin

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// talliesParam keeps the Tallies in a report, for a client that will merge it with others.
const talliesParam = "tallies"

// tallyList is the answer of /v1/tallies: one replica's guarded updates.
type tallyList struct {
	Rollouts []tallied `json:"rollouts"`
}

type tallied struct {
	input.ID
	ResourceVersion string         `json:"resourceVersion,omitempty"`
	Aborted         bool           `json:"aborted"`
	Guard           *traffic.Guard `json:"guard"`
	// Tally is nil if the replica has heard of no try.
	Tally *guard.Tally `json:"tally,omitempty"`
}

// Judged is the verdict on one version of a Rollout.
type Judged struct {
	input.ID
	ResourceVersion string
	// Trial is nil after an abort.
	Trial *traffic.Trial
	*guard.Verdict
}

func (s *Server) serveTallies(w http.ResponseWriter, r *http.Request) {
	// Peers always ask for the local tallies.
	if !r.URL.Query().Has(localParam) {
		s.pluginAsked.Store(new(time.Now()))
	}
	var only input.ID
	only.Namespace, only.Name, _ = strings.Cut(r.URL.Query().Get("rollout"), "/")
	WriteJSON(w, s.ownTallies(only))
}

// ownTallies covers all Rollouts if only is zero. A replica that is out of sync lists none.
func (s *Server) ownTallies(only input.ID) tallyList {
	list := tallyList{Rollouts: []tallied{}}
	if !s.loop.Ready() {
		return list
	}
	for _, state := range s.guardedUpdates(only) {
		list.Rollouts = append(list.Rollouts, tallied{
			ID:              state.ID,
			ResourceVersion: state.ResourceVersion,
			Aborted:         state.Aborted,
			Guard:           state.Guard,
			Tally:           s.tallyOf(state),
		})
	}
	return list
}

func (s *Server) guardedUpdates(only input.ID) []*traffic.State {
	inUpdate := func(state *traffic.State) bool {
		return state != nil && state.Guard != nil && (state.Guard.Trial != nil || state.Aborted)
	}
	if only == (input.ID{}) {
		return s.loop.RolloutsWhere(inUpdate)
	}
	if state := s.loop.Rollout(only); inUpdate(state) {
		return []*traffic.State{state}
	}
	return nil
}

func (s *Server) tallyOf(state *traffic.State) *guard.Tally {
	if state.Guard == nil || s.options.Tally == nil {
		return nil
	}
	return s.options.Tally(state.ID)
}

// Verdicts judges one Rollout, or all if only is zero, by the tallies of this replica and its peers.
func (s *Server) Verdicts(ctx context.Context, only input.ID) []Judged {
	own := s.ownTallies(only)
	if len(own.Rollouts) == 0 {
		return nil
	}
	query := url.Values{}
	if only != (input.ID{}) {
		query.Set("rollout", only.String())
	}
	peers := askPeers[tallyList](ctx, s, talliesRoute.Path(), query)
	return judgeAll(append(peers, Reply[tallyList]{Value: own}))
}

// Verdicts judges every guarded update by the tallies of the replicas that answer. It does not ask those in skip.
func (c *Client) Verdicts(ctx context.Context, skip []string) []Judged {
	req := request{method: talliesRoute.method(), path: talliesRoute.Path()}
	return judgeAll(oncePerReplica(sendToAll[tallyList](ctx, c, req, skip)))
}

// judgeAll goes by the latest version of each Rollout. A replica that failed adds no evidence, and is no error.
func judgeAll(replies []Reply[tallyList]) []Judged {
	latest := map[input.ID]tallied{}
	tallies := map[input.ID][]guard.Tally{}
	for _, reply := range replies {
		for _, r := range reply.Value.Rollouts {
			if CompareVersions(r.ResourceVersion, latest[r.ID].ResourceVersion) >= 0 {
				latest[r.ID] = r
			}
			if r.Tally != nil {
				tallies[r.ID] = append(tallies[r.ID], *r.Tally)
			}
		}
	}
	var all []Judged
	for _, id := range slices.SortedFunc(maps.Keys(latest), input.ID.Compare) {
		r := latest[id]
		if verdict := guard.Judge(r.Guard, r.Aborted, tallies[id]); verdict != nil {
			all = append(all, Judged{ID: id, ResourceVersion: r.ResourceVersion, Trial: r.Guard.Trial, Verdict: verdict})
		}
	}
	return all
}

// judge gives a merged Rollout the tallies of all its views, and its verdict.
func (r *Rollout) judge(views []view) {
	if r.Guard == nil {
		return
	}
	r.Tallies = map[string]guard.Tally{}
	for _, v := range views {
		maps.Copy(r.Tallies, v.Tallies)
	}
	r.Verdict = guard.Judge(r.Guard, r.Aborted, slices.Collect(maps.Values(r.Tallies)))
}

func (r Report) withoutTallies() Report {
	for i := range r.Rollouts {
		r.Rollouts[i].Tallies = nil
	}
	return r
}
