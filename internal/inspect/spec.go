package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// argoFields are those of Argo Rollouts 1.10, in the mappings where a misspelling changes traffic.
var argoFields = []struct{ field, keys string }{
	{"spec", "analysis minReadySeconds paused progressDeadlineAbort progressDeadlineSeconds replicas restartAt " +
		"revisionHistoryLimit rollbackWindow selector strategy template workloadRef"},
	{"spec.strategy", "blueGreen canary"},
	{"spec.strategy.canary", "abortScaleDownDelaySeconds analysis antiAffinity canaryMetadata canaryService dynamicStableScale " +
		"maxSurge maxUnavailable minPodsPerReplicaSet pingPong replicaProgressThreshold scaleDownDelayRevisionLimit " +
		"scaleDownDelaySeconds stableMetadata stableService steps trafficRouting"},
	{"spec.strategy.canary.trafficRouting", "alb ambassador apisix appMesh istio managedRoutes maxTrafficWeight nginx plugins smi traefik"},
	{"spec.strategy.canary.trafficRouting.plugins", rollout.PluginName},
}

// checkSpelling reports only keys that are close to a known one: any other may be a later Argo's.
func (in *Input) checkSpelling(r *rollout.Rollout) (problems []rollout.Problem) {
	for _, m := range argoFields {
		known := strings.Fields(m.keys)
		for _, key := range in.files[r.Ref].Keys(r.Ref, m.field) {
			if near := rollout.Nearest(key, known); near != "" && !slices.Contains(known, key) && max(len(key)-len(near), len(near)-len(key)) <= 2 {
				problems = append(problems, rollout.Problem{Code: rollout.CodeUnknownField, Severity: rollout.Error, Object: r.Ref,
					Field: m.field + "." + key, Cause: "there is no such field", Fix: fmt.Sprintf("did you mean %q?", near)})
			}
		}
	}
	return problems
}
