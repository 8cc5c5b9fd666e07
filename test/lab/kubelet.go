package lab

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const nodeName = "lab"

// Pod is a pod that the simulated kubelet runs: a [Backend] on the containers' ports, whose version
// is the first image's tag.
type Pod struct {
	*Backend
	Namespace string

	kubelet *kubelet
	uid     types.UID
	// The kubelet's mutex guards the rest.
	own   *Behaviour
	ends  time.Time // zero until the pod is deleted
	ended bool
}

// kubelet schedules pods, runs them, reports their readiness, and ends them when their grace time is over.
type kubelet struct {
	t     T
	api   kubernetes.Interface
	newIP func() (string, error)
	store cache.Store
	queue workqueue.TypedRateLimitingInterface[string]

	mu         sync.Mutex
	pods       []*Pod
	running    map[string]*Pod
	behaviours map[podGroup]Behaviour
	// tls is by namespace.
	tls map[string]*tls.Config
}

type podGroup struct{ namespace, version string }

func startKubelet(t T, api kubernetes.Interface, newIP func() (string, error)) *kubelet {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[string](5*time.Millisecond, time.Second)
	k := &kubelet{
		t:          t,
		api:        api,
		newIP:      newIP,
		running:    map[string]*Pod{},
		behaviours: map[podGroup]Behaviour{},
		tls:        map[string]*tls.Config{},
		queue:      workqueue.NewTypedRateLimitingQueue(retries),
	}
	k.store = cache.NewStore(cache.MetaNamespaceKeyFunc)
	// An informer would back off for up to a minute when the API server is restarted again and again.
	pods := cache.NewListWatchFromClient(api.CoreV1().RESTClient(), "pods", "", fields.Everything())
	store := queueingStore{k.store, k.queue}
	reflector := cache.NewReflectorWithOptions(pods, &corev1.Pod{}, store, cache.ReflectorOptions{
		Backoff: &wait.Backoff{Duration: 250 * time.Millisecond},
	})
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	go reflector.RunWithContext(ctx)
	for range 4 {
		wg.Go(func() { k.work(ctx) })
	}
	t.Cleanup(func() {
		cancel()
		k.queue.ShutDown()
		wg.Wait()
		for _, p := range k.running {
			p.Close()
		}
	})
	return k
}

// queueingStore queues the key of each pod that changes.
type queueingStore struct {
	cache.Store
	queue workqueue.TypedInterface[string]
}

func (s queueingStore) Add(pod any) error    { return s.changed(pod, s.Store.Add(pod)) }
func (s queueingStore) Update(pod any) error { return s.changed(pod, s.Store.Update(pod)) }
func (s queueingStore) Delete(pod any) error { return s.changed(pod, s.Store.Delete(pod)) }

func (s queueingStore) changed(pod any, err error) error {
	s.queue.Add(cache.MetaObjectToName(pod.(*corev1.Pod)).String())
	return err
}

func (s queueingStore) Replace(pods []any, version string) error {
	before := s.ListKeys()
	err := s.Store.Replace(pods, version)
	for _, key := range append(before, s.ListKeys()...) {
		s.queue.Add(key)
	}
	return err
}

func (k *kubelet) work(ctx context.Context) {
	for {
		key, stopped := k.queue.Get()
		if stopped {
			return
		}
		if err := k.sync(ctx, key); err != nil && !apierrors.IsNotFound(err) {
			k.queue.AddRateLimited(key)
		} else {
			k.queue.Forget(key)
		}
		k.queue.Done(key)
	}
}

func (k *kubelet) sync(ctx context.Context, key string) error {
	item, _, _ := k.store.GetByKey(key)
	pod, _ := item.(*corev1.Pod)
	if pod != nil && pod.Spec.NodeName != "" && pod.Spec.NodeName != nodeName {
		return nil
	}
	p, how, over := k.run(key, pod)
	if pod == nil {
		return nil
	}
	api := k.api.CoreV1().Pods(pod.Namespace)
	switch {
	case over:
		return api.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case pod.Spec.NodeName == "":
		// Only a pod that is bound to a node gets a grace time.
		binding := &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
			Target:     corev1.ObjectReference{Kind: "Node", Name: nodeName},
		}
		return api.Bind(ctx, binding, metav1.CreateOptions{})
	case p == nil:
		return nil
	case pod.Status.PodIP == p.IP && isReady(pod) != how.Unready: // The status is up to date.
		return nil
	}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if how.Unready {
		ready.Status = corev1.ConditionFalse
	}
	pod = pod.DeepCopy()
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{ready}
	pod.Status.ContainerStatuses = nil
	for _, c := range pod.Spec.Containers { // kubectl counts these
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name:  c.Name,
			Image: c.Image,
			Ready: !how.Unready,
			State: running,
		})
	}
	pod.Status.PodIP = p.IP
	pod.Status.PodIPs = []corev1.PodIP{{IP: p.IP}}
	_, err := api.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// run starts or ends the pod's server. over says that a deleted pod no longer has one.
