//go:build system

// Package page drives the web page in headless Chromium, which must be on PATH.
package page

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

// open fails the test at its end if a script has thrown, or the content security policy has blocked anything.
func open(t *testing.T, url string) browser {
	t.Helper()
	options := append(
		chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(lab.Patience),
		chromedp.UserDataDir(
			lab.TempDir(t),
		),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
	)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watching sync.WaitGroup
	t.Cleanup(func() { closeTab(); stop(); watching.Wait() })
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Type == chromedp.ConsoleException || strings.Contains(m.Text, "Content Security Policy") {
				t.Errorf("the browser's console: %s", m.Text)
			}
		}
	})
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, lab.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b browser) press(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

// search uses the shortcut. KeyEvent would type the slash even though the page prevents that.
func (b browser) search(keys string) {
	b.t.Helper()
	if _, err := chromedp.Call(
		b.ctx,
		input.DispatchKeyEvent,
		input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"},
	); err != nil {
		b.t.Fatal(err)
	}
	b.press(keys)
}

// eval returns the value of a script as text. In it, $ is querySelector.
func (b browser) eval(script string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, lab.Patience)
	defer cancel()
	value, err := chromedp.Run(
		ctx,
		chromedp.Evaluate[string](`(($) => String(`+script+`))((s) => document.querySelector(s))`),
	)
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

func (b browser) await(script, want string) {
	b.t.Helper()
	lab.Await(b.t, script, func() error {
		if got := b.eval(script); got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

// awaitText waits until the element is shown and holds all the texts.
func (b browser) awaitText(selector string, texts ...string) {
	b.t.Helper()
	lab.Await(b.t, selector, func() error {
		got := b.eval(fmt.Sprintf(`$(%q)?.checkVisibility() ? $(%[1]q).innerText : "(not shown)"`, selector))
		for _, text := range texts {
			if !strings.Contains(got, text) {
				return fmt.Errorf("no %q in %q", text, got)
			}
		}
		return nil
	})
}
