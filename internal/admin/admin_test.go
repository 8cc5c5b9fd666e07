package admin

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

var shop = input.ID{Namespace: "web", Name: "shop"}

type fakeLoop struct {
	mu      sync.Mutex
	cutOff  bool
	state   *traffic.State
	proxies []xds.ProxyState
	changed chan struct{}
	looks   int
}

func newLoop(version string, proxies ...xds.ProxyState) *fakeLoop {
	return &fakeLoop{state: stateAt(version), proxies: proxies, changed: make(chan struct{})}
}

func stateAt(version string) *traffic.State {
	return &traffic.State{
		ID:              shop,
		UID:             "u1",
		ResourceVersion: version,
		MinProxies:      1,
		Served:          []traffic.Placement{{Gateway: "edge"}},
	}
}

func proxy(id string, behind int) xds.ProxyState {
	return xds.ProxyState{ID: id, Gateway: "edge", Connected: true, Behind: behind}
}

func lost(id string) xds.ProxyState { return xds.ProxyState{ID: id, Gateway: "edge"} }

func (l *fakeLoop) Ready() bool                { return !l.cutOff }
func (l *fakeLoop) ServingSince() time.Time    { return time.Time{} }
func (l *fakeLoop) Rollouts() []*traffic.State { return []*traffic.State{l.Rollout(shop)} }
func (l *fakeLoop) Problems() []input.Problem  { return nil }
func (l *fakeLoop) Proxies() []xds.ProxyState  { return slices.Clone(l.proxies) }

func (l *fakeLoop) Confirm(context.Context, *traffic.State) []xds.ProxyState { return l.Proxies() }

func (l *fakeLoop) RolloutsWhere(wanted func(*traffic.State) bool) []*traffic.State {
	return slices.DeleteFunc(l.Rollouts(), func(state *traffic.State) bool { return !wanted(state) })
}

// Survey has a cohort for each run of proxies that are alike, which lacks all of the states or none.
func (l *fakeLoop) Survey(states []*traffic.State) (cohorts []xds.Cohort) {
	var last xds.ProxyState
	for i, p := range l.proxies {
		last.ID = p.ID
		if i == 0 || !cmp.Equal(last, p) {
			cohorts = append(cohorts, xds.Cohort{})
		}
		last = p
		cohort := &cohorts[len(cohorts)-1]
		cohort.Proxies = append(cohort.Proxies, p)
		for question := len(cohort.Lacks); gate.Lacks(p) && question < len(states); question++ {
			cohort.Lacks = append(cohort.Lacks, xds.Lack{Question: question, Behind: p.Behind, Rejected: p.Rejected})
		}
	}
	return cohorts
}

func (l *fakeLoop) Rollout(id input.ID) *traffic.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.looks++; id != shop {
		return nil
	}
	return l.state
}

func (l *fakeLoop) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changed
}

// setAfterLook changes the state once a waiting call has seen the present one.
func (l *fakeLoop) setAfterLook(state *traffic.State) {
	for ; ; time.Sleep(time.Millisecond) {
		l.mu.Lock()
		if l.looks > 0 {
			defer l.mu.Unlock()
			l.state, l.looks = state, 0
			close(l.changed)
			l.changed = make(chan struct{})
			return
		}
		l.mu.Unlock()
	}
}

func serve(t *testing.T, s *Server) string {
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return server.URL
}

