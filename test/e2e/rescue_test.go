package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestStableAnswersSafeRequestsAndNoWriteIsSentTwice(t *testing.T) {
	t.Parallel()
	r := startRescueRig(t, lab.FilesOptions{}, midUpdate("rescue: {}", 100))
	r.expect(r.client, "200 from v2 after canary 1, stable 0")
	for _, c := range []struct {
		canary lab.Behaviour
		write  string
	}{
		{rescueFault, wasNotRescued},
		{lab.Behaviour{Status: http.StatusServiceUnavailable}, "503 from v2 after canary 1, stable 0"},
		{lab.Behaviour{Drop: true}, "503 from Envoy after canary 1, stable 0"},
	} {
		r.canary.Behave(c.canary)
		for _, method := range []string{"GET", "HEAD", "OPTIONS"} {
			r.expect(r.client.Method(method), wasRescued)
		}
		for _, method := range []string{"POST", "PUT", "DELETE", "PATCH"} {
			r.expect(r.client.Method(method), c.write)
			r.expect(r.client.Method(method).With("x-envoy-retry-on", "5xx"), c.write)
		}
	}

	r.canary.Behave(lab.Behaviour{Status: http.StatusNotFound})
	r.expect(r.client, "404 from v2 after canary 1, stable 0")

	r.canary.Behave(rescueFault)
	r.stable.Behave(rescueFault)
	r.expect(r.client, "500 from v1 after canary 1, stable 1")

	r.stable.Behave(lab.Behaviour{})
	r.canary.Close()
	r.expect(r.client, "200 from v1 after canary 0, stable 1")

	// A write that was never sent goes to another pod of the same revision, as it does without a rescue.
	second := lab.StartBackend(t, "v2")
	r.Write("second.yaml", second.Pod("default", "app", "v2"))
	post := r.client.Method(http.MethodPost)
	post.AwaitStatus(http.StatusOK)
	post.Expect(lab.All("v2"))
}

func TestARescuedRouteKeepsItsSplit(t *testing.T) {
	t.Parallel()
	r := startRescueRig(t, lab.FilesOptions{}, midUpdate("rescue: {}", 30))
	r.client.Expect(lab.Split{"v1": 70, "v2": 30})

	r.canary.Behave(rescueFault)
	r.client.Expect(lab.All("v1"))

	// An outage of both revisions doubles the tries, and no more.
	r.stable.Behave(rescueFault)
	before := len(r.canary.Received()) + len(r.stable.Received())
	counts := r.client.Sample(50)
	if tries := len(r.canary.Received()) + len(r.stable.Received()) - before; tries != 100 || counts.Failed != 50 {
		t.Errorf("50 requests took %d tries, and got %v", tries, counts)
	}
}

func TestAHangIsRescuedAfterItsTime(t *testing.T) {
	t.Parallel()
	const after = 2 * time.Second
	r := startRescueRig(t, lab.FilesOptions{}, midUpdate("rescue: {methods: [GET, POST], after: 2s}", 100))
	// Once its headers have come, a response may take as long as it likes.
	finish := r.client.Begin()
	ask := r.client.WebSocket()

	r.canary.Behave(rescueHang)
	r.expect(r.client, wasRescued)
	r.canary.Behave(lab.Behaviour{Delay: after + after/4})
	r.expect(r.client.Method(http.MethodPut), "200 from v2 after canary 1, stable 0")

	if resp := finish(); resp.Version != "v2" {
		t.Errorf("the long response came from %s", resp.Version)
	}
	if version, err := ask(); version != "v2" {
		t.Errorf("the WebSocket gave %q, %v", version, err)
	}

	r.canary.Behave(rescueFault)
	r.stable.Behave(rescueHang)
	r.expect(r.client, "504 from Envoy after canary 1, stable 1")
}

func TestTheRescueNeedsAReadyStablePod(t *testing.T) {
	t.Parallel()
	r := startRescueRig(t, lab.FilesOptions{}, midUpdate("rescue: {}", 100))
	r.canary.Behave(rescueFault)
	r.expect(r.client, wasRescued)

	r.Write("stable.yaml", lab.Merge(r.stable.Pod("default", "app", "v1"), lab.Unready))
	r.Replica.AwaitStatus(t, "default/app", "stable has no ready pod to answer")
	r.client.AwaitStatus(http.StatusInternalServerError)
	r.expect(r.client, wasNotRescued)

	r.Write("stable.yaml", r.stable.Pod("default", "app", "v1"))
	r.client.AwaitStatus(http.StatusOK)
	r.expect(r.client, wasRescued)
}

