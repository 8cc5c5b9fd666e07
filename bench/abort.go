package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// longestWait is how long a server may take over a Rollout before it counts as stuck.
const longestWait = 30 * time.Second

// adminClient keeps its connections, so that a timed call opens none.
var adminClient = &http.Client{Transport: &http.Transport{}, Timeout: longestWait}

// confirm waits, with the plugin's call, until each proxy has acknowledged that version of the Rollout.
// A proxy's own count of changed tables would not tell this Rollout's from those of the writes before it.
func (r *routedRig) confirm(a *app, resourceVersion string) error {
	resp, err := adminClient.Get(fmt.Sprintf("%s/v1/rollouts/%s/%s/wait?timeout=%v&resourceVersion=%s",
		r.replica.URL, a.namespace, a.name, lab.Patience, resourceVersion))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var answer admin.Answer
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		return err
	}
	if answer.Rollout == nil || len(answer.Proxies) == 0 || len(admin.Behind(answer.Proxies)) > 0 {
		return fmt.Errorf("the proxies lack version %s of %s: %+v", resourceVersion, a.name, answer.Proxies)
	}
	return nil
}

func (a *app) setAborted(aborted bool) (resourceVersion string) {
	return a.patch(rolloutKind, a.name, fmt.Sprintf(`"status": {"abort": %t}`, aborted), "status").GetResourceVersion()
}

// abort times from just before the write to the last ACK. It leaves the Rollout as it found it, and the server idle.
func (r *routedRig) abort(a *app) (time.Duration, error) {
	start := time.Now()
	err := r.confirm(a, a.setAborted(true))
	took := time.Since(start)
	if err == nil {
		idle(r.replica.Process)
	}
	version := a.setAborted(false)
	if err == nil {
		err = r.confirm(a, version)
	}
	if err == nil {
		idle(r.replica.Process)
	}
	return took, err
}

// abortCase aborts a Rollout right behind each kind of edit, on the same gateway. The abort that it is
// compared with follows the same edit in a namespace that serve does not watch.
func (b *bench) abortCase() {
	w := b.mixedWorld(b.Routed[1])
	unseen := b.unseenWorld()
	b.progress("abort: %d Rollouts", len(w.apps))
	r := b.mixedRig(w, b.fewProxies())
	defer r.stop()
	sampler := func(into *samples, c change, in *world) func() {
		return func() {
			a := in.first(c.of)
			name := b.fresh("new")
			c.write(a, a.number(c), name)
			took, err := r.abort(w.nth(c.of, 1))
			check(b.t, err)
			*into = append(*into, took)
			if c.undo != nil {
				c.undo(a, name)
				idle(r.replica.Process)
			}
		}
	}
	calm := make([]samples, len(edits))
	behind := make([]samples, len(edits))
	var samplers []func()
	for i, c := range edits {
		samplers = append(samplers, sampler(&calm[i], c, unseen), sampler(&behind[i], c, w))
	}
	b.takeTurns(func() {
		clear(calm)
		clear(behind)
	}, samplers...)
	for i, c := range edits {
		b.record("abort", size{len(w.apps), b.fewProxies()}, "behind "+c.name,
			append(behind[i].figures(), millis("idle", calm[i].quantile(0.5)))...)
		b.atMost(fmt.Sprintf("an abort behind %s at %d against an idle one", c.name, len(w.apps)),
			behind[i].over(calm[i]), 2, "x")
	}
}
