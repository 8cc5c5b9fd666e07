package telemetry

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const analysisPath = "/v1/rollouts/shop/cart/analysis"

func (r *replica) expectAnalysis(window string, canary, stable Outcome) {
	r.t.Helper()
	got := decode[Analysis](r, analysisPath+window)
	if got.Canary != canary || got.Stable != stable {
		r.t.Errorf("%s: got %+v, want canary %+v and stable %+v", window, got, canary, stable)
	}
}

func TestAnalysisCoversItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, admin.Options{})
		r.expectAnalysis("", Outcome{Hash: "h2", Version: "v2"}, Outcome{Hash: "h1", Version: "v1"})
		r.report("h2", 0, 10)
		time.Sleep(29 * time.Second)
		r.report("h2", 30, 0)
		r.report("h1", 7, 0)
		time.Sleep(time.Second)
		stable := Outcome{"h1", "v1", Count{7, 0, 0}, 1, nil}
		r.expectAnalysis("", Outcome{"h2", "v2", Count{40, 10, 0}, 0.75, nil}, stable)
		r.expectAnalysis("?window=29s", Outcome{"h2", "v2", Count{30, 0, 0}, 1, nil}, stable)

		series := decode[Traffic](r, "/v1/traffic?rollout=shop/cart&step=10s").Revisions
		want := []Series{{cart, "h1", []Count{{}, {}, {7, 0, 0}}}, {cart, "h2", []Count{{10, 10, 0}, {}, {30, 0, 0}}}}
		if diff := cmp.Diff(want, series); diff != "" {
			t.Error(diff)
		}

		// A new canary inherits nothing from the one that it replaces, and old traffic ages out.
		r.serve(revision(1, traffic.Active), revision(2, ""), revision(3, traffic.Preview))
		r.expectAnalysis("", Outcome{Hash: "h3", Version: "v3"}, stable)
		r.serve(revision(1, traffic.Stable))
		time.Sleep(maxWindow - time.Second)
		r.expectAnalysis("?window=10m", Outcome{}, stable)
		time.Sleep(time.Second)
		r.expectAnalysis("?window=10m", Outcome{}, Outcome{Hash: "h1", Version: "v1"})
	})
}

func TestHistoryAgreesWithAPlainLog(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	gaps := []int64{0, 0, 1, 1, 1, 7, 7, 300, slots - 1, slots, slots + 1, 5000}
	var h history
	var now int64
	log := map[int64]uint64{}
	for range 5000 {
		now += gaps[random.IntN(len(gaps))]
		if random.IntN(4) > 0 {
			h.add(now, Count{2, 1, 3})
			log[now]++
		}
		first := now - 1 - random.Int64N(slots-1)
		var want Count
		for second := first; second < now; second++ {
			want.add(Count{2 * log[second], log[second], 3 * log[second]})
		}
		if got := h.sum(first, now); got != want {
			t.Fatalf("from %d to %d: got %v, want %v", first, now, got, want)
		}
	}
}

func TestBadQuestions(t *testing.T) {
	r := newReplica(t, admin.Options{})
	for _, window := range []string{"", "30", "0s", "-5s", "500ms", "1.5s", "10m1s", "soon", "9999999999h"} {
		r.expectError(analysisPath+"?window="+window, http.StatusBadRequest, "whole seconds from 1s to 10m")
	}
	r.expectError(analysisPath+"?windw=5s", http.StatusBadRequest, "the only one is window")
	r.expectError(analysisPath+"?local=true", http.StatusBadRequest, "the only one is window")
	r.expectError(analysisPath+"?window=%zz", http.StatusBadRequest, "%zz")
	r.expectError("/v1/traffic?step=1s", http.StatusBadRequest, "needs rollout")
	r.expectError("/v1/traffic?rollout=cart", http.StatusBadRequest, "NAMESPACE/NAME")
	r.expectError("/v1/traffic?rollout=shop/cart&step=7s", http.StatusBadRequest, "not a multiple")
	r.expectError("/v1/rollouts/shop/till/analysis", http.StatusNotFound, "shop/till is not served")
	r.cutOff = true
	r.expectError(analysisPath, http.StatusServiceUnavailable, "not in sync")
}