func TestTheRescueCoversEveryFormOfAHost(t *testing.T) {
	t.Parallel()
	config := `{hosts: [shop.test, "*.wild.test"], rescue: {}, guard: {}}`
	r := startRescueRig(t, lab.FilesOptions{}, midUpdate(config, 100))
	r.canary.Behave(rescueFault)
	for _, host := range []string{"shop.test", "SHOP.test:80", "eu.wild.test", "EU.Wild.test"} {
		r.expect(r.client.Host(host), wasRescued)
		r.expect(r.client.Host(host).HTTP2(), wasRescued)
		r.expect(r.client.Host(host).Method(http.MethodPost), wasNotRescued)
	}
}

func TestTestersMeetTheFaultAndACopyIsSentOnce(t *testing.T) {
	t.Parallel()
	r := startRescueRig(t, lab.FilesOptions{}, midUpdate("{rescue: {}, guard: {}}", 100, lab.Header, lab.Mirror))
	r.canary.Behave(rescueFault)
	r.expect(r.client.Canary(), wasNotRescued)

	const requests = 20
	if err := r.client.Sample(requests).Check(lab.All("v1")); err != nil {
		t.Error(err)
	}
	lab.Until(t, "the copies", func() bool { return len(r.canary.Received()) >= 1+2*requests })
	copies := map[string]int{}
	for _, got := range slices.Concat(r.canary.Received(), r.stable.Received()) {
		if got.Mirror {
			copies[got.Header.Get("x-request-id")]++
		}
		if marked := got.Header.Get("x-rollout-guard") != ""; marked != got.Mirror {
			t.Errorf("only copies have the guard's header, but a pod got %+v", got)
		}
	}
	if len(copies) != requests || len(r.canary.Received()) != 1+2*requests || len(r.stable.Received()) != requests {
		t.Errorf("the canary got %d requests and stable %d, with the copies %v",
			len(r.canary.Received()), len(r.stable.Received()), copies)
	}
}

func TestAStickyUserReadsAndWritesOnOneSide(t *testing.T) {
	t.Parallel()
	for sticky, header := range map[string]string{"{header: x-user}": "x-user", "{cookie: side}": "Cookie"} {
		t.Run(sticky, func(t *testing.T) {
			t.Parallel()
			r := startRescueRig(t, lab.FilesOptions{}, midUpdate("{rescue: {}, sticky: "+sticky+"}", 30))
			counts := lab.Counts{Versions: map[string]int{}}
			var onCanary lab.Client
			for i := range 150 {
				user := r.client.With(header, fmt.Sprint("side=", i))
				read := user.Send()
				if write := user.Method(http.MethodPost).Send(); write.Version != read.Version {
					t.Fatalf("%v reads from %s and writes to %s", user, read.Version, write.Version)
				}
				counts.Versions[read.Version]++
				if read.Version == "v2" {
					onCanary = user
				}
			}
			if err := counts.Check(lab.Split{"v1": 70, "v2": 30}); err != nil {
				t.Fatal(err)
			}
			r.canary.Behave(rescueFault)
			r.expect(onCanary, wasRescued)
		})
	}
}

func TestARescuedFirstVisitGetsTheCookieOfItsSide(t *testing.T) {
	t.Parallel()
	r := startRescueRig(t, lab.FilesOptions{}, midUpdate("{rescue: {}, sticky: {cookie: side}}", 50))
	r.canary.Behave(rescueFault)
	for range 40 {
		var first lab.Response
		tries := r.tries(func() { first = r.client.Send() })
		cookies := first.Header.Values("Set-Cookie")
		if first.Status != http.StatusOK || len(cookies) != 1 {
			t.Fatalf("a first visit got %+v", first)
		}
		cookie, _, _ := strings.Cut(cookies[0], ";")
		r.expect(r.client.With("Cookie", cookie), "200 from v1 after "+tries)
	}
}

