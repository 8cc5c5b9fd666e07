package watch

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// scene is one source, which watches a namespace of its own through a relay.
type scene struct {
	*recorder
	*lab.APIRelay
	cluster   *lab.Cluster
	namespace string
}

// The scenes mostly wait, so all run at once, whatever -parallel says.
func TestAnAPIServerInTrouble(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true, NoArgoCRDs: true})
	c.Apply(t, "", crd("argoproj.io", "Rollout", "rollouts", "v1alpha1"),
		crd("networking.istio.io", "VirtualService", "virtualservices", "v1"),
		crd("security.istio.io", "AuthorizationPolicy", "authorizationpolicies", "v1"))
	// The first object starts a CRD's watch cache, which has no history for a list from before that.
	c.Apply(t, "default", object("argoproj.io/v1alpha1", "Rollout", "first", "spec: {}"),
		object("networking.istio.io/v1", "VirtualService", "first", "spec: {}"),
		object("security.istio.io/v1", "AuthorizationPolicy", "first", "spec: {}"))
	reader := c.Account(t, lab.ReadAll)
	plays := map[string]func(*testing.T, *scene){
		"slow-list":            slowList,
		"throttled-watch":      throttledWatch,
		"throttled-page":       throttledPage,
		"failing-list":         failingList,
		"dropped-watches":      droppedWatches,
		"expired-watch":        expiredWatch,
		"outage":               outage,
		"lagging-server":       laggingServer,
		"list-across-outage":   listAcrossOutage,
		"restored-storage":     restoredStorage,
		"denied-kind":          deniedKind,
		"denied-watch":         deniedWatch,
		"optional-at-start":    optionalKindsFailAtTheStart,
		"optional-after-start": optionalKindsFailLater,
	}
	// Every source sees every Namespace, so none may be made during a scene.
	for name := range plays {
		c.Apply(t, "", object("v1", "Namespace", name, ""))
	}
	var scenes sync.WaitGroup
	for name, play := range plays {
		scenes.Go(func() {
			t.Run(name, func(t *testing.T) {
				s := &scene{APIRelay: c.StartAPIRelay(t, reader), cluster: c, namespace: name}
				s.write(t, "running")
				play(t, s)
			})
		})
	}
	scenes.Wait()
}

func (s *scene) start(t *testing.T) {
	s.recorder = start(t, Cluster(configOf(t, s.Kubeconfig), s.namespace, zap.NewNop()))
}

func (s *scene) sync(t *testing.T) {
	s.start(t)
	s.awaitSynced(true)
	s.batches()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outages = 0
}

// write makes a new Rollout, which stands for any news, such as an abort.
func (s *scene) write(t *testing.T, name string) {
	s.cluster.Apply(t, s.namespace, object("argoproj.io/v1alpha1", "Rollout", name, "spec: {}"))
}

func (s *scene) awaitRollout(name string) {
	s.t.Helper()
	s.awaitObject("Rollout "+s.namespace+"/"+name, true)
}

func (s *scene) awaitCalls(verb lab.Verb, resource string, n int) []lab.Call {
	s.t.Helper()
	s.await(fmt.Sprint(n, " calls to ", verb, " ", resource), func() bool { return len(s.Calls(verb, resource)) >= n })
	return s.Calls(verb, resource)
}

// expectLists allows one more list for each run of watches that a busy machine may have left without a
// bookmark. A source that lists before each watch is well past that.
func (s *scene) expectLists(want int, resources ...string) {
	s.t.Helper()
	for _, resource := range resources {
		got := len(s.Calls(lab.List, resource))
		most := want + len(s.Calls(lab.Watch, resource))/maxIdleWatches
		if got < want || got > most {
			s.t.Errorf("%d lists of %s, want %d to %d", got, resource, want, most)
		}
	}
}

func (s *scene) expectOneListEach() {
	s.t.Helper()
	s.expectLists(1, "rollouts", "replicasets", "pods", "services", "secrets", "virtualservices")
}

// expectGaps checks the least time between calls, which a busy machine can only lengthen.
func expectGaps(t *testing.T, calls []lab.Call, least ...time.Duration) {
	t.Helper()
	for i, want := range least {
		if got := calls[i+1].At.Sub(calls[i].At); got < want {
			t.Errorf("call %d to %s %s came after %s, want %s or more", i+2, calls[i].Verb, calls[i].Resource, got, want)
		}
	}
}

