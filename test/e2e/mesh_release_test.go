package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestTheThreeServicesPassCheckWithTheirChart(t *testing.T) {
	t.Parallel()
	chart := lab.Output(t, lab.Tool(t, "helm"), "template", "rollout-xds", filepath.Join(lab.Root(), "deploy", "chart"),
		"--namespace", "rollout-xds", "--values", storeExample("chart-values.txt"))
	rendered := lab.WriteFile(t, t.TempDir(), "chart.yaml", chart)
	lab.Output(t, lab.Binary(t), "check", "--strict", "-f", storeExample(""), "-f", rendered)
	lab.Output(t, lab.Binary(t), "check", "--strict", "-f", storeExample(""), "--mesh-gateway", lab.DefaultGateway)
}

// Each part goes on from the state that the one before it left.
func TestThreeServicesAreReleasedTogether(t *testing.T) {
	t.Parallel()
	s := startStore(t)
	s.releaseAll()
	s.releaseABrokenCart()
	s.mirrorShopAndCart()
	s.breakStock()
}

func (s *store) releaseAll() {
	stop := s.load(s.tester())
	for _, app := range s.all() {
		// The old pods then end while the load is on.
		app.Patch("spec: {strategy: {canary: {scaleDownDelaySeconds: 1}}}")
		app.SetImage("v2")
	}
	s.awaitPause(pauseForTesters, s.all()...)
	s.tester().Expect(lab.All("v2 v2 v2"))
	s.visitor.Expect(lab.All("v1 v1 v1"))
	s.visitor.With("cookie", "a=b; no-tester=yes; tester=yesterday").Expect(lab.All("v1 v1 v1"))
	s.followTheLinks()
	s.expectOneRequestID()

	s.promoteTo(pauseAt25, s.all()...)
	at25 := s.expectUsers(lab.Split{"v2 v2 v2": 25, "v1 v1 v1": 75})
	s.tester().With("x-user", "any").Expect(lab.All("v2 v2 v2"))

	s.promoteTo(pauseAt50, s.cart)
	unequal := s.expectUsers(lab.Split{"v2 v2 v2": 25, "v1 v2 v1": 25, "v1 v1 v1": 50})

	s.promoteTo(pauseAt50, s.shop, s.stock)
	at50 := s.expectUsers(lab.Split{"v2 v2 v2": 50, "v1 v1 v1": 50})
	histories := []string{
		"v2 v2 v2, v2 v2 v2, v2 v2 v2",
		"v1 v1 v1, v1 v2 v1, v2 v2 v2",
		"v1 v1 v1, v1 v1 v1, v1 v1 v1",
	}
	for n := range at25 {
		if history := at25[n] + ", " + unequal[n] + ", " + at50[n]; !slices.Contains(histories, history) {
			s.t.Fatalf("user %d met %s", n, history)
		}
	}

	for _, app := range s.all() {
		app.Promote()
	}
	for _, app := range s.all() {
		app.AwaitHealthy()
	}
	s.ns.AwaitPods("v1", 0)
	s.ns.Reap()
	s.visitor.Expect(lab.All("v2 v2 v2"))
	stop()
}

// followTheLinks does as a browser would, with a cookie of the site's beside the tester's.
func (s *store) followTheLinks() {
	jar, _ := cookiejar.New(nil)
	transport := &http.Transport{DialContext: lab.DialEnvoy(s.public)}
	defer transport.CloseIdleConnections()
	browser := http.Client{Transport: transport, Jar: jar, Timeout: lab.Patience}
	for _, visit := range []struct{ path, ends, versions string }{
		{"/", "/", "v1 v1 v1"},
		{"/tester/on", "/", "v2 v2 v2"},
		{"/offers/1", "/offers/1", "v2 v2 v2"},
		{"/tester/off", "/", "v1 v1 v1"},
		{"/offers/1", "/offers/1", "v1 v1 v1"},
	} {
		resp, err := browser.Get("http://" + storeHost + visit.path)
		if err != nil {
			s.t.Fatal(err)
		}
		_ = resp.Body.Close()
		jar.SetCookies(resp.Request.URL, []*http.Cookie{{Name: "session", Value: "1", Path: "/"}})
		got := fmt.Sprint(resp.Request.URL, " ", resp.Header.Get("x-lab-version"))
		if want := "http://" + storeHost + visit.ends + " " + visit.versions; got != want {
			s.t.Errorf("%s led to %s, want %s", visit.path, got, want)
		}
	}
}

func (s *store) expectOneRequestID() {
	resp := s.tester().With("x-request-id", "an-outsiders").Send()
	id := resp.Header.Get("x-request-id")
	if !randomID.MatchString(id) || !slices.Equal(resp.RequestIDs(), []string{id, id, id}) {
		s.t.Fatalf("the client got the id %q, and the services %q", id, resp.RequestIDs())
	}
	lab.Await(s.t, "a line for each hop in the access logs", func() error {
		var hops []string
		for _, envoy := range s.ns.Envoys {
			for line := range strings.Lines(envoy.Log()) {
				var entry struct{ Host, Rollout, Version string }
				if strings.Contains(line, `"request_id":"`+id+`"`) && json.Unmarshal([]byte(line), &entry) == nil {
					hops = append(hops, entry.Host+" "+entry.Rollout+" "+entry.Version)
				}
			}
		}
		slices.Sort(hops)
		if !slices.Equal(hops, []string{"cart:8080 cart v2", "stock:9090 stock v2", storeHost + " shop v2"}) {
			return fmt.Errorf("they have %q", hops)
		}
		return nil
	})
}

