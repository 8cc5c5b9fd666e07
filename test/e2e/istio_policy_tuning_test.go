package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// startWithSickPod has four stable pods, of which one answers the status. fails sends a request.
func startWithSickPod(t *testing.T, outlierDetection string, status int) (r *ruleRig, fails func() bool) {
	t.Helper()
	r = startRuleRig(t, ruleRigOptions{pods: 4})
	r.stable[0].Behave(lab.Behaviour{Status: status})
	r.setPolicy("outlierDetection: {" + outlierDetection + "}")
	return r, func() bool { return r.client.Send().Status == status }
}

func (r *ruleRig) ejections() int {
	return r.Envoy.Stat(r.t, "outlier_detection.ejections_enforced_total")
}

func TestOutlierDetectionEjectsAsWritten(t *testing.T) {
	t.Parallel()
	const onlyGatewayErrors = "consecutive5xxErrors: 0, consecutiveGatewayErrors: 3, maxEjectionPercent: 50"
	// Round robin gives the pod a quarter of the requests.
	const requests, never = 48, 12
	for name, c := range map[string]struct {
		policy        string
		status, after int
	}{
		"any 5xx":          {"consecutive5xxErrors: 2, maxEjectionPercent: 50", http.StatusInternalServerError, 2},
		"by default":       {"", http.StatusInternalServerError, 5},
		"gateway errors":   {onlyGatewayErrors, http.StatusBadGateway, 3},
		"a 500 is none":    {onlyGatewayErrors, http.StatusInternalServerError, never},
		"turned off":       {"consecutive5xxErrors: 0", http.StatusServiceUnavailable, never},
		"over the percent": {"maxEjectionPercent: 10", http.StatusServiceUnavailable, never},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, fails := startWithSickPod(t, "baseEjectionTime: 5m, "+c.policy, c.status)
			failed := 0
			for i := 0; i < requests && failed < c.after; i++ {
				if fails() {
					failed++
				}
			}
			if failed < c.after || c.after == never && r.ejections() > 0 {
				t.Fatalf("the pod was ejected, after %d failures", failed)
			}
			if c.after != never {
				lab.Until(t, "an ejection, with no further failure", func() bool { return r.ejections() == 1 })
				r.client.Await(lab.All("v1"))
			}
		})
	}
}

func TestAnEjectedPodComesBackAfterItsTime(t *testing.T) {
	t.Parallel()
	const policy = "consecutive5xxErrors: 1, baseEjectionTime: 100ms, interval: 100ms"
	r, fails := startWithSickPod(t, policy, http.StatusInternalServerError)
	// With the default times, four would outlast the lab's patience.
	lab.Until(t, "four ejections", func() bool { return fails() && r.ejections() >= 4 })
}

func TestAConnectionPoolBoundsRequestsInProgress(t *testing.T) {
	t.Parallel()
	r := startRuleRig(t, ruleRigOptions{pods: 1})
	r.setPolicy("connectionPool: {http: {http2MaxRequests: 2}}")
	first := r.client.Begin()
	r.expectStatus(http.StatusOK, r.client)
	second := r.client.Begin()
	r.expectStatus(http.StatusServiceUnavailable, r.client)
	first()
	second()
	r.client.AwaitStatus(http.StatusOK)

	r.setPolicy("connectionPool: {tcp: {maxConnections: 1, tcpKeepalive: {}}, http: {http1MaxPendingRequests: 1}}")
	finish := r.client.Begin()
	waiting := make(chan int)
	go func() {
		response, _ := r.client.Do()
		waiting <- response.Status
	}()
	lab.Until(t, "a request to wait", func() bool { return r.Envoy.Stat(t, "upstream_rq_pending_active") == 1 })
	r.expectStatus(http.StatusServiceUnavailable, r.client)
	finish()
	if status := <-waiting; status != http.StatusOK {
		t.Errorf("the request that waited got %d", status)
	}
}

