package lab

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Namespace is one test's part of a cluster.
type Namespace struct {
	Name string
	// Gateway and Envoys are where Deploy serves a Rollout, and where Client sends requests.
	Gateway string
	Envoys  []*Envoy
	// Replicas are asked for their view if the test fails.
	Replicas []*Replica
	Cluster  *Cluster

	t        T
	inFlight sync.RWMutex
}

var (
	namespaces atomic.Int64
	notInLabel = regexp.MustCompile(`[^a-z0-9]+`)
)

// Namespace makes a namespace that is named after the test. At the end its Rollouts and Deployments
// are deleted; after a failure they are described first.
func (c *Cluster) Namespace(t T) *Namespace {
	t.Helper()
	label := notInLabel.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	ns := &Namespace{Name: fmt.Sprintf("t%d-%.24s", namespaces.Add(1), label), Gateway: DefaultGateway, Cluster: c, t: t}
	ns.Name = strings.TrimRight(ns.Name, "-")
	ns.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + ns.Name + "}}")
	t.Cleanup(func() {
		if t.Failed() {
			ns.dump()
		}
		ctx, cancel := context.WithTimeout(context.Background(), Patience/4)
		defer cancel()
		_ = c.Dynamic.Resource(Rollouts).Namespace(ns.Name).
			DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		_ = c.Core.AppsV1().Deployments(ns.Name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	})
	return ns
}

func (ns *Namespace) dump() {
	ctx, cancel := context.WithTimeout(context.Background(), Patience/4)
	defer cancel()
	rollouts := ns.Cluster.Dynamic.Resource(Rollouts).Namespace(ns.Name)
	if list, err := rollouts.List(ctx, metav1.ListOptions{Limit: 3}); err == nil {
		for _, r := range list.Items {
			ns.t.Logf("Rollout %s/%s at resourceVersion %s:\n%s",
				ns.Name, r.GetName(), r.GetResourceVersion(), format(map[string]any{"status": r.Object["status"]}))
			for _, replica := range ns.Replicas {
				replica.dump(ns.t, "/v1/rollouts/"+ns.Name+"/"+r.GetName())
			}
		}
	}
	ofRollouts := metav1.ListOptions{FieldSelector: "involvedObject.kind=Rollout"}
	if events, err := ns.Cluster.Core.CoreV1().Events(ns.Name).List(ctx, ofRollouts); err == nil {
		ns.t.Logf("Events:\n%s", tail(describe(events.Items), 25))
	}
	for _, replica := range ns.Replicas {
		replica.dump(ns.t, "/v1/proxies")
	}
}

func describe(events []corev1.Event) string {
	var b strings.Builder
	for _, e := range events {
		fmt.Fprintf(&b, "%s %s: %s\n", e.Type, e.Reason, e.Message)
	}
	return b.String()
}

// Apply applies YAML in the namespace. $NAMESPACE and $GATEWAY in it stand for the namespace's own.
func (ns *Namespace) Apply(documents ...string) {
	ns.t.Helper()
	for _, document := range documents {
		ns.Cluster.Apply(ns.t, ns.Name, strings.NewReplacer("$NAMESPACE", ns.Name, "$GATEWAY", ns.Gateway).Replace(document))
	}
}

// Kubectl runs kubectl in the namespace.
func (ns *Namespace) Kubectl(args ...string) string {
	ns.t.Helper()
	return ns.Cluster.Kubectl(ns.t, append([]string{"--namespace", ns.Name}, args...)...)
}

// Client returns a client that sends requests for the host to the namespace's Envoys in turn.
func (ns *Namespace) Client(host string) Client {
	var addrs []string
	for _, e := range ns.Envoys {
		addrs = append(addrs, e.Addr)
	}
	c := NewClient(ns.t, host, addrs...)
	c.inFlight = &ns.inFlight
	return c
}

// Behave sets how the namespace's pods of a version act, now and in future.
func (ns *Namespace) Behave(version string, how Behaviour) { ns.Cluster.Behave(ns.Name, version, how) }

// Pods returns the pods of a version that run and are not being deleted.
func (ns *Namespace) Pods(version string) []*Pod {
	return ns.Cluster.kubelet.find(func(p *Pod) bool {
		return p.Namespace == ns.Name && p.Version == version && !p.ended && p.ends.IsZero()
	})
}

// AwaitPods waits until Pods has exactly n, and returns them.
func (ns *Namespace) AwaitPods(version string, n int) (pods []*Pod) {
	ns.t.Helper()
	Await(ns.t, fmt.Sprintf("%d pods of %s", n, version), func() error {
		pods = ns.Pods(version)
		if len(pods) != n {
			return fmt.Errorf("there are %v", pods)
		}
		return nil
	})
	return pods
}

// DeletePods deletes the pods, which serve on for their grace time.
func (ns *Namespace) DeletePods(pods ...*Pod) {
	ns.t.Helper()
	for _, p := range pods {
		must(ns.t, ns.Cluster.Core.CoreV1().Pods(ns.Name).Delete(context.Background(), p.Name, metav1.DeleteOptions{}))
	}
}

// Reap stands for the end of a preStop delay that was long enough, on a machine of any speed: each
// pod that is being deleted exits as soon as the Envoys have stopped using it, and the requests
// of the namespace's clients that were under way then have ended.
func (ns *Namespace) Reap() {
	ns.t.Helper()
	pods := ns.Cluster.kubelet.find(func(p *Pod) bool { return p.Namespace == ns.Name && !p.ended && !p.ends.IsZero() })
	for _, e := range ns.Envoys {
		Await(ns.t, e.ID+" to stop using deleted pods", func() error { return e.unused(ns.t, pods) })
	}
	ns.inFlight.Lock()
	defer ns.inFlight.Unlock()
	for _, p := range pods {
		p.Exit()
	}
}

// Received returns the requests that reached the namespace's pods of a version, past ones included.
func (ns *Namespace) Received(version string) (all []Received) {
	ofVersion := func(p *Pod) bool { return p.Namespace == ns.Name && p.Version == version }
	for _, p := range ns.Cluster.kubelet.find(ofVersion) {
		all = append(all, p.Received()...)
	}
	return all
}

// unused returns an error if one of the pods is an endpoint of a cluster that a route names.
func (e *Envoy) unused(t T, pods []*Pod) error {
	routes := e.Get(t, "/config_dump?resource=dynamic_route_configs")
	for line := range strings.Lines(e.Get(t, "/clusters")) {
		cluster, rest, _ := strings.Cut(line, "::")
		for _, p := range pods {
			if strings.HasPrefix(rest, p.IP+":") && strings.Contains(routes, `"`+cluster+`"`) {
				return fmt.Errorf("%v is in %s", p, cluster)
			}
		}
	}
	return nil
}
