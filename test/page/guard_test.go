//go:build system

package page

import (
	"net/http"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestPageShowsTheGuard(t *testing.T) {
	s := startScene(t)
	t.Run("a rescued canary", func(t *testing.T) { canaryIsRescued(s.in(t)) })
	t.Run("mirror copies", func(t *testing.T) { guardedCopiesFail(s.in(t)) })
	t.Run("no rescue, and no abort", func(t *testing.T) { guardOnlyReports(s.in(t)) })
}

func canaryIsRescued(s scene) {
	rollout := lab.Rollout{Name: "cart", Steps: weightSteps, Status: atWeight(33), Config: "{guard: {}, rescue: {}}"}
	canary := s.update(rollout, broken)
	s.show("cart")
	s.awaitText("#guard", "undecided", "for traffic")
	s.awaitAttention("cart", false)

	s.client("cart").AwaitStatus(http.StatusOK)
	reads := s.client("cart").Stream(50)
	s.awaitText(row("cart"), "guard: fail", "rescued", "canary failed")
	s.awaitAttention("cart", true)
	s.awaitText("#impact", "Stable rescued every failed request")
	s.awaitText("#revisions [data-role=canary]", "100%", "before the rescue")
	s.await(usersFail("cart"), "false")
	s.awaitText("#signals [data-key=errors]", "100%")
	s.awaitText("#latency [data-role=stable]", "v1", " ms")
	s.awaitText("#by-route", "rollout/default/cart")
	s.awaitText("#by-pod tr:nth-child(2)", canary.Name+" canary")

	if counts := reads.Stop(); counts.Failed > 0 {
		s.t.Errorf("the page says that all were rescued, and the client got %v", counts)
	}
	s.client("cart").Method(http.MethodPost).AwaitStatus(http.StatusInternalServerError)
	s.awaitText("#impact", "1 failed request was not rescued", "The rescue covers GET")

	rollout.Status = lab.Merge(rollout.Status, "{abort: true, phase: Degraded, currentStepIndex: 0}")
	s.update(rollout, broken)
	s.awaitText("#guard", "fail", "before the abort", canary.Name)
}

func guardedCopiesFail(s scene) {
	s.update(lab.Rollout{Name: "copied", Steps: mirrorSteps, Status: updating, Config: "guard: {}"}, broken)
	s.send(s.client("copied"))
	s.show("copied")
	s.awaitText(row("copied"), "guard: fail", "mirrored")
	s.awaitText("#impact", "mirror copies failed")
	s.await(`$("#impact .bad")`, "null")
	s.await(usersFail("copied"), "false")
}

func guardOnlyReports(s scene) {
	const config = "guard: {reportOnly: true, sample: 0.9}"
	s.update(lab.Rollout{Name: "watched", Steps: weightSteps, Status: atWeight(33), Config: config}, broken)
	s.send(s.client("watched"))
	s.show("watched")
	s.awaitText(row("watched"), "guard: fail", "reports only", "% fail")
	s.awaitText("#guard", "Reports only: reportOnly is set", "Users met", "a sample of 90%")
}