func TestAnalysisAddsUpTheReplicas(t *testing.T) {
	own, other, broken := httptest.NewUnstartedServer(
		nil,
	), httptest.NewUnstartedServer(
		nil,
	), httptest.NewServer(
		http.NotFoundHandler(),
	)
	defer own.Close()
	defer other.Close()
	defer broken.Close()
	withPeers := func(servers ...*httptest.Server) *replica {
		var urls []string
		for _, s := range servers {
			urls = append(urls, "http://"+s.Listener.Addr().String())
		}
		peers, err := admin.NewClient(urls, nil, "")
		if err != nil {
			t.Fatal(err)
		}
		return newReplica(t, admin.Options{Peers: peers})
	}
	// Each replica is among its own peers, and one is listed twice.
	a, b := withPeers(own, other, other), withPeers(own, other)
	// The other one lags, and takes h3 for the canary.
	b.serve(revision(1, traffic.Stable), revision(2, ""), revision(3, traffic.Canary))
	a.report("h2", 1, 0)
	b.report("h2", 0, 3)
	a.reportHangs("h2", 2)
	b.reportHangs("h2", 5)
	b.report("h3", 100, 0)
	b.report("h1", 5, 0)
	a.start, b.start = a.start.Add(-time.Second), b.start.Add(-time.Second) // ends the second of those reports
	own.Config.Handler, other.Config.Handler = a.server, b.server
	own.Start()
	other.Start()

	// A busy machine may make a peer miss its deadline, and the answer partial.
	for deadline := time.Now().Add(2 * time.Minute); ; {
		status, body := a.get(analysisPath+"?window=10m", "")
		if strings.Contains(body, `"partial":true`) && time.Now().Before(deadline) {
			continue
		}
		const want = `{"verdict":"undecided","evidence":"the Rollout has no guard; add guard: {} to its config",` +
			`"windowSeconds":600,` +
			`"canary":{"hash":"h2","version":"v2","requests":4,"errors":3,"hangs":7,"successRate":0.25},` +
			`"stable":{"hash":"h1","version":"v1","requests":5,"errors":0,"hangs":0,"successRate":1},"partial":false}` + "\n"
		if body != want {
			t.Errorf("got %d %s, want %s", status, body, want)
		}
		break
	}

	c := withPeers(broken)
	c.report("h2", 100, 0)
	c.start = c.start.Add(-time.Second)
	got := decode[Analysis](c, analysisPath+"?window=10m")
	if !got.Partial || len(got.Unanswered) != 1 ||
		!strings.HasPrefix(got.Unanswered[0], broken.Listener.Addr().String()) ||
		got.Canary.Requests != 100 {
		t.Errorf("got %+v, want this replica's counts, marked as partial", got)
	}
	if got := decode[Traffic](c, "/v1/traffic"); len(got.Unanswered) != 1 || len(got.Revisions) != 1 {
		t.Errorf("got %+v, want this replica's revision and one replica unanswered", got)
	}
}

// The server stands for a Service, which picks a replica for each new connection.
func TestAnalysisLeavesAReplicaThatTheServiceDropped(t *testing.T) {
	type replicaKey struct{}
	for name, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		first, second := newReplica(t, admin.Options{}), newReplica(t, admin.Options{})
		first.cutOff = true
		var connections atomic.Int32
		service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(replicaKey{}).(*replica).server.ServeHTTP(w, r)
		}))
		service.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
			if connections.Add(1) == 1 {
				return context.WithValue(ctx, replicaKey{}, first)
			}
			return context.WithValue(ctx, replicaKey{}, second)
		}
		service.EnableHTTP2 = http2
		service.StartTLS()
		t.Cleanup(service.Close)

		// Argo aborts at the fifth error in a row.
		var status int
		for range 5 {
			resp, err := service.Client().Get(service.URL + analysisPath)
			if err != nil {
				t.Fatal(err)
			}
			_, _ = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
			status = resp.StatusCode
		}
		if status != http.StatusOK {
			t.Errorf("over %s, the fifth call got %d", name, status)
		}
	}
}

func TestAnalysisTokenOpensOneNamespace(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte("secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	token, err := admin.LoadToken(file)
	if err != nil {
		t.Fatal(err)
	}
	r, shop := newReplica(t, admin.Options{Token: token}), AnalysisToken("secret", "shop")
	// Tokens are stored in Secrets, so the derivation must never change:
	// printf analysis/shop | openssl dgst -sha256 -hmac secret
	if shop != "d02ab233752db6f2884e1e780f1a21d9650cbe2ae33c392c3e49f3faf7098b2c" {
		t.Errorf("the token is %s", shop)
	}
	for _, c := range []struct {
		path, token string
		want        int
	}{
		{analysisPath, "secret", http.StatusOK},
		{analysisPath, shop, http.StatusOK},
		{"/metrics", "", http.StatusOK},
		{analysisPath, "", http.StatusUnauthorized},
		{analysisPath, AnalysisToken("secret", "bank"), http.StatusUnauthorized},
		{analysisPath, AnalysisToken("old", "shop"), http.StatusUnauthorized},
		{"/v1/rollouts/bank/cart/analysis", shop, http.StatusUnauthorized},
		{"/v1/rollouts/shop/cart", shop, http.StatusUnauthorized},
		{"/v1/traffic", shop, http.StatusUnauthorized},
	} {
		if status, _ := r.get(c.path, c.token); status != c.want {
			t.Errorf("%s with %q: got %d, want %d", c.path, c.token, status, c.want)
		}
	}
}
