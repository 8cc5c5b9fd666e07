package inspect

import (
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// argoKeys are those of Argo Rollouts 1.10, under each field where a misspelling changes traffic.
var argoKeys = []struct {
	field string
	keys  []string
}{
	{"spec", strings.Fields(`
		analysis minReadySeconds paused progressDeadlineAbort progressDeadlineSeconds replicas restartAt
		revisionHistoryLimit rollbackWindow selector strategy template workloadRef`)},
	{"spec.strategy", strings.Fields(`blueGreen canary`)},
	{canaryField, strings.Fields(`
		abortScaleDownDelaySeconds analysis antiAffinity canaryMetadata canaryService dynamicStableScale
		maxSurge maxUnavailable minPodsPerReplicaSet pingPong replicaProgressThreshold scaleDownDelayRevisionLimit
		scaleDownDelaySeconds stableMetadata stableService steps trafficRouting`)},
	{routingField, strings.Fields(`
		alb ambassador apisix appMesh istio managedRoutes maxTrafficWeight nginx plugins smi traefik`)},
	{routingField + ".plugins", []string{input.PluginName}},
}

// safeguardKeys are fields of the config whose absence nobody would notice until it is too late.
var safeguardKeys = []string{"guard", "rescue", "policies"}

// checkSpelling reports only the unknown keys that are close to a known one: any other may be a later Argo's.
func (in *Input) checkSpelling(r *input.Rollout) []input.Problem {
	list := report.List{Object: r.Ref}
	for _, known := range argoKeys {
		for _, key := range in.files[r.Ref].Keys(r.Ref, known.field) {
			field := known.field + "." + key
			if slices.Contains(safeguardKeys, key) {
				list.Fail(input.CodeUnknownField, field, "there is no such field here, so it is off",
					"indent it under "+routingField+".plugins."+input.PluginName)
			} else if meant := intendedKey(key, known.keys); meant != "" {
				list.Fail(input.CodeUnknownField, field, "there is no such field", spelling.Suggest(meant))
			}
		}
	}
	return list.Problems
}

// intendedKey is the known key that a key misspells, if any.
func intendedKey(key string, known []string) string {
	if slices.Contains(known, key) {
		return ""
	}
	// Nearest also takes a name that only contains the other, as a new field's name may well do.
	const maxLengthDifference = 2
	nearest := spelling.Nearest(key, known)
	if max(len(key), len(nearest))-min(len(key), len(nearest)) > maxLengthDifference {
		return ""
	}
	return nearest
}