func client(t *testing.T, token *Token, urls ...string) *Client {
	t.Helper()
	c, err := NewClient(urls, token, "")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func file(t *testing.T, path, content string) string {
	t.Helper()
	if path == "" {
		path = filepath.Join(t.TempDir(), "file")
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func status(s *Server, path, authorization string) int {
	r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	r.Header.Set("Authorization", authorization)
	s.ServeHTTP(w, r)
	return w.Code
}

func TestTheTokenGuardsAllButOpenRoutesAndRotates(t *testing.T) {
	path := file(t, "", "first\n")
	token, err := LoadToken(path)
	if err != nil {
		t.Fatal(err)
	}
	s := NewServer(newLoop("5"), Options{Token: token})
	ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	s.Handle("GET /v1/more", ok)
	s.HandleScoped("GET /v1/scoped", ok, func(token string, _ *http.Request) string { return "of-" + token })
	expect := func(path, authorization string, want int) {
		t.Helper()
		if got := status(s, path, authorization); got != want {
			t.Errorf("%s with %q: status %d, want %d", path, authorization, got, want)
		}
	}
	for _, path := range []string{"/v1/rollouts", "/v1/rollouts/web/shop", "/v1/rollouts/web/shop/wait", "/v1/proxies", "/v1/more"} {
		for _, wrong := range []string{"", "Bearer ", "Bearer firs", "Basic first", "first", "Bearer of-first"} {
			expect(path, wrong, 401)
		}
		expect(path, "Bearer first", 200)
	}
	put := httptest.NewRecorder()
	if s.ServeHTTP(
		put,
		httptest.NewRequest(http.MethodPut, "/v1/rollouts/web/shop/notice", strings.NewReader("{}")),
	); put.Code != 401 {
		t.Errorf("a notice with no token: status %d", put.Code)
	}
	expect("/healthz", "", 200)
	expect("/readyz", "", 200)
	expect("/v1/scoped", "Bearer of-first", 200)
	expect("/v1/scoped", "Bearer first", 200)
	expect("/v1/scoped", "", 401)

	file(t, path, "")
	expect("/v1/proxies", "Bearer ", 401)
	expect("/v1/proxies", "Bearer first", 200)
	if _, err := LoadToken(path); err == nil {
		t.Error("an empty token file was accepted at the start")
	}
	file(t, path, "second")
	expect("/v1/proxies", "Bearer first", 401)
	expect("/v1/proxies", "Bearer second", 200)
	if _, err := client(t, token, serve(t, s)).Report(t.Context()); err != nil {
		t.Errorf("with the token: %v", err)
	}
	if _, err := client(
		t,
		nil,
		serve(t, s),
	).Report(t.Context()); err == nil ||
		!strings.Contains(err.Error(), "--token-file") {
		t.Errorf("without the token: %v", err)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	s := NewServer(newLoop("5"), Options{})
	for path, want := range map[string]int{
		"/v1/rollouts/web/other":                        404,
		"/v1/rollouts/web/shop/wait?timeout=soon":       400,
		"/v1/rollouts/web/shop/wait?timeout=-1s":        400,
		"/v1/rollouts/web/shop/wait?timeout=1h":         400,
		"/v1/rollouts/web/shop/wait?resourceVersion=x":  400,
		"/v1/rollouts/web/shop/wait?resourceVersion=04": 400,
	} {
		if got := status(s, path, ""); got != want {
			t.Errorf("%s: status %d, want %d", path, got, want)
		}
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(
		w,
		httptest.NewRequest(http.MethodGet, "/v1/proxies", strings.NewReader(strings.Repeat("x", maxRequest+1))),
	)
	if w.Code != 413 || !strings.Contains(w.Body.String(), "65536") {
		t.Errorf("a large body: %d %s", w.Code, w.Body)
	}
	cutOff := newLoop("5")
	cutOff.cutOff = true
	if got := status(NewServer(cutOff, Options{}), "/readyz", ""); got != 503 {
		t.Errorf("/readyz while cut off: %d", got)
	}
}

func TestWait(t *testing.T) {
	noPods := stateAt("10")
	noPods.Asked = []traffic.Share{{Group: "v2", Weight: 1}}
	noPods.Revisions = []traffic.Revision{{Group: "v2", Role: traffic.Canary}}
	loop := newLoop("9", proxy("a", 0))
	c := client(t, nil, serve(t, NewServer(loop, Options{})))
	ask := func(q Question) *traffic.State {
		t.Helper()
		q.ID = shop
		reply := c.Wait(t.Context(), q, nil)[0]
		if reply.Err != nil || len(reply.Value.Proxies) != 1 {
			t.Fatalf("%+v", reply)
		}
		return reply.Value.Rollout
	}
	go func() {
		loop.setAfterLook(noPods)
		loop.setAfterLook(stateAt("11"))
	}()
	if got := ask(
		Question{UID: "u1", ResourceVersion: "10", Pods: true, Timeout: MaxWait},
	); got == nil ||
		got.ResourceVersion != "11" {
		t.Errorf("waiting for version 10 and its pods gave %+v", got)
	}
	if got := ask(Question{UID: "u1", ResourceVersion: "100"}); got != nil {
		t.Errorf("version %s passed for 100", got.ResourceVersion)
	}
	if ask(Question{UID: "an earlier Rollout of this name", ResourceVersion: "2"}) != nil {
		t.Error("another UID passed")
	}
}

func TestPeersAreMergedByNodeIDWithoutLoops(t *testing.T) {
	// Each replica lists itself, the other, and something that is not a replica.
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	a, b := httptest.NewUnstartedServer(nil), httptest.NewUnstartedServer(nil)
	urls := []string{"http://" + a.Listener.Addr().String(), "http://" + b.Listener.Addr().String(), stranger.URL}
	for server, loop := range map[*httptest.Server]*fakeLoop{
		a: newLoop("10", proxy("one", 0), lost("moved"), lost("gone"), proxy("twin", 0)),
		b: newLoop("10", proxy("moved", 0), proxy("slow", 1), proxy("twin", 1)),
	} {
		s := NewServer(loop, Options{Peers: client(t, nil, urls...)})
		s.peerTimeout = 2 * time.Minute
		server.Config.Handler = s
		server.Start()
		defer server.Close()
	}
	for _, servers := range [][]string{urls[:1], urls[1:2], urls[:2]} {
		report, err := client(t, nil, servers...).Report(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		want := []xds.ProxyState{lost("gone"), proxy("moved", 0), proxy("one", 0), proxy("slow", 1), proxy("twin", 1)}
		if diff := cmp.Diff(want, report.Proxies); diff != "" {
			t.Error(diff)
		}
		got := report.Rollouts[0]
		held := []string{"no acknowledgement from proxies slow, twin", "lost the connection to proxy gone"}
		if len(report.Rollouts) != 1 || got.ResourceVersion != "10" || got.Proxies != 4 || !slices.Equal(got.Held, held) {
			t.Errorf("%+v", report.Rollouts)
		}
		silent := slices.DeleteFunc(slices.Clone(report.Replicas), func(r Replica) bool { return r.Error == "" })
		if len(report.Replicas) != 3 || len(silent) != 1 || "http://"+silent[0].Address != stranger.URL {
			t.Errorf("%+v", report.Replicas)
		}
	}
}

func TestAReportShowsAStaleReplicaAndThePluginsNotice(t *testing.T) {
	fresh, stale := newLoop("10", proxy("a", 0)), newLoop("9", proxy("b", 0))
	fresh.state.Steps = []string{"setWeight 20"}
	fresh.state.Revisions = []traffic.Revision{{Group: "v2", Hash: "v2", Role: traffic.Canary}}
	fresh.state.Next = &traffic.Next{Move: traffic.EndWeightStep}
	c := client(t, nil, serve(t, NewServer(fresh, Options{})), serve(t, NewServer(stale, Options{})))
	held := func(what string) (types []gate.Type) {
		c.PutNotice(
			t.Context(),
			shop,
			gate.Notice{What: what, At: time.Now(), Doubts: []gate.Reason{{Type: gate.ReplicaSilent}}},
			nil,
		)
		report, err := c.Report(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		// A report may have passed through peers already.
		for _, reason := range merge([]Report{report, report}).Rollouts[0].Hold.Reasons {
			types = append(types, reason.Type)
		}
		return types
	}
	if got := held("Step 0/1 of revision v2"); !slices.Equal(got, []gate.Type{gate.ReplicaStale, gate.ReplicaSilent}) {
		t.Errorf("with a notice: %v", got)
	}
	if got := held("Step 0/1 of revision v1"); !slices.Equal(got, []gate.Type{gate.ReplicaStale}) {
		t.Errorf("with a notice about another update: %v", got)
	}
}

func TestEveryAddressIsAskedAndCheckedAgainstTheName(t *testing.T) {
	server := httptest.NewUnstartedServer(NewServer(newLoop("5"), Options{}))
	server.StartTLS() // its certificate is for example.com
	defer server.Close()
	ca := file(t, "", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	roll := func(host, ca string) []Reply[ProxyList] {
		c, err := NewClient([]string{"https://" + host + ":" + port}, nil, ca)
		if err != nil {
			t.Fatal(err)
		}
		c.lookup = func(context.Context, string) ([]string, error) { return []string{"127.0.0.1", "::ffff:127.0.0.1"}, nil }
		return c.Proxies(t.Context())
	}
	if got := roll(
		"example.com",
		ca,
	); len(got) != 2 || got[0].Err != nil || got[1].Err != nil ||
		got[0].Address == got[1].Address {
		t.Errorf("%+v", got)
	}
	if roll("other.test", ca)[0].Err == nil || roll("example.com", "")[0].Err == nil {
		t.Error("a certificate for another name, or from an unknown CA, passed")
	}
}

func TestABadAnswerIsAnError(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"not JSON": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"redirect": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		"hang":     func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(replicaHeader, "x")
			answer(w, r)
		}))
		patience := 2 * time.Minute
		if name == "hang" {
			patience = 50 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		err := client(t, nil, server.URL).Wait(ctx, Question{ID: shop}, nil)[0].Err
		if err == nil || errors.Is(err, ErrTimeout) != (name == "hang") {
			t.Errorf("%s: %v", name, err)
		}
		cancel()
		server.Close()
	}
	for _, url := range []string{"", "localhost:18080", "ftp://host", "http://", "http://user:secret@host"} {
		if _, err := NewClient([]string{url}, nil, ""); err == nil {
			t.Errorf("%q passed for a URL", url)
		}
	}
}
