package inspect

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// checkPods warns of a pod template that has no preStop delay, or that is not among the manifests.
func (in *Input) checkPods(r *rollout.Rollout) []rollout.Problem {
	owner := templateOwner(r)
	template, known := in.templateOf(r)
	if !known {
		cause := fmt.Sprintf("%s %s is not among the manifests, so its labels, ports and preStop delay are not checked",
			owner.Kind, owner.Name)
		return []rollout.Problem{newWarning(r.Ref, UnknownWorkload, "spec.workloadRef", cause, "pass its file too")}
	}
	if slices.ContainsFunc(template.Containers, func(c rollout.Container) bool { return c.PreStop }) {
		return nil
	}
	return []rollout.Problem{newWarning(owner, NoPreStop, "spec.template.spec.containers",
		"no container has a preStop delay, so a pod may stop serving before the proxies hear of its end",
		"add lifecycle: {preStop: {sleep: {seconds: 5}}}")}
}