func TestAWebSocketsHandshakeIsRescued(t *testing.T) {
	t.Parallel()
	r := startRescueRig(t, lab.FilesOptions{}, midUpdate("rescue: {}", 100))
	r.canary.Behave(lab.Behaviour{Drop: true})
	if version, err := r.client.WebSocket()(); version != "v1" || len(r.canary.Received()) != 1 {
		t.Errorf("after %d tries of the canary, the WebSocket gave %q, %v", len(r.canary.Received()), version, err)
	}
}

func TestOnlyARequestThatFitsTheBufferIsRescued(t *testing.T) {
	t.Parallel()
	r := startRescueRig(t, lab.FilesOptions{}, midUpdate("rescue: {}", 100))
	r.canary.Behave(rescueFault)
	for size, want := range map[int]string{
		1 << 20:   "200 after canary 1, stable 1",
		1<<20 + 1: "500 after canary 1, stable 0",
		4 << 20:   "500 after canary 1, stable 0",
	} {
		body := strings.NewReader(strings.Repeat("a", size))
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.Envoy.Addr, body)
		if err != nil {
			t.Fatal(err)
		}
		req.Host = rescueHost
		var code int
		tries := r.tries(func() {
			resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			code = resp.StatusCode
		})
		if got := fmt.Sprint(code, " after ", tries); got != want {
			t.Errorf("a body of %d bytes: got %s, want %s", size, got, want)
		}
	}
}

func TestGRPCIsRescuedOnlyWithPOSTAndBeforeAnyMessage(t *testing.T) {
	t.Parallel()
	service := lab.Merge(lab.Service("app", "app"), "spec: {ports: [{name: grpc, port: 80, targetPort: http}]}")
	expect := func(r *rescueRig, canary lab.Behaviour, want codes.Code) {
		t.Helper()
		r.canary.Behave(canary)
		var err error
		tries := r.tries(func() { _, err = r.client.GRPC().Do() })
		wantTries := "canary 1, stable 0"
		if want == codes.OK {
			wantTries = "canary 1, stable 1"
		}
		if status.Code(err) != want || tries != wantTries {
			t.Errorf("%+v: got %v after %s, want %s", canary, err, tries, want)
		}
	}
	refuses := func(code codes.Code) lab.Behaviour { return lab.Behaviour{GRPCStatus: int(code), NoMessage: true} }

	byDefault := startRescueRig(t, lab.FilesOptions{}, midUpdate("rescue: {}", 100), service)
	expect(byDefault, refuses(codes.Unavailable), codes.Unavailable)
	byDefault.Replica.AwaitStatus(t, "default/app", "gRPC calls are POST")

	r := startRescueRig(t, lab.FilesOptions{}, midUpdate("rescue: {methods: [POST]}", 100), service)
	serverFaults := []codes.Code{
		codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss,
	}
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		if slices.Contains(serverFaults, code) {
			expect(r, refuses(code), codes.OK)
		} else {
			expect(r, refuses(code), code)
		}
	}
	expect(r, lab.Behaviour{Drop: true}, codes.OK)
	expect(r, lab.Behaviour{GRPCStatus: int(codes.Internal)}, codes.Internal)
}

func TestTheTimeoutOfAConfigBindsItsHostsAndInternalNames(t *testing.T) {
	t.Parallel()
	options := lab.FilesOptions{Serve: lab.ServeOptions{Args: []string{"--mesh-gateway", lab.DefaultGateway}}}
	for host, hosts := range map[string]string{"shop.test": "[shop.test]", "app.default.svc.cluster.local": "null"} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			config := "{timeout: 300ms, rescue: {}, hosts: " + hosts + "}"
			r := startRescueRig(t, options, midUpdate(config, 100, lab.Header))
			r.canary.Behave(rescueHang)
			c := r.client.Host(host)
			for _, request := range []lab.Client{c, c.Method(http.MethodPost), c.Canary()} {
				if resp := request.Send(); resp.Status != http.StatusGatewayTimeout {
					t.Errorf("%v got %d", request, resp.Status)
				}
			}
			if n := len(r.stable.Received()); n > 0 {
				t.Errorf("the timeout is for the whole request, yet stable got %d", n)
			}
		})
	}
}
