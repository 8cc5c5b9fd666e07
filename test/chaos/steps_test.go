package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// The steps of every Rollout. Those with no weight are the header step and the pause, and the last entry is the promotion.
var weights = []int{10, 0, 30, 50, 0, 70, 90, 100}

const (
	headerStep = 1
	pauseStep  = 4
	promotion  = 7
)

func manifestSteps() (steps []string) {
	for _, weight := range weights[:promotion] {
		steps = append(steps, lab.Weight(weight))
	}
	steps[headerStep] = lab.Header
	steps[pauseStep] = lab.Pause
	return steps
}

// has reports whether a proxy with this share has the step, or a later one.
func has(share lab.Share, step int) bool {
	if step == headerStep {
		// The promotion takes the header route away.
		return share.Header || share.Percent == 100
	}
	return share.Percent >= weights[step]
}

// follow waits for done. Whenever a step has ended, from next on, it checks that step against the proxies themselves.
func (u *user) follow(next int, done func(lab.Status) bool) {
	asked := 0
	for {
		nudged := time.Now()
		s := u.await("to go on", func(s lab.Status) bool {
			if w := s.Canary.Weights.Canary; w.PodTemplateHash == u.hash && w.Weight > asked {
				asked = w.Weight
				u.figures.asked.Add(1)
			}
			moved := u.reached(s) > next || done(s)
			if !moved && time.Since(nudged) > time.Second {
				u.nudge()
				nudged = time.Now()
			}
			return moved
		})
		if reached := u.reached(s); reached > next {
			u.check(next, reached)
			next = reached
		}
		if done(s) {
			return
		}
	}
}

// reached is the first step that has yet to end.
func (u *user) reached(s lab.Status) int {
	if s.StableRS == u.hash {
		return promotion + 1
	}
	return s.CurrentStepIndex
}

// check takes the steps that have just ended. Every proxy has each, or a HoldExpired has to own up to it.
func (u *user) check(from, to int) {
	shares := u.proxies.shares(u.t, u.host, u.hash)
	for step := from; step < to; step++ {
		u.figures.ended.Add(1)
		var behind []string
		for id, share := range shares {
			if !has(share, step) {
				behind = append(behind, fmt.Sprintf("%s has %+v", id, share))
			}
		}
		if len(behind) > 0 {
			u.expectHoldExpired(step, strings.Join(behind, ", "))
		}
	}
}

func (u *user) expectHoldExpired(step int, behind string) {
	u.unexplained.Add(1)
	defer u.unexplained.Add(-1)
	what := fmt.Sprintf("Step %d/%d of revision %s", step, promotion, u.hash)
	if step == promotion {
		what = "The promotion of revision " + u.hash
	}
	u.t.Logf("%s %s: %s ended early: %s", now(), u.app.Name, what, behind)
	lab.Await(u.t, u.app.Name+" to get a HoldExpired for: "+what, func() error {
		options := metav1.ListOptions{FieldSelector: "reason=HoldExpired,involvedObject.name=" + u.app.Name}
		events, err := u.lab.Core.CoreV1().Events(u.ns.Name).List(context.Background(), options)
		if err != nil {
			return err
		}
		for _, e := range events.Items {
			if strings.HasPrefix(e.Message, what) {
				u.t.Logf("%s %s: HoldExpired: %s", now(), u.app.Name, e.Message)
				return nil
			}
		}
		return errors.New("it ended early without one: " + behind)
	})
	if step == headerStep {
		u.figures.earlyHeaders.Add(1)
	} else {
		u.figures.earlyWeights.Add(1)
	}
}
