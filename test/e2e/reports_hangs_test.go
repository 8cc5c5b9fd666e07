package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

var hanging = lab.Behaviour{Delay: time.Hour}

// sendUnanswered starts n requests and waits for no answer. giveUp ends them, as the end of the test does.
func sendUnanswered(t *testing.T, envoy *lab.Envoy, host string, n int) (giveUp func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var requests sync.WaitGroup
	for range n {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+envoy.Addr, nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Host = host
		requests.Go(func() {
			if resp, err := client.Do(req); err == nil {
				_ = resp.Body.Close()
			}
		})
	}
	giveUp = func() {
		cancel()
		requests.Wait()
	}
	t.Cleanup(giveUp)
	return giveUp
}

// hangRig is a Rollout in an update, so that a report comes each second.
type hangRig struct {
	*lab.Files
	t      *testing.T
	name   string
	client lab.Client
}

func (r hangRig) serve(backends ...*lab.Backend) {
	documents := []string{lab.Rollout{Name: r.name, Status: "{stableRS: a, currentPodHash: b}"}.YAML()}
	for _, b := range backends {
		documents = append(documents, b.Pod("default", r.name, "a"))
	}
	lab.WriteFile(r.t, r.Dir, r.name+".yaml", strings.Join(documents, "\n---\n"))
}

// begin has 10 requests wait at a backend.
func (r hangRig) begin(backend *lab.Backend, how lab.Behaviour) (giveUp func()) {
	r.t.Helper()
	backend.Behave(how)
	want := len(backend.Received()) + 10
	giveUp = sendUnanswered(r.t, r.Envoy, r.name+".default.test", 10)
	lab.Until(r.t, "the requests to arrive", func() bool { return len(backend.Received()) == want })
	return giveUp
}

func (r hangRig) awaitReports(n int) {
	r.t.Helper()
	want := r.Envoy.Stat(r.t, "load_reporter.responses") + n
	lab.Until(r.t, "load reports", func() bool { return r.Envoy.Stat(r.t, "load_reporter.responses") >= want })
}

func (r hangRig) awaitHangs(want int) {
	r.t.Helper()
	lab.Await(r.t, "the hangs", func() error {
		got, _ := scraped(r.t, []*lab.Replica{r.Replica}, "rollout_xds_hangs_total{", `rollout="`+r.name+`"`)
		if int(got) != want {
			return fmt.Errorf("got %v, want %d", got, want)
		}
		return nil
	})
}

func TestWhatCountsAsAHang(t *testing.T) {
	t.Parallel()
	f := lab.StartFiles(t, lab.FilesOptions{})
	for name, test := range map[string]func(hangRig, *lab.Backend){
		"clients-give-up": func(r hangRig, backend *lab.Backend) {
			r.begin(backend, hanging)()
			r.awaitHangs(10)
		},
		"clients-wait": func(r hangRig, backend *lab.Backend) {
			giveUp := r.begin(backend, hanging)
			r.awaitHangs(10)
			giveUp()
			r.awaitReports(4)
			r.awaitHangs(10)
		},
		"websockets-and-slow-answers": func(r hangRig, backend *lab.Backend) {
			for range 10 {
				r.client.WebSocket()
			}
			backend.Behave(lab.Behaviour{Delay: time.Second})
			load := r.client.LoadAt(50, 0)
			r.awaitReports(8)
			load.Stop()
			r.awaitReports(4)
			r.awaitHangs(0)
		},
		"a-pod-leaves": func(r hangRig, backend *lab.Backend) {
			r.begin(backend, lab.Behaviour{Delay: 3 * time.Second})
			r.awaitReports(1)
			r.serve(lab.StartBackend(r.t, "v2"))
			r.awaitReports(8)
			r.awaitHangs(0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := hangRig{Files: f, t: t, name: name, client: f.Envoy.Client(t, name+".default.test")}
			backend := lab.StartBackend(t, "v1")
			r.serve(backend)
			r.client.AwaitStatus(http.StatusOK)
			test(r, backend)
		})
	}
}
