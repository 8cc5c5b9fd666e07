package plugin

import (
	"context"
	"fmt"
	"strings"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// watchStalled does for a stalled Rollout what Argo would do if its passes got that far: it aborts
// when an analysis has failed. Letting one pass through instead could promote a Rollout, or shrink
// stable, as Argo's cache may not hold the failure yet.
func (p *Plugin) watchStalled(ctx context.Context) {
	for m, r := range p.stalledRollouts() {
		err := p.abortIfAnalysisFailed(ctx, m, r)
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			p.log.Warn("cannot follow the analysis of a held Rollout", zap.Stringer("rollout", r.id()), zap.Error(err))
		}
	}
}

func (p *Plugin) abortIfAnalysisFailed(ctx context.Context, m *memory, r *argoRollout) error {
	failure, err := p.kube.failedAnalysis(ctx, r)
	if err != nil || failure == "" {
		return err
	}
	if err := p.kube.abort(ctx, r); err != nil {
		return err
	}
	p.setStalled(m, nil)
	p.warn(r, analysisFailed,
		fmt.Sprintf("Aborted revision %s while it was held: %s", r.Status.CurrentPodHash, failure))
	return nil
}

// abort does what `kubectl argo rollouts abort` does, unless the Rollout has changed since r.
func (k kube) abort(ctx context.Context, r *argoRollout) error {
	_, err := k.patchStatus(ctx, r, `{"abort":true}`)
	return err
}

// failedAnalysis describes a current AnalysisRun for which Argo would abort, if there is one.
func (k kube) failedAnalysis(ctx context.Context, r *argoRollout) (string, error) {
	// Just after a retry, the status still names the runs of the attempt before.
	if r.promoted() || r.Status.AbortedAt != nil {
		return "", nil
	}
	names := []string{
		r.Status.Canary.CurrentBackgroundAnalysisRunStatus.Name,
		r.Status.Canary.CurrentStepAnalysisRunStatus.Name,
	}
	for _, name := range names {
		if name == "" {
			continue
		}
		run, err := k.client.Resource(analysisRuns).Namespace(r.ObjectMeta.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return "", err
		}
		phase, _, _ := unstructured.NestedString(run.Object, "status", "phase")
		message, _, _ := unstructured.NestedString(run.Object, "status", "message")
		failed := phase == "Failed" || phase == "Error"
		if failed && run.GetLabels()[input.HashLabel] == r.Status.CurrentPodHash {
			return strings.TrimSuffix(fmt.Sprintf("AnalysisRun %s is %s: %s", name, phase, message), ": "), nil
		}
	}
	return "", nil
}