func (r *recorder) historySoFar() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.history)
}

// expectStillInSync excuses only an outage, which a busy machine can cause in any scene.
func (s *scene) expectStillInSync() {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if strings.Count(strings.Join(s.history, "\n"), "synced false") > s.outages {
		s.t.Errorf("it fell out of sync, with %d outages: %q", s.outages, s.history)
	}
}

// expectSyncWith waits for the sync, which must not come before a Rollout.
func (s *scene) expectSyncWith(name string) {
	s.t.Helper()
	s.awaitSynced(true)
	history := s.historySoFar()
	before := history[:slices.Index(history, "synced true")]
	if !strings.Contains(strings.Join(before, " "), "+"+name) {
		s.t.Errorf("in sync without %s: %q", name, history)
	}
}

// cutOff refuses every new call, and breaks the watches.
func (s *scene) cutOff() {
	s.Play(lab.Refuse(http.StatusServiceUnavailable, 0))
	s.DropWatches()
	s.awaitProblem("APIServerUnreachable")
	s.awaitSynced(false)
}

func pass(_ lab.Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(w, r)
}

// first plays a fault for the first n calls.
func first(n int32, fault lab.Fault) lab.Fault {
	var seen atomic.Int32
	return func(call lab.Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
		if seen.Add(1) <= n {
			fault(call, w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// each plays the fault for a call's verb and resource, such as "list pods".
func each(faults map[string]lab.Fault) lab.Fault {
	return func(call lab.Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
		if fault := faults[string(call.Verb)+" "+call.Resource]; fault != nil {
			fault(call, w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

var hang = lab.Delay(time.Hour)

// While the Pods are being listed, no probe is answered for long enough to make an outage.
func slowList(t *testing.T, s *scene) {
	s.Play(lab.When(lab.List, "pods", lab.Delay(12*time.Second)))
	s.start(t)
	s.awaitCalls(lab.List, "pods", 1)
	s.awaitCalls(lab.Watch, "rollouts", 1)
	s.Play(each(map[string]lab.Fault{"list pods": lab.Delay(12 * time.Second), "probe services": hang}))
	s.awaitProblem("APIServerUnreachable")
	s.Play(lab.When(lab.List, "pods", lab.Delay(12*time.Second)))
	s.expectSyncWith("running")
	s.expectOneListEach()
}

func throttledWatch(t *testing.T, s *scene) {
	s.Play(lab.When(lab.Watch, "rollouts", first(2, lab.Refuse(http.StatusTooManyRequests, 4))))
	s.start(t)
	s.awaitCalls(lab.Watch, "rollouts", 1)
	s.write(t, "aborted")
	s.expectSyncWith("aborted")
	expectGaps(t, s.Calls(lab.Watch, "rollouts"), 4*time.Second, 4*time.Second)
	s.expectOneListEach()
	s.awaitNoProblem()
}

func throttledPage(t *testing.T, s *scene) {
	s.write(t, "second")
	s.Play(each(map[string]lab.Fault{
		"list rollouts": func(_ lab.Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
			r.URL.RawQuery = "limit=1"
			next.ServeHTTP(w, r)
		},
		"page rollouts": first(2, lab.Refuse(http.StatusTooManyRequests, 2)),
	}))
	s.sync(t)
	s.awaitRollout("running")
	s.awaitRollout("second")
	expectGaps(t, s.Calls(lab.Page, "rollouts"), 2*time.Second, 2*time.Second)
	s.expectOneListEach()
}

func failingList(t *testing.T, s *scene) {
	s.Play(lab.When(lab.List, "pods", first(3, lab.Refuse(http.StatusInternalServerError, 0))))
	s.start(t)
	s.awaitProblem("pods cannot be read")
	if history := s.historySoFar(); len(history) > 0 && len(s.Calls(lab.List, "pods")) < 4 {
		t.Errorf("before the Pods were listed: %q", history)
	}
	s.awaitSynced(true)
	expectGaps(t, s.Calls(lab.List, "pods"), 800*time.Millisecond, 1600*time.Millisecond, 3200*time.Millisecond)
}

// The second watch ends as soon as it has begun.
func droppedWatches(t *testing.T, s *scene) {
	s.sync(t)
	s.awaitCalls(lab.Probe, "services", len(s.Calls(lab.Probe, "services"))+3)
	s.Play(lab.When(lab.Watch, "rollouts", first(1, func(lab.Call, http.ResponseWriter, *http.Request, http.Handler) {})))
	s.DropWatches()
	s.write(t, "aborted")
	s.awaitRollout("aborted")
	s.expectOneListEach()
}

func expiredWatch(t *testing.T, s *scene) {
	s.sync(t)
	s.Play(
		lab.When(lab.Watch, "rollouts", first(1, func(_ lab.Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
			r.URL.RawQuery = "watch=true&resourceVersion=1"
			next.ServeHTTP(w, r)
		})),
	)
	s.DropWatches()
	s.awaitCalls(lab.List, "rollouts", 2)
	s.write(t, "aborted")
	s.awaitRollout("aborted")
	s.expectLists(2, "rollouts")
	s.expectLists(1, "pods")
}

// The Rollouts' watch is the last to resume, and new Pods must wait for it.
func outage(t *testing.T, s *scene) {
	s.sync(t)
	s.cutOff()
	s.write(t, "aborted")
	s.cluster.Apply(t, s.namespace, object("v1", "Pod", "new", "spec: {containers: [{name: a, image: a}]}"))
	s.Play(lab.When(lab.Watch, "rollouts", lab.Delay(2*time.Second)))
	s.expectSyncWith("aborted")
	if got := s.batches(); !slices.Equal(got, []string{"+aborted +new"}) {
		t.Errorf("on catching up: %q", got)
	}
	s.expectOneListEach()
}

// A server whose cache is stuck takes a watch, and says nothing until its time is up.
func laggingServer(t *testing.T, s *scene) {
	s.sync(t)
	s.cutOff()
	s.write(t, "aborted")
	s.Play(lab.When(lab.Watch, "rollouts", func(_ lab.Call, w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_ = http.NewResponseController(w).Flush()
		timeout, _ := time.ParseDuration(r.URL.Query().Get("timeoutSeconds") + "s")
		select {
		case <-time.After(timeout):
		case <-r.Context().Done():
		}
	}))
	s.expectSyncWith("aborted")
	s.expectLists(2, "rollouts")
	s.expectLists(1, "pods")
}

// The answer to the list is made before the outage, and arrives after it.
func listAcrossOutage(t *testing.T, s *scene) {
	made := make(chan struct{})
	deliver := make(chan struct{})
	s.Play(
		lab.When(lab.List, "rollouts", first(1, func(_ lab.Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, r)
			close(made)
			select {
			case <-deliver:
				_, _ = answer.Body.WriteTo(w)
			case <-r.Context().Done():
			}
		})),
	)
	s.start(t)
	<-made
	s.cutOff()
	s.write(t, "aborted")
	s.Play(pass)
	close(deliver)
	s.expectSyncWith("aborted")
	s.expectLists(1, "rollouts")
}

// A watch from a version that the storage has yet to reach again would miss all until then.
func restoredStorage(t *testing.T, s *scene) {
	s.sync(t)
	s.cutOff()
	s.Play(lab.When(lab.Probe, "rollouts", func(_ lab.Call, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, `{"metadata": {"resourceVersion": "2"}}`)
	}))
	s.awaitSynced(true)
	s.expectLists(2, "rollouts")
	s.expectLists(1, "pods")
}

func deniedKind(t *testing.T, s *scene) {
	s.cluster.Apply(t, s.namespace, object("v1", "Secret", "pair", "stringData: {tls.crt: a}"))
	s.cluster.Apply(t, s.namespace, object("v1", "ConfigMap", "ca", "data: {ca.crt: a}"))
	account := s.cluster.Account(
		t,
		required,
		rights("list watch", "endpointslices", "namespaces", "virtualservices", "authorizationpolicies"),
	)
	s.APIRelay = s.cluster.StartAPIRelay(t, account)
	s.sync(t)
	s.awaitProblem("secrets may not be read")
	s.awaitObject("Unread ConfigMap", true)
	// The next question is 3.2 s away or more, and the one before it 1.6 s.
	s.awaitCalls(lab.Probe, "services", len(s.Calls(lab.Probe, "services"))+4)
	s.expectLists(2, "secrets")
	s.cluster.Apply(
		t,
		s.namespace,
		object(
			"rbac.authorization.k8s.io/v1",
			"Role",
			"secrets",
			`rules: [{apiGroups: [""], resources: [secrets, configmaps], verbs: [list, watch]}]`,
		),
		object("rbac.authorization.k8s.io/v1", "RoleBinding", "secrets",
			`roleRef: {kind: Role, name: secrets}, subjects: [{kind: Group, name: "system:serviceaccounts"}]`),
	)
	s.awaitObject("Secret "+s.namespace+"/pair", true)
	s.awaitObject("ConfigMap "+s.namespace+"/ca", true)
	s.awaitObject("Unread ConfigMap", false)
	s.awaitNoProblem()
	s.expectLists(3, "secrets")
	s.expectStillInSync()
}

// A proxy denies what the API server would allow.
func deniedWatch(t *testing.T, s *scene) {
	s.Play(lab.When(lab.Watch, "secrets", lab.Refuse(http.StatusForbidden, 0)))
	s.sync(t)
	s.awaitProblem("secrets may not be read")
	s.awaitCalls(lab.Watch, "secrets", 3)
	s.expectOneListEach()
	s.expectStillInSync()
}

func optionalKindsFailAtTheStart(t *testing.T, s *scene) {
	s.cluster.Apply(t, s.namespace, object("networking.istio.io/v1", "VirtualService", "shop", "spec: {}"))
	mended := make(chan struct{})
	s.Play(each(map[string]lab.Fault{
		"list secrets":               lab.Refuse(http.StatusInternalServerError, 0),
		"list authorizationpolicies": lab.Refuse(http.StatusTooManyRequests, 1),
		"list virtualservices": func(_ lab.Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
			select {
			case <-mended:
				next.ServeHTTP(w, r)
			case <-r.Context().Done():
			}
		},
	}))
	s.start(t)
	s.awaitSynced(true)
	s.awaitProblem("secrets cannot be read: refused by the relay")
	s.awaitProblem("virtualservices.networking.istio.io cannot be read: the API server has not answered")
	s.await("a stand-in for each, in the first batch", func() bool {
		return s.objects["AuthorizationPolicy "] != nil && strings.Contains(s.history[0], "+Secret +VirtualService")
	})
	s.write(t, "aborted")
	s.awaitRollout("aborted")
	s.expectStillInSync()
	s.batches()
	close(mended)
	s.awaitObject("Unread VirtualService", false)
	if got := s.batches(); !slices.Equal(got, []string{"+shop -VirtualService"}) {
		t.Errorf("once the list has come: %q", got)
	}
	s.expectLists(1, "virtualservices")
}

func optionalKindsFailLater(t *testing.T, s *scene) {
	s.cluster.Apply(t, s.namespace, object("networking.istio.io/v1", "VirtualService", "shop", "spec: {}"))
	s.sync(t)
	// A watch that is dropped as soon as it has begun would count as broken, for every kind.
	s.awaitCalls(lab.Probe, "services", len(s.Calls(lab.Probe, "services"))+3)
	refuse := lab.Refuse(http.StatusInternalServerError, 0)
	s.Play(each(map[string]lab.Fault{"watch virtualservices": refuse, "watch authorizationpolicies": refuse}))
	s.DropWatches()
	s.awaitProblem("virtualservices.networking.istio.io cannot be read")
	s.awaitObject("AuthorizationPolicy ", true)
	s.cluster.Apply(t, s.namespace, object("security.istio.io/v1", "AuthorizationPolicy", "deny", "spec: {}"))
	s.Play(pass)
	s.awaitObject("AuthorizationPolicy ", false)
	s.expectStillInSync()
	// The routes stay, and the stand-in goes only when the new policy is there.
	if got := s.batches(); !slices.Equal(got, []string{"+", "+deny", "-"}) {
		t.Errorf("got %q", got)
	}
	s.expectOneListEach()
}
