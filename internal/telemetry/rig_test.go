package telemetry

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// replica is a Meter and its API over States that the test sets.
type replica struct {
	*Meter
	t        *testing.T
	server   *admin.Server
	cutOff   bool
	states   []*traffic.State
	problems []input.Problem
	proxies  []xds.ProxyState
	trials   *Trials
	// requests counts the ids given out.
	requests int
}

func (r *replica) Ready() bool                                              { return !r.cutOff }
func (*replica) ServingSince() time.Time                                    { return time.Time{} }
func (r *replica) Rollouts() []*traffic.State                               { return r.states }
func (r *replica) Problems() []input.Problem                                { return r.problems }
func (r *replica) Proxies() []xds.ProxyState                                { return r.proxies }
func (r *replica) Changed() <-chan struct{}                                 { return nil }
func (r *replica) Confirm(context.Context, *traffic.State) []xds.ProxyState { return nil }

func (*replica) Survey([]*traffic.State) []xds.Cohort { return nil }

func (r *replica) RolloutsWhere(wanted func(*traffic.State) bool) []*traffic.State {
	return slices.DeleteFunc(slices.Clone(r.states), func(state *traffic.State) bool { return !wanted(state) })
}

func (r *replica) Updating() map[string]bool { return map[string]bool{"updating": true} }

func (r *replica) Rollout(id input.ID) *traffic.State {
	if i := slices.IndexFunc(r.states, func(s *traffic.State) bool { return s.ID == id }); i >= 0 {
		return r.states[i]
	}
	return nil
}

var cart = input.ID{Namespace: "shop", Name: "cart"}

func newReplica(t *testing.T, options admin.Options) *replica {
	r := &replica{t: t}
	r.trials = NewTrials(r)
	options.Tally = r.trials.Tally
	r.Meter, r.server = NewMeter(r), admin.NewServer(r, options)
	r.Mount(r.server, "1.2.3")
	r.serve(revision(1, traffic.Stable), revision(2, traffic.Canary))
	return r
}

// revision n has the hash hN and the version vN.
func revision(n int, role traffic.Role) traffic.Revision {
	hash, version := fmt.Sprint("h", n), fmt.Sprint("v", n)
	return traffic.Revision{
		Group:    hash,
		Hash:     hash,
		Number:   fmt.Sprint(n),
		Version:  version,
		ImageTag: version,
		Role:     role,
	}
}

// serve makes cart the only Rollout.
func (r *replica) serve(revisions ...traffic.Revision) *traffic.State {
	r.states = []*traffic.State{{ID: cart, UID: "first", Revisions: revisions}}
	return r.states[0]
}

func (r *replica) report(group string, success, errors uint64) {
	r.load(group, xds.Load{Success: success, Errors: errors})
}

func (r *replica) reportHangs(group string, hangs uint64) { r.load(group, xds.Load{Hangs: hangs}) }

func (r *replica) load(group string, load xds.Load) {
	parts := traffic.ClusterParts{Owner: input.Ref{Kind: input.KindRollout, ID: cart}, Group: group, Port: "http"}
	load.Cluster = string(parts.Cluster())
	r.Load([]xds.Load{load})
}

func (r *replica) get(path, token string) (status int, body string) {
	w, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	req.Header.Set("Authorization", "Bearer "+token)
	r.server.ServeHTTP(w, req)
	return w.Code, w.Body.String()
}

func decode[T any](r *replica, path string) (value T) {
	r.t.Helper()
	status, body := r.get(path, "")
	if err := json.Unmarshal([]byte(body), &value); err != nil || status != http.StatusOK {
		r.t.Fatalf("%s: %d %s: %v", path, status, body, err)
	}
	return value
}

func (r *replica) expectError(path string, want int, text string) {
	r.t.Helper()
	if status, body := r.get(path, ""); status != want || !strings.Contains(body, text) {
		r.t.Errorf("%s: got %d %s, want %d with %q", path, status, body, want, text)
	}
}

// expectSeries compares all the series of one metric, less its name and cart's labels.
func (r *replica) expectSeries(metric string, want ...string) {
	r.t.Helper()
	_, body := r.get("/metrics", "")
	var got []string
	for line := range strings.Lines(body) {
		if rest, ok := strings.CutPrefix(line, "rollout_xds_"+metric); ok {
			got = append(got, strings.NewReplacer(`namespace="shop",`, "", `rollout="cart",`, "", "\n", "").Replace(rest))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("%s (-want +got):\n%s", metric, diff)
	}
}
