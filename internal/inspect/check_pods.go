package inspect

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// checkPods warns of a pod template that has no preStop delay, or that is not among the manifests.
func (in *Input) checkPods(r *input.Rollout) []input.Problem {
	owner := templateOwner(r)
	template, known := in.templateOf(r)
	if !known {
		cause := fmt.Sprintf("%s %s is not among the manifests, so its labels, ports and preStop delay are not checked",
			owner.Kind, owner.Name)
		return []input.Problem{newWarning(r.Ref, UnknownWorkload, "spec.workloadRef", cause, "pass its file too")}
	}
	if slices.ContainsFunc(template.Containers, func(c input.Container) bool { return c.PreStop }) {
		return nil
	}
	return []input.Problem{newWarning(owner, NoPreStop, "spec.template.spec.containers",
		"no container has a preStop delay, so a pod may stop serving before the proxies hear of its end",
		"add lifecycle: {preStop: {sleep: {seconds: 5}}}")}
}
