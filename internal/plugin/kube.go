package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

var (
	rollouts     = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"}
	analysisRuns = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "analysisruns"}
	replicaSets  = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}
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

func (k kube) rollout(ctx context.Context, id input.ID) (*argoRollout, error) {
	object, err := k.client.Resource(rollouts).Namespace(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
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

// availableCanaries counts the canary's pods as Argo does: by the status of the newest ReplicaSet.
func (k kube) availableCanaries(ctx context.Context, r *argoRollout) (int, error) {
	options := metav1.ListOptions{LabelSelector: input.HashLabel + "=" + r.Status.CurrentPodHash}
	list, err := k.client.Resource(replicaSets).Namespace(r.ObjectMeta.Namespace).List(ctx, options)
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

// saveWeights writes status.canary.weights, and returns the Rollout's new resourceVersion.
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

// endStep does what `kubectl argo rollouts promote` does to a Rollout that is not paused.
func (k kube) endStep(ctx context.Context, r *argoRollout) error {
	_, err := k.patchStatus(ctx, r, fmt.Sprintf(`{"currentStepIndex":%d}`, r.Status.CurrentStepIndex+1))
	return err
}

// patchStatus fails with a conflict unless the Rollout is still as r has it.
func (k kube) patchStatus(ctx context.Context, r *argoRollout, status string) (version string, err error) {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":%s}`, r.ObjectMeta.ResourceVersion, status)
	options := metav1.PatchOptions{FieldManager: "rollout-xds"}
	resource := k.client.Resource(rollouts).Namespace(r.ObjectMeta.Namespace)
	patched, err := resource.Patch(ctx, r.ObjectMeta.Name, types.MergePatchType, patch, options, "status")
	if err != nil {
		return "", err
	}
	return patched.GetResourceVersion(), nil
}

// isUnexpected is for a Rollout that a replica has named. It may have changed or gone since, and another controller's
// may be forbidden.
func isUnexpected(err error) bool {
	return err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err)
}
