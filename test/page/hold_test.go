//go:build system

package page

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

var heldRow = regexp.MustCompile(`(?m)^ +Held +(.*)$`)

// holds compares the page with "rollout-xds status".
type holds struct {
	lab       *lab.Lab
	browser   browser
	tokenFlag []string
}

func (h holds) show(t *testing.T, app *lab.App) browser {
	t.Helper()
	b := browser{t, h.browser.ctx}
	b.eval(fmt.Sprintf(`location.hash = %q`, app.ID()))
	b.awaitText("#detail h1", app.NS.Name, app.Name)
	return b
}

func (h holds) rows(t *testing.T, app *lab.App) (rows []string) {
	t.Helper()
	args := append([]string{"status", app.ID(), "--server", h.lab.Replicas[0].URL}, h.tokenFlag...)
	for _, match := range heldRow.FindAllStringSubmatch(lab.Run(t, lab.Binary(t), args...).Stdout, -1) {
		rows = append(rows, match[1])
	}
	return rows
}

// await waits until the status has a reason with the cause, and the page shows it and what it holds.
func (h holds) await(t *testing.T, app *lab.App, what, cause string) {
	t.Helper()
	b := h.show(t, app)
	lab.Await(t, "the page to give the reason of the status", func() error {
		rows, page := h.rows(t, app), b.eval(`$("#detail").innerText`)
		for _, row := range rows {
			if strings.Contains(row, cause) && strings.Contains(page, row) && strings.Contains(page, what) {
				return nil
			}
		}
		return fmt.Errorf("want %s held by %q; the status has %q, and the page:\n%s", what, cause, rows, page)
	})
}

func (h holds) awaitNone(t *testing.T, app *lab.App) {
	t.Helper()
	h.show(t, app).await(`/\bheld\b/i.test($("#detail").innerText)`, "false")
	if rows := h.rows(t, app); rows != nil {
		t.Errorf("the status has %q", rows)
	}
}

func (h holds) podsPromotionAndScaleDown(t *testing.T) {
	ns := h.lab.Isolated(t)
	app := ns.Deploy(lab.Rollout{Name: "cart", Replicas: 4, Steps: []string{lab.Weight(50), lab.Pause}})
	ns.Behave("v2", lab.Behaviour{Unready: true})
	hash := app.SetImage("v2").CurrentPodHash
	h.await(t, app, "Step 0/2 of revision "+hash, "ready pod")
	app.Expect(lab.All("v1"))
	ns.Behave("v2", lab.Behaviour{})
	app.AwaitPause(1)
	h.awaitNone(t, app)

	deaf := ns.Envoys[1]
	deaf.Relay.Pause()
	app.Promote()
	h.await(t, app, "The promotion of revision "+hash, "no acknowledgement from proxy "+deaf.ID)
	app.PromoteFull()
	h.await(t, app, "The scale-down of the revisions before "+hash, "no acknowledgement from proxy "+deaf.ID)
	if got := deaf.Percent(t, "cart."+ns.Name+".test", hash); got != 50 {
		t.Errorf("%s is said to be behind, and has weight %d", deaf.ID, got)
	}

	deaf.Relay.Resume()
	app.Await(lab.All("v2"))
	h.awaitNone(t, app)
}

func (h holds) blueGreen(t *testing.T) {
	ns := h.lab.Isolated(t)
	ns.Apply(lab.Service("active", "till"), lab.Merge(lab.Rollout{Namespace: ns.Name, Name: "till"}.YAML(), `
metadata: {annotations: {rollout-xds/config: "{hosts: [till.test], gateway: $GATEWAY}"}}
spec: {strategy: {canary: null, blueGreen: {activeService: active, autoPromotionEnabled: false}}}`))
	app := ns.App("till", "till.test")
	app.AwaitHealthy()
	app.Await(lab.All("v1"))

	deaf := ns.Envoys[1]
	deaf.Relay.Pause()
	app.SetImage("v2")
	app.AwaitPause(0)
	ns.DeletePods(ns.Pods("v1")[0])
	b := h.show(t, app)
	b.awaitText("#detail .title", "Paused")
	b.awaitText("#proxies", "1 of 2", deaf.ID)
	h.awaitNone(t, app)
	b.await(`$("#list a[href$='/till']").innerText.includes("held")`, "false")

	app.Promote()
	app.AwaitHealthy()
	app.Via(ns.Envoys[0]).Await(lab.All("v2"))
}
