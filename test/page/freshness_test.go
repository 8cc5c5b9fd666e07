//go:build system

package page

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// awaitStale waits for the word, with the last data dimmed under it and an age that grows.
func (b browser) awaitStale(word string) {
	b.t.Helper()
	b.awaitText("#live", word)
	b.await(`getComputedStyle($("#app")).opacity < 1`, "true")
	b.awaitText("#age", " s old")
	b.await(fmt.Sprintf(`$("#age").innerText !== %q`, b.eval(`$("#age").innerText`)), "true")
	b.awaitText("#asked", "v2 33%")
	b.awaitText(row("cart"), "Paused")
}

func (b browser) awaitLive() {
	b.t.Helper()
	b.await(`[$("#live").innerText, getComputedStyle($("#app")).opacity, $("#banner").hidden]`, "Live,1,true")
}

// serveUnsynced starts a replica in place of a dead one, with an API server that is down.
func serveUnsynced(t *testing.T, dead *lab.Replica) *lab.Replica {
	t.Helper()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(api.Close)
	kubeconfig := lab.WriteFile(t, lab.TempDir(t), "kubeconfig", fmt.Sprintf(
		`{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}`,
		api.URL))
	ip, _, _ := net.SplitHostPort(dead.XDS)
	return lab.Serve(t, lab.ServeOptions{IP: ip, NoWait: true, Args: []string{"--kubeconfig", kubeconfig}})
}

func TestPageKeepsTheLastData(t *testing.T) {
	s := startScene(t)
	s.update(lab.Rollout{Name: "cart", Steps: weightSteps, Status: atWeight(33)}, lab.Behaviour{})
	s.show("cart")
	s.awaitText("#asked", "v2")
	s.awaitLive()

	s.Replica.Freeze()
	s.awaitStale("No answer") // A request that had timed out would read Offline.
	s.Replica.Thaw()
	s.awaitLive()

	s.Replica.Kill()
	s.awaitStale("Offline")
	unsynced := serveUnsynced(t, s.Replica)
	s.awaitStale("Not in sync")

	s.do(chromedp.Reload())
	s.awaitText("#detail", "Not known until the server is in sync")
	s.awaitText("#list", "Not known until the server is in sync")

	unsynced.Kill()
	s.Replica.Restart()
	s.awaitText("#asked", "v2 33%")
	s.awaitLive()
}
