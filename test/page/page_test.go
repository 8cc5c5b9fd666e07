//go:build system

package page

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestPageFollowsARollout(t *testing.T) {
	const markup = `<img src=x onerror="document.title='run'"><b>&amp;</b>`
	guarded := []string{"--token-file", lab.WriteFile(t, lab.TempDir(t), "token", "secret")}
	l := lab.Start(t, lab.Options{
		Peers: true, Spares: 2, ServeArgs: guarded,
		PluginArgs: append([]string{"--grace=10m", "--max-hold=10m"}, guarded...),
	})
	header := fmt.Sprintf(
		`{setHeaderRoute: {name: header, match: [{headerName: x-user, headerValue: {exact: %q}}]}}`,
		markup,
	)
	app := l.Namespace(t).
		Deploy(lab.Rollout{Steps: []string{lab.Weight(20), header, lab.Pause, lab.Weight(100), lab.Pause}})
	app.Via(l.Envoys[1]).Load() // The page comes from the other replica.

	b := open(t, l.Replicas[0].URL)
	b.await(`document.activeElement.id`, "token")
	b.press("wrong" + kb.Enter)
	b.awaitText("#login", "refused")
	b.press("secret" + kb.Enter)
	b.awaitText("#summary", "1 Rollout", "2 proxies")
	b.search("app" + kb.Enter)
	b.awaitText("#detail", app.Name, "Healthy")
	b.awaitText("#measured [data-role=stable]", "100%")
	b.awaitText("#steps", "skipped") // This is the first deploy.

	app.SetImage("v2")
	b.awaitText("#steps", "step 2/5", "2 pause")
	b.awaitText("#asked [data-role=canary]", "20%")
	b.awaitText("#routes", "x-user is "+markup, "Live")
	b.await(`document.querySelectorAll("#app img, #routes code *").length`, "0")
	b.awaitText("#proxies", "2 of 2")
	b.eval(`getSelection().selectAllChildren($("#routes code:last-child"))`)

	app.Promote()
	b.awaitText("#steps", "step 4/5")
	b.awaitText("#measured [data-role=canary]", "100%")
	b.await(`getSelection()`, markup)
	b.await(`[$("#search").value, document.activeElement.id]`, "app,search")
	b.await(`document.title`, app.ID()+" · rollout-xds")

	// Markup is refused even to a script that asks for it.
	b.await(`(() => { try { $("#list").innerHTML = "<b>"; } catch (e) { return e.name; } })()`, "TypeError")

	b.do(chromedp.Reload())
	b.awaitText("#steps", "step 4/5")

	held := holds{l, b, guarded}
	t.Run("pods, a promotion and a scale-down are waited for", held.podsPromotionAndScaleDown)
	t.Run("blue-green is never held", held.blueGreen)

	l.Replicas[1].Kill()
	b.awaitText("#banner", "does not answer")
	app.Promote()
	held.await(t, app, "The promotion of revision "+app.Status().CurrentPodHash, "is gone or silent")
	l.Replicas[0].Kill()
	b.awaitText("#live", "Offline")
	l.Replicas[0].Restart()
	b.awaitText("#live", "Partial")
}

func TestPageWithAThousandRollouts(t *testing.T) {
	const served = "{stableRS: a, currentPodHash: a, phase: Healthy}"
	var many []string
	for i := range 999 {
		many = append(many, lab.Rollout{Name: fmt.Sprintf("app-%03d", i), Gateway: "idle", Status: served}.YAML())
	}
	f := lab.StartFiles(
		t,
		lab.FilesOptions{Serve: lab.ServeOptions{Gateways: lab.Gateways(t, lab.DefaultGateway, "idle")}},
	)
	f.Write("many.yaml", many...)
	backend := lab.StartBackend(t, "v1")
	f.Write("one.yaml", lab.Rollout{Name: "shop", Status: served}.YAML(), backend.Pod("default", "shop", "a"))

	b := open(t, f.Replica.URL)
	b.awaitText("#summary", "1,000 Rollouts")
	b.search("default app-7")
	b.await(`$("#list").children.length`, "100")
	b.press(kb.ArrowDown + kb.ArrowDown + kb.ArrowDown + kb.ArrowUp + kb.Enter)
	b.awaitText("#detail h1", "app-701")
	b.eval(`$("#list").scrollTop = 3000`)

	// A new Problem, and a proxy that rejects, disturb nothing.
	f.Replica.StartFakeProxy(t, lab.DefaultGateway, "<i>picky</i>").Reject("<u>no</u>")
	f.Write(
		"one.yaml",
		lab.Rollout{Name: "shop", Status: served, Config: "{pathPrefix: /new, hosst: x}"}.YAML(),
		backend.Pod("default", "shop", "a"),
	)
	f.Write(
		"more.yaml",
		lab.Rollout{Name: "till", Status: served}.YAML(),
		lab.StartBackend(t, "v1").Pod("default", "till", "a"),
	)
	b.awaitText("#summary", "1,001 Rollouts", "1 behind")
	b.await(
		`[$("#list").scrollTop, $("#search").value, document.activeElement.hash]`,
		"3000,default app-7,#default/app-701",
	)

	b.eval(`location.hash = "default/shop"`)
	b.awaitText("#problems", "hosst")
	b.eval(`location.hash = "default/till"`)
	b.awaitText("#proxies", "<i>picky</i>", "Rejecting", "<u>no</u>")

	colours := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		if _, err := chromedp.Call(
			b.ctx,
			emulation.SetEmulatedMedia,
			emulation.SetEmulatedMediaParams{Features: features},
		); err != nil {
			t.Fatal(err)
		}
		colours[b.eval(`getComputedStyle(document.body).backgroundColor`)] = true
	}
	if len(colours) != 2 {
		t.Errorf("light and dark have the same background: %v", colours)
	}

	b.do(chromedp.EmulateViewport(360, 700))
	b.await(`[$("nav").checkVisibility(), $("main").scrollWidth <= innerWidth]`, "false,true")
	b.eval(`$(".back").click()`)
	b.await(`[$("nav").checkVisibility(), $("main").checkVisibility()]`, "true,false")
}
