package telemetry

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Analysis is what Argo's web provider judges a Rollout by.
type Analysis struct {
	// Verdict and Evidence are the guard's. They cover the present split, whatever the window.
	Verdict  guard.Result `json:"verdict"`
	Evidence string       `json:"evidence"`

	WindowSeconds int64 `json:"windowSeconds"`
	// For blue-green, Canary is the preview revision and Stable the active one.
	Canary Outcome `json:"canary"`
	Stable Outcome `json:"stable"`
	// Partial says that the counts lack those of the replicas in Unanswered, which gives each one's cause.
	Partial    bool     `json:"partial"`
	Unanswered []string `json:"unanswered,omitempty"`
}

// Outcome is how one revision fared in the window.
type Outcome struct {
	// Hash is empty when no revision has the role.
	Hash    string `json:"hash"`
	Version string `json:"version"`
	Count
	// SuccessRate is 0 with no requests, so that silence passes no threshold.
	SuccessRate float64 `json:"successRate"`
	// Latency is the guard's too.
	Latency *guard.Latency `json:"latency,omitempty"`
}

// api is the Meter's part of the admin API.
type api struct {
	*Meter
	server *admin.Server
}

// Mount adds the routes for metrics, traffic and analysis. version is the build's.
func (m *Meter) Mount(server *admin.Server, version string) {
	a := api{m, server}
	server.HandleOpen(admin.MetricsRoute, m.metrics(version, server))
	server.Handle(admin.TrafficRoute, http.HandlerFunc(a.serveTraffic))
	server.HandleScoped(admin.AnalysisRoute, http.HandlerFunc(a.serveAnalysis), namespaceScope)
}

func namespaceScope(adminToken string, r *http.Request) string {
	return AnalysisToken(adminToken, admin.RolloutID(r).Namespace)
}

// AnalysisToken derives a token that opens only the analysis of one namespace's Rollouts, so that
// the admin token need not be stored where a team can read it.
func AnalysisToken(adminToken, namespace string) string {
	mac := hmac.New(sha256.New, []byte(adminToken))
	mac.Write([]byte("analysis/" + namespace))
	return hex.EncodeToString(mac.Sum(nil))
}

// serveAnalysis answers with an error status when it cannot tell the revisions apart: Argo counts any 200
// as a measurement. A silent peer only makes the sample smaller, and is no error, as five errors abort a release.
func (a api) serveAnalysis(w http.ResponseWriter, r *http.Request) {
	// A kept connection would bring Argo back to this replica after the Service has dropped it.
	w.Header().Set("Connection", "close")
	id := admin.RolloutID(r)
	window, err := parseWindow(r.URL.RawQuery)
	if err != nil {
		admin.WriteError(w, http.StatusBadRequest, err.Error())
		return
	}
	if !a.source.Ready() {
		admin.WriteError(w, http.StatusServiceUnavailable,
			"this replica is not in sync with the source of objects, so it cannot tell which revision is the canary")
		return
	}
	state := a.source.Rollout(id)
	if state == nil {
		admin.WriteNotServed(w, id)
		return
	}
	verdict := a.verdictOn(r.Context(), state)
	// Peers are asked for counts by revision and not by role, as one that lags may give the roles to others.
	query := url.Values{"rollout": {id.String()}, "window": {fmt.Sprint(window, "s")}}
	peerRequest := r.Clone(r.Context())
	peerRequest.URL = &url.URL{Path: admin.TrafficRoute.Path(), RawQuery: query.Encode()}
	measured := a.traffic(peerRequest, span{only: id, window: window, step: window})
	analysis := Analysis{WindowSeconds: window, Partial: len(measured.Unanswered) > 0, Unanswered: measured.Unanswered}
	for _, revision := range state.Revisions {
		switch revision.Role {
		case traffic.Canary, traffic.Preview:
			analysis.Canary = outcome(revision, measured)
		case traffic.Stable, traffic.Active:
			analysis.Stable = outcome(revision, measured)
		}
	}
	analysis.addVerdict(state, <-verdict)
	admin.WriteJSON(w, analysis)
}

// parseWindow refuses other parameters, as a misspelt one would silently give the default window.
func parseWindow(rawQuery string) (int64, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return 0, err
	}
	for name := range query {
		if name != "window" {
			return 0, fmt.Errorf("unknown parameter %q; the only one is window", name)
		}
	}
	s, err := parseSpan(query)
	return s.window, err
}

func outcome(revision traffic.Revision, measured Traffic) Outcome {
	o := Outcome{Hash: revision.Hash, Version: revision.Version}
	for _, series := range measured.Revisions {
		if series.Group == revision.Group {
			o.Count = series.Counts[0]
		}
	}
	o.SuccessRate = float64(o.Requests-o.Errors) / float64(max(o.Requests, 1))
	return o
}