func (k *kubelet) run(key string, pod *corev1.Pod) (p *Pod, how Behaviour, over bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	p = k.running[key]
	if p != nil && pod != nil && pod.DeletionTimestamp != nil {
		// A second deletion can only shorten the grace time.
		grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
		if ends := time.Now().Add(grace); p.ends.IsZero() || ends.Before(p.ends) {
			p.ends = ends
			time.AfterFunc(grace, func() { k.queue.Add(key) })
		}
	}
	if p != nil && p.mustEnd(pod) {
		p.Close()
		p.ended = true
		delete(k.running, key)
		p = nil
	}
	if p == nil && (pod == nil || pod.DeletionTimestamp != nil) {
		return nil, how, true
	}
	if p == nil {
		b, err := k.start(pod)
		if err != nil {
			k.t.Errorf("pod %s cannot start: %v", key, err)
			return nil, how, false
		}
		p = &Pod{Backend: b, Namespace: pod.Namespace, kubelet: k, uid: pod.UID}
		k.running[key] = p
		k.pods = append(k.pods, p)
	}
	return p, k.behave(p), false
}

// mustEnd is true once the Pod object is gone or replaced, or its grace time is over.
func (p *Pod) mustEnd(pod *corev1.Pod) bool {
	if pod == nil || pod.UID != p.uid {
		return true
	}
	return !p.ends.IsZero() && !time.Now().Before(p.ends)
}
func (k *kubelet) start(pod *corev1.Pod) (*Backend, error) {
	var ports []int
	for _, c := range pod.Spec.Containers {
		for _, port := range c.Ports {
			if port.Protocol == corev1.ProtocolTCP {
				ports = append(ports, int(port.ContainerPort))
			}
		}
	}
	ip, err := k.newIP()
	if err != nil {
		return nil, err
	}
	image := pod.Spec.Containers[0].Image
	return listen(pod.Name, image[strings.LastIndex(image, ":")+1:], ip, ports)
}

// behave gives the pod's server the narrowest Behaviour that was set for it.
func (k *kubelet) behave(p *Pod) Behaviour {
	how, ok := k.behaviours[podGroup{p.Namespace, p.Version}]
	if !ok {
		how = k.behaviours[podGroup{"", p.Version}]
	}
	if p.own != nil {
		how = *p.own
	}
	p.Backend.Behave(how)
	if config := k.tls[p.Namespace]; config != nil {
		p.ServeTLS(config)
	}
	return how
}

// change runs f under the lock, and then looks at the namespace's pods again.
func (k *kubelet) change(namespace string, f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	f()
	for key, p := range k.running {
		if namespace == "" || p.Namespace == namespace {
			k.behave(p)
			k.queue.Add(key)
		}
	}
}

func (k *kubelet) find(keep func(*Pod) bool) []*Pod {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(k.pods), func(p *Pod) bool { return !keep(p) })
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Behave sets how the pods of a version act, now and in future, in one namespace or in all ("").
func (c *Cluster) Behave(namespace, version string, how Behaviour) {
	c.kubelet.change(namespace, func() { c.kubelet.behaviours[podGroup{namespace, version}] = how })
}

// ServeTLS is [Backend.ServeTLS] for the namespace's pods, now and in future.
func (ns *Namespace) ServeTLS(config *tls.Config) {
	k := ns.Cluster.kubelet
	k.change(ns.Name, func() { k.tls[ns.Name] = config })
}

// Behave sets how this pod acts, whatever its version does.
func (p *Pod) Behave(how Behaviour) { p.kubelet.change(p.Namespace, func() { p.own = &how }) }

// Exit ends the grace time of a pod that has been deleted: its server is closed when Exit returns.
func (p *Pod) Exit() {
	p.kubelet.change(p.Namespace, func() { p.ends = time.Now() })
	p.Close()
}

func (p *Pod) String() string { return fmt.Sprintf("%s (%s)", p.Name, p.Version) }
