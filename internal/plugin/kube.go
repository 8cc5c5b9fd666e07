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

	"github.com/rollout-xds/rollout-xds/rollout"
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

func (k kube) resource(plural, namespace string) dynamic.ResourceInterface {
	return k.client.Resource(schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: plural}).Namespace(namespace)
}

func (k kube) rollout(ctx context.Context, id rollout.ID) (*argoRollout, error) {
	object, err := k.resource("rollouts", id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	r := &argoRollout{}
	return r, json.Unmarshal(data, r)
}

// availableCanaries reads what Argo goes by: the status of the newest ReplicaSet.
func (k kube) availableCanaries(ctx context.Context, r *argoRollout) (int, error) {
	replicaSets := k.client.Resource(schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}).Namespace(r.ObjectMeta.Namespace)
	list, err := replicaSets.List(ctx, metav1.ListOptions{LabelSelector: rollout.HashLabel + "=" + r.Status.CurrentPodHash})
	if err != nil {
		return 0, err
	}
	for _, set := range list.Items {
		if owner := metav1.GetControllerOf(&set); owner != nil && string(owner.UID) == r.ObjectMeta.UID {
			available, _, err := unstructured.NestedInt64(set.Object, "status", "availableReplicas")
			return int(available), err
		}
	}
	return 0, nil
}

// saveWeights returns the Rollout's new resourceVersion.
func (k kube) saveWeights(ctx context.Context, r *argoRollout, w weights) (string, error) {
	if len(w.Additional) == 0 {
		w.Additional = nil // null removes the list
	}
	body, err := json.Marshal(w)
	if err != nil {
		return "", err
	}
	return k.patchStatus(ctx, r, fmt.Sprintf(`{"canary":{"weights":%s}}`, body))
}

func (k kube) abort(ctx context.Context, r *argoRollout) error {
	_, err := k.patchStatus(ctx, r, `{"abort":true}`)
	return err
}

// endStep does what `kubectl argo rollouts promote` does to a Rollout that is not paused.
func (k kube) endStep(ctx context.Context, r *argoRollout) error {
	_, err := k.patchStatus(ctx, r, fmt.Sprintf(`{"currentStepIndex":%d}`, r.Status.CurrentStepIndex+1))
	return err
}

// patchStatus fails with a conflict unless the Rollout is still as r has it.
func (k kube) patchStatus(ctx context.Context, r *argoRollout, status string) (version string, err error) {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":%s}`, r.ObjectMeta.ResourceVersion, status)
	options := metav1.PatchOptions{FieldManager: "rollout-xds"}
	patched, err := k.resource("rollouts", r.ObjectMeta.Namespace).Patch(ctx, r.ObjectMeta.Name, types.MergePatchType, patch, options, "status")
	if err != nil {
		return "", err
	}
	return patched.GetResourceVersion(), nil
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
		run, err := k.resource("analysisruns", r.ObjectMeta.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return "", err
		}
		phase, _, _ := unstructured.NestedString(run.Object, "status", "phase")
		message, _, _ := unstructured.NestedString(run.Object, "status", "message")
		if (phase == "Failed" || phase == "Error") && run.GetLabels()[rollout.HashLabel] == r.Status.CurrentPodHash {
			return strings.TrimSuffix(fmt.Sprintf("AnalysisRun %s is %s: %s", name, phase, message), ": "), nil
		}
	}
	return "", nil
}
