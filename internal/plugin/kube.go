package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// kube reaches the API server with the Argo controller's own rights.
type kube struct{ client *dynamic.DynamicClient }

func newKube(cfg *rest.Config) (kube, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.Timeout = 10 * time.Second
	cfg.QPS = -1 // Argo's workers already bound the calls
	client, err := dynamic.NewForConfig(cfg)
	if err != nil {
		return kube{}, fmt.Errorf("make a Kubernetes client: %w", err)
	}
	return kube{client}, nil
}

func (k kube) resource(plural string, r *argoRollout) dynamic.ResourceInterface {
	return k.client.Resource(schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: plural}).Namespace(r.ObjectMeta.Namespace)
}

func (k kube) saveWeights(ctx context.Context, r *argoRollout, w weights) error {
	if len(w.Additional) == 0 {
		w.Additional = nil // null removes the list
	}
	body, err := json.Marshal(w)
	if err != nil {
		return err
	}
	return k.patchStatus(ctx, r, fmt.Sprintf(`{"canary":{"weights":%s}}`, body))
}

func (k kube) abort(ctx context.Context, r *argoRollout) error {
	return k.patchStatus(ctx, r, `{"abort":true}`)
}

// patchStatus fails with a conflict unless the Rollout is still as Argo passed it.
func (k kube) patchStatus(ctx context.Context, r *argoRollout, status string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":%s}`, r.ObjectMeta.ResourceVersion, status)
	_, err := k.resource("rollouts", r).Patch(ctx, r.ObjectMeta.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "rollout-xds"}, "status")
	return err
}

// failedAnalysis describes a current AnalysisRun for which Argo would abort, if there is one.
func (k kube) failedAnalysis(ctx context.Context, r *argoRollout) (string, error) {
	// Just after a retry, the status still names the runs of the attempt before.
	if r.promoted() || r.Status.AbortedAt != nil {
		return "", nil
	}
	for _, name := range []string{r.Status.Canary.CurrentBackgroundAnalysisRunStatus.Name, r.Status.Canary.CurrentStepAnalysisRunStatus.Name} {
		if name == "" {
			continue
		}
		run, err := k.resource("analysisruns", r).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return "", err
		}
		phase, _, _ := unstructured.NestedString(run.Object, "status", "phase")
		message, _, _ := unstructured.NestedString(run.Object, "status", "message")
		if (phase == "Failed" || phase == "Error") && run.GetLabels()["rollouts-pod-template-hash"] == r.Status.CurrentPodHash {
			return strings.TrimSuffix(fmt.Sprintf("AnalysisRun %s is %s: %s", name, phase, message), ": "), nil
		}
	}
	return "", nil
}
