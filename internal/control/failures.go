package control

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/xds"
)

const codeNotEncoded input.Code = "NotEncoded"

// failures says why a resource could not be encoded. Proxies keep its last version meanwhile.
type failures map[gatewayKey]string

type gatewayKey struct {
	gateway string
	xds.Key
}

func compareKeys(a, b gatewayKey) int {
	return cmp.Or(cmp.Compare(a.gateway, b.gateway), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
}

// record notes the outcome of encoding a Plan. After an error it marks all of the Plan's resources
// as failed. Then it clears those that the Change puts or drops.
func (f failures) record(gateway string, plan traffic.Plan, encoded xds.Change, err error) {
	if err != nil {
		for _, key := range snapshot.Keys(plan) {
			f[gatewayKey{gateway, key}] = err.Error()
		}
	}
	if len(f) > 0 {
		for _, key := range append(keysOf(encoded.Put), encoded.Drop...) {
			delete(f, gatewayKey{gateway, key})
		}
	}
}

func (f failures) problems() []input.Problem {
	var problems []input.Problem
	for _, key := range slices.SortedFunc(maps.Keys(f), compareKeys) {
		problems = append(problems, input.Problem{
			Code:     codeNotEncoded,
			Severity: input.Error,
			Cause:    fmt.Sprintf("%s of gateway %s keeps its last version: %s", key.Key, key.gateway, f[key]),
			Fix:      "undo the last change to it, and report this as a bug",
		})
	}
	return problems
}

// rejections reports each of the keys that failed as if proxies had rejected it.
// Otherwise their ACK of its last version would confirm a step.
func (f failures) rejections(gateway string, keys []xds.Key) (rejections []xds.Rejection) {
	for _, key := range keys {
		if reason, ok := f[gatewayKey{gateway, key}]; ok {
			rejections = append(rejections, xds.Rejection{Resource: key.String(), Reason: reason})
		}
	}
	return rejections
}

// addTo adds the rejections of each question to a cohort's Lacks.
func (f failures) addTo(cohort *xds.Cohort, gateway string, questions []xds.Question) {
	for _, q := range questions {
		rejections := f.rejections(gateway, q.Keys)
		if rejections == nil {
			continue
		}
		i := slices.IndexFunc(cohort.Lacks, func(lack xds.Lack) bool { return lack.Question == q.ID })
		if i < 0 {
			i = len(cohort.Lacks)
			cohort.Lacks = append(cohort.Lacks, xds.Lack{Question: q.ID})
		}
		cohort.Lacks[i].Rejected = append(cohort.Lacks[i].Rejected, rejections...)
	}
}