// expectAffinity wants each of many users to keep to one pod of each revision, and the users not all to share one.
func expectAffinity(t *testing.T, policy string, send func(user int) (version, pod string)) {
	t.Helper()
	type visit struct {
		user    int
		version string
	}
	const users = 24
	podOf := map[visit]string{}
	pods := map[string]bool{}
	for i := range 6 * users {
		// Each user's requests follow one another, so that round robin cannot pass.
		user := i / 6
		version, pod := send(user)
		if before, seen := podOf[visit{user, version}]; pod == "" || seen && before != pod {
			t.Errorf("%s: user %d went from %q to %q", policy, user, before, pod)
			return
		}
		podOf[visit{user, version}] = pod
		pods[pod] = true
	}
	if len(pods) < 4 || len(podOf) == users {
		t.Errorf("%s: %d users reached %d pods, in %d pairs of user and revision", policy, users, len(pods), len(podOf))
	}
}

func TestConsistentHashingKeepsAUserOnOnePodOfARevision(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"envoy", oldestEnvoy} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			r := startRuleRig(t, ruleRigOptions{pods: 3, weight: 50, tool: tool})
			byHeader := func(user string) lab.Client { return r.client.With("x-user", user) }
			for policy, as := range map[string]func(user string) lab.Client{
				"httpHeaderName: X-User":                           byHeader,
				"httpHeaderName: x-user, maglev: {tableSize: 251}": byHeader,
				"httpQueryParameterName: user, ringHash: {minimumRingSize: 256}": func(user string) lab.Client {
					return r.client.Path("/?user=" + user)
				},
				"httpCookie: {name: user}": func(user string) lab.Client { return r.client.With("Cookie", "user="+user) },
			} {
				r.setHash(policy)
				expectAffinity(t, policy, func(user int) (string, string) {
					response := as(fmt.Sprint("u", user)).Send()
					return response.Version, response.Pod
				})
				if cookie := r.client.Send().Header.Get("Set-Cookie"); cookie != "" {
					t.Errorf("%s: got the cookie %s", policy, cookie)
				}
			}
			r.expectAffinityBySourceIP()
			r.expectAffinityByCreatedCookie()
		})
	}
}

func (r *ruleRig) setHash(policy string) {
	r.t.Helper()
	r.setPolicy("loadBalancer: {consistentHash: {" + policy + "}}")
}

func (r *ruleRig) expectAffinityBySourceIP() {
	r.setHash("useSourceIp: true")
	expectAffinity(r.t, "useSourceIp", func(user int) (string, string) {
		request, _ := http.NewRequest(http.MethodGet, "http://"+r.addr, nil)
		request.Host = "shop.test"
		dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(2+user))}, Timeout: time.Minute}
		response, err := (&http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			r.t.Fatal(err)
		}
		defer response.Body.Close()
		return response.Header.Get("X-Lab-Version"), response.Header.Get("X-Lab-Pod")
	})
}

func (r *ruleRig) expectAffinityByCreatedCookie() {
	r.setHash("httpCookie: {name: pod, ttl: 1h, path: /, attributes: [{name: SameSite, value: Lax}, {name: Secure}]}")
	cookies := map[int]string{}
	expectAffinity(r.t, "a created cookie", func(user int) (string, string) {
		if cookie, known := cookies[user]; known {
			response := r.client.With("Cookie", cookie).Send()
			if again := response.Header.Get("Set-Cookie"); again != "" {
				r.t.Fatalf("%s was replaced by %s", cookie, again)
			}
			return response.Version, response.Pod
		}
		// Envoy makes the value from the connection's addresses, so each user needs one of their own.
		response := lab.NewClient(r.t, "shop.test", r.addr).Send()
		line := response.Header.Get("Set-Cookie")
		got, err := http.ParseSetCookie(line)
		if err != nil || got.MaxAge != 3600 || got.Path != "/" || got.SameSite != http.SameSiteLaxMode || !got.Secure {
			r.t.Fatalf("got the cookie %q", line)
		}
		cookies[user], _, _ = strings.Cut(line, ";")
		return response.Version, response.Pod
	})
}
