package main

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// busyApps is how many of a world's Rollouts are in mid-update, with two revisions. The others have one.
const busyApps = 100

// world is a namespace of Rollouts. The bench writes what Argo, the
// ReplicaSet controller and the kubelet would.
type world struct {
	t         lab.T
	cluster   *lab.Cluster
	namespace string
	apps      []*app
}

// app is a Rollout. Only one goroutine at a time may change it.
type app struct {
	*world
	name           string
	routing        routing
	uid            types.UID
	stable, canary *revision
	revisions      int
	weight         int
	// numbers holds the last that each kind of change was given.
	numbers map[string]int
}

// revision is a ReplicaSet with one pod, to begin with.
type revision struct {
	set     *appsv1.ReplicaSet
	hash    string
	pod     string
	backend *lab.Backend
}

func appName(i int) string      { return fmt.Sprint("app-", i) }
func hostOf(name string) string { return name + ".bench.test" }

// newWorld deals the routings out to its Rollouts. The first Rollout of each gets pods that really answer.
func newWorld(t lab.T, cluster *lab.Cluster, namespace string, rollouts int, routings []routing) *world {
	w := &world{t: t, cluster: cluster, namespace: namespace, apps: make([]*app, rollouts)}
	cluster.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")
	inParallel(rollouts, func(i int) {
		a := w.newRoutedApp(appName(i), routings[i%len(routings)])
		answering := i < len(routings)
		a.stable = a.newRevision(answering)
		a.canary = a.stable
		if i < busyApps {
			a.canary = a.newRevision(answering)
			a.step()
		} else {
			a.setWeight(0)
		}
		a.createRoutes()
		w.apps[i] = a
	})
	return w
}

func (w *world) busy() []*app { return w.apps[:min(len(w.apps), busyApps)] }

// inParallel keeps enough writes under way to fill the API server.
func inParallel(n int, do func(i int)) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range min(n, 32) {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	wg.Wait()
}

func (w *world) newApp(name string) *app { return w.newRoutedApp(name, ownHost) }

func (w *world) newRoutedApp(name string, r routing) *app {
	created := w.create(rolloutKind, name, fmt.Sprintf(`"spec": {"replicas": 1,
		"selector": {"matchLabels": {"app": %[1]q}},
		"template": {"metadata": {"labels": {"app": %[1]q}}, "spec": {"containers": [{"name": "app", "image": "app:v1",
			"ports": [{"name": "http", "containerPort": %[2]d}], "lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}]}},
		"strategy": {"canary": {"steps": %[3]s, %[4]s}}}`, name, lab.Port, usualSteps, r.strategy(name)))
	return &app{world: w, name: name, routing: r, uid: created.GetUID()}
}

const usualSteps = `[{"setWeight": 10}, {"pause": {}}, {"setWeight": 50}, {"pause": {}}]`

func (a *app) newRevision(answering bool) *revision {
	a.revisions++
	r := &revision{hash: fmt.Sprintf("5d8f7%05d", a.revisions)}
	version := fmt.Sprint("v", a.revisions)
	labels := map[string]string{"app": a.name, input.HashLabel: r.hash}
	set, err := a.cluster.Core.AppsV1().ReplicaSets(a.namespace).Create(context.Background(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name:        a.name + "-" + r.hash,
			Labels:      labels,
			Annotations: map[string]string{input.RevisionAnnotation: fmt.Sprint(a.revisions)},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "argoproj.io/v1alpha1",
				Kind:       "Rollout",
				Name:       a.name,
				UID:        a.uid,
				Controller: new(true),
			}},
		},
		Spec: appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Name:  "app",
				Image: "app:" + version,
				Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: lab.Port}},
			}}},
		}},
	}, metav1.CreateOptions{})
	check(a.t, err)
	r.set = set
	if answering {
		r.backend = lab.StartBackend(a.t, version)
	}
	r.pod = a.addPod(r, nil)
	return r
}

var podsMade atomic.Int64

// addPod starts a ready pod of the revision, shaped like model if there is one, and returns its name.
func (a *app) addPod(r *revision, model *corev1.Pod) string {
	n := podsMade.Add(1)
	pods := a.cluster.Core.CoreV1().Pods(a.namespace)
	pod := cmp.Or(model, &corev1.Pod{Spec: r.set.Spec.Template.Spec}).DeepCopy()
	status := pod.Status
	pod.Name = fmt.Sprintf("%s-%05x", r.set.Name, n)
	for key, value := range r.set.Labels {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
	}
	owner := metav1.NewControllerRef(r.set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	pod.OwnerReferences = []metav1.OwnerReference{*owner}
	pod, err := pods.Create(context.Background(), pod, metav1.CreateOptions{})
	check(a.t, err)

	// No request goes to these addresses, and the lab hands out none from this block.
	status.PodIP = fmt.Sprintf("127.255.%d.%d", n/254%256, 1+n%254)
	status.Phase = corev1.PodRunning
	status.QOSClass = pod.Status.QOSClass
	if r.backend != nil && r.pod == "" {
		status.PodIP = r.backend.IP
	}
	status.Conditions = append(status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	pod.Status = status
	_, err = pods.UpdateStatus(context.Background(), pod, metav1.UpdateOptions{})
	check(a.t, err)
	return pod.Name
}

//go:embed pod.yaml
var fullPodYAML []byte

// fullPod is a pod as production has them.
func fullPod(t lab.T) *corev1.Pod {
	var pod corev1.Pod
	check(t, yaml.UnmarshalStrict(fullPodYAML, &pod))
	return &pod
}

func (a *app) deletePod(name string) {
	check(a.t, a.cluster.Core.CoreV1().Pods(a.namespace).Delete(context.Background(), name, metav1.DeleteOptions{}))
}

func (a *app) deleteRevision(r *revision) {
	a.deletePod(r.pod)
	sets := a.cluster.Core.AppsV1().ReplicaSets(a.namespace)
	check(a.t, sets.Delete(context.Background(), r.set.Name, metav1.DeleteOptions{}))
}

// step moves to another weight that leaves both revisions some traffic.
func (a *app) step() { a.setWeight(a.weight%97 + 1) }

// setWeight is the one write that a step takes.
func (a *app) setWeight(weight int) {
	a.weight = weight
	phase := "Paused"
	index := 1
	if a.canary == a.stable {
		phase = "Healthy"
		index = 4
	}
	patch := fmt.Appendf(nil, `{"status": {"phase": %q, "currentStepIndex": %d,
		"stableRS": %[3]q, "currentPodHash": %[4]q, "canary": {"weights": {
		"stable": {"podTemplateHash": %[3]q, "weight": %[5]d}, "canary": {"podTemplateHash": %[4]q, "weight": %[6]d}}}}}`,
		phase, index, a.stable.hash, a.canary.hash, 100-weight, weight)
	_, err := a.cluster.Dynamic.Resource(lab.Rollouts).Namespace(a.namespace).
		Patch(context.Background(), a.name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	check(a.t, err)
}

// promote makes the canary stable, and returns the revision that it replaces.
func (a *app) promote() (old *revision) {
	old = a.stable
	a.stable = a.canary
	a.setWeight(0)
	return old
}