// expectUsers returns the versions that each user meets. Of shop's two routes, only the one for a GET is rescued.
func (s *store) expectUsers(want lab.Split) (met []string) {
	s.t.Helper()
	counts := lab.Counts{Versions: map[string]int{}}
	for n := range 200 {
		get := s.user(n).Send()
		post := s.user(n).Method(http.MethodPost).Send()
		if get.Status != http.StatusOK || post.Version != get.Version {
			s.t.Fatalf("user %d met %q by GET, with %d, and %q by POST", n, get.Version, get.Status, post.Version)
		}
		counts.Versions[get.Version]++
		met = append(met, get.Version)
	}
	s.t.Logf("users: %v", counts.Versions)
	if err := counts.Check(want); err != nil {
		s.t.Fatal(err)
	}
	return met
}

func (s *store) releaseABrokenCart() {
	stop := s.load()
	s.ns.Behave("broken", answers500)
	s.shop.SetImage("v3")
	s.cart.SetImage("broken")
	s.stock.SetImage("v3")
	s.awaitPause(pauseForTesters, s.all()...)
	if got := s.tester().Send(); !strings.Contains(got.Body, "cart:8080 answered 500") {
		s.t.Errorf("a tester should meet the fault, and got %d %s", got.Status, got.Body)
	}

	s.promoteTo(pauseAt25, s.shop, s.stock)
	s.cart.Promote()
	expectGuardAborts(s.t, s.cart, `canary failed \d+ of \d+ requests.*, stable 0 of \d+$`)
	s.cart.AwaitServed()
	s.tester().Expect(lab.All("v3 v2 v3"))
	s.expectUsers(lab.Split{"v3 v2 v3": 25, "v2 v2 v2": 75})
	stop()
	awaitVerdict(s.t, s.cart, "rescued requests", func(v guard.Verdict) bool { return v.Rescued > 0 })
	for _, neighbour := range []*lab.App{s.shop, s.stock} {
		v := awaitVerdict(s.t, neighbour, "evidence", func(v guard.Verdict) bool { return v.Canary.Tries > 0 })
		if v.Canary.Errors > 0 || v.Stable.Errors > 0 {
			s.t.Errorf("%s had errors: %+v", neighbour.Name, v)
		}
		expectNotAborted(s.t, neighbour)
	}
}

func (s *store) mirrorShopAndCart() {
	// Even a service that forwards the mark of a copy does not get it past the gateway.
	calls := &lab.Calls{Next: s.calls.Next, Forward: append(slices.Clone(s.calls.Forward), "x-rollout-mirror")}
	s.ns.Behave("v3", lab.Behaviour{Calls: calls})
	steps := []string{lab.Weight(25), lab.Mirror, lab.Pause, "{setMirrorRoute: {name: mirror}}", lab.Pause}
	for _, app := range []*lab.App{s.shop, s.cart} {
		app.Patch("spec: {strategy: {canary: {trafficRouting: {managedRoutes: [{name: mirror}]}, steps: [" +
			strings.Join(steps, ", ") + "]}}}")
	}
	s.cart.SetImage("v3")
	s.awaitPause(2, s.shop, s.cart)
	resp := s.userWhoMeets("v2 v2 v2").Send()
	lab.Await(s.t, "the copies and their calls", func() error {
		if got := s.reached(resp); got != "shop 2 (1 marked as copies), cart 4 (2 marked as copies), stock 4" {
			return fmt.Errorf("the request reached %s", got)
		}
		return nil
	})
	s.promoteTo(4, s.shop, s.cart)
}

func (s *store) userWhoMeets(versions string) (user lab.Client) {
	n := 0
	lab.Until(s.t, "a user who meets "+versions, func() bool {
		n++
		user = s.user(n)
		return user.Send().Version == versions
	})
	return user
}

// breakStock has the guards only report: else the first abort would end the fault, and which comes first is chance.
func (s *store) breakStock() {
	for _, app := range s.all() {
		app.Patch("spec: {strategy: {canary: {trafficRouting: {plugins: {" +
			lab.PluginName + ": {guard: {reportOnly: true}}}}}}}")
		app.AwaitServed()
	}
	onCanary := s.userWhoMeets("v3 v3 v3")
	onStable := s.userWhoMeets("v2 v2 v2")
	const unavailable = 14
	for _, pod := range s.ns.Pods("v3") {
		if strings.HasPrefix(pod.Name, "stock-") {
			pod.Behave(lab.Behaviour{GRPCStatus: unavailable, NoMessage: true})
		}
	}
	resp := onCanary.Send()
	if got := s.reached(resp); resp.Status != http.StatusBadGateway || got != "shop 2, cart 4, stock 4" {
		s.t.Errorf("a request that stock fails got %d, and reached %s", resp.Status, got)
	}
	onStable.StreamUpTo(storeInFlight, 80, onStable, onStable, onCanary)
	for _, app := range s.all() {
		awaitVerdict(s.t, app, app.Name+" to fail", func(v guard.Verdict) bool { return v.Result == guard.Fail })
	}
}
