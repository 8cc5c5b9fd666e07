package plugin

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

const maxHold = 30 * time.Second

// world is a plugin between a scripted replica and a scripted API server, with a clock that tests move.
type world struct {
	*Plugin
	clock time.Time
	logs  *observer.ObservedLogs

	mu       sync.Mutex
	behind   int
	others   []xds.ProxyState
	noPods   bool
	garbage  bool
	conflict bool
	analysis string
	asked    int
	patches  []string
	// available is the number of canary pods, and stored the Rollout as JSON.
	available int
	stored    string
}

func newWorld(t *testing.T) *world {
	w := &world{clock: time.Now(), analysis: "Running"}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	client, err := admin.NewClient([]string{server.URL}, nil, "")
	if err != nil {
		t.Fatal(err)
	}
	core, logs := observer.New(zap.WarnLevel)
	w.logs = logs
	w.Plugin, err = New(
		Options{
			Name:    input.PluginName,
			Admin:   client,
			Kube:    &rest.Config{Host: server.URL},
			Log:     zap.New(core),
			Wait:    admin.MaxWait,
			MaxHold: maxHold,
		},
	)
	if err != nil {
		t.Fatal(err)
	}
	w.now = func() time.Time { return w.clock }
	return w
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	out.Header().Set("Content-Type", "application/json")
	out.Header().Set("Rollout-Xds-Replica", "one")
	switch {
	case r.Method == http.MethodPatch && w.conflict:
		out.WriteHeader(http.StatusConflict)
	case r.Method == http.MethodPatch:
		body, _ := io.ReadAll(r.Body)
		w.patches = append(w.patches, string(body))
		fmt.Fprint(out, `{"apiVersion":"argoproj.io/v1alpha1","kind":"Rollout","metadata":{"resourceVersion":"8"}}`)
	case strings.HasSuffix(r.URL.Path, "/replicasets"):
		fmt.Fprintf(out, `{"apiVersion":"apps/v1","kind":"ReplicaSetList","items":[
			{"metadata":{"ownerReferences":[{"uid":"another","controller":true}]},"status":{"availableReplicas":99}},
			{"metadata":{"ownerReferences":[{"uid":"u1","controller":true}]},"status":{"availableReplicas":%d}}]}`, w.available)
	case strings.HasSuffix(r.URL.Path, "/namespaces/web/rollouts/shop"):
		fmt.Fprint(out, w.stored)
	case strings.Contains(r.URL.Path, "/analysisruns/"):
		fmt.Fprintf(out, `{"apiVersion":"argoproj.io/v1alpha1","kind":"AnalysisRun",
			"metadata":{"labels":{"rollouts-pod-template-hash":"v2"}},"status":{"phase":%q}}`, w.analysis)
	case r.Method == http.MethodPut:
		fmt.Fprint(out, "{}")
	case w.garbage:
		fmt.Fprint(out, `{"rollout":[`)
	default:
		w.asked++
		answer := admin.Answer{
			Replica: admin.Replica{ID: "one", Ready: true, ServingSeconds: 3600},
			Rollout: &traffic.State{MinProxies: 1, Served: []traffic.Placement{{Gateway: "edge"}}},
			Proxies: []xds.ProxyState{{ID: "a", Gateway: "edge", Connected: true, Behind: w.behind}},
		}
		answer.Proxies = append(answer.Proxies, w.others...)
		answer.Rollout.Managed = []traffic.ManagedRoute{{Name: "beta", Live: !w.noPods}}
		_ = json.NewEncoder(out).Encode(answer)
	}
}

func (w *world) do(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// written returns the patches of the status since the last call.
func (w *world) written() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer func() { w.patches = nil }()
	return strings.Join(w.patches, "\n")
}

// events returns the messages of one reason.
func (w *world) events(reason string) (messages []string) {
	for _, entry := range w.logs.FilterField(zap.String("reason", reason)).All() {
		messages = append(messages, entry.Message)
	}
	return messages
}

// canary is at the first of two steps, with this weight saved.
func canary(weight int32) *argoRollout {
	r := &argoRollout{}
	r.ObjectMeta.Namespace, r.ObjectMeta.Name, r.ObjectMeta.UID, r.ObjectMeta.ResourceVersion = "web", "shop", "u1", "7"
	r.Spec.Replicas = 2
	r.Spec.Strategy.Canary.Steps = make([]step, 2)
	r.Status.StableRS, r.Status.CurrentPodHash, r.Status.Replicas, r.Status.UpdatedReplicas = "v1", "v2", 3, 1
	r.Status.Canary.Weights = new(r.weightsFor("v2", "v1", weight, nil))
	return r
}

const stopped rpcVerified = -1

// pass makes the calls of one of Argo's passes. It returns stopped if an error ended it.
func (w *world) pass(r *argoRollout, headerStep bool, desired int32) rpcVerified {
	if headerStep && w.setRoute(r) != nil {
		return stopped
	}
	saved := r.Status.Canary.Weights
	if w.updateHash(r, saved.Canary.PodTemplateHash, saved.Stable.PodTemplateHash) != nil {
		return stopped
	}
	if w.setWeight(r, desired, nil) != nil {
		return stopped
	}
	return w.verifyWeight(r, desired, nil)
}

func expect(t *testing.T, when string, got, want rpcVerified) {
	t.Helper()
	names := map[rpcVerified]string{
		stopped:     "an error",
		notVerified: "NotVerified",
		verified:    "Verified",
		notAsked:    "NotImplemented",
	}
	if got != want {
		t.Errorf("%s: %s, want %s", when, names[got], names[want])
	}
}

func TestNewWeightsAreSavedAheadAndVerifiedInTheNextPass(t *testing.T) {
	w := newWorld(t)
	expect(t, "new weights", w.pass(canary(20), false, 100), notVerified)
	const patch = `{"metadata":{"resourceVersion":"7"},"status":{"canary":{"weights":{` +
		`"canary":{"weight":100,"serviceName":"","podTemplateHash":"v2"},` +
		`"stable":{"weight":0,"serviceName":"","podTemplateHash":"v1"},"additional":null,"verified":false}}}}`
	w.do(func() {
		if len(w.patches) != 1 || w.patches[0] != patch || w.asked != 0 {
			t.Errorf("asked %d times, and wrote %q", w.asked, w.patches)
		}
		w.conflict = true
	})
	expect(t, "a conflict", w.pass(canary(20), false, 100), notVerified)
	w.do(func() { w.behind = 1 })
	expect(t, "a proxy behind", w.pass(canary(100), false, 100), notVerified)
	w.do(func() { w.behind, w.noPods = 0, true })
	expect(t, "pods not seen yet", w.pass(canary(100), false, 100), notVerified)
	w.do(func() { w.noPods, w.garbage = false, true })
	expect(t, "a bad answer", w.pass(canary(100), false, 100), notVerified)
	w.do(func() { w.garbage = false })
	expect(t, "all acknowledged", w.pass(canary(100), false, 100), verified)
}

func TestErrorsHoldAStageForMaxHoldWhicheverMethodHolds(t *testing.T) {
	for name, c := range map[string]struct {
		header bool
		change func(*argoRollout)
	}{
		"header step":       {true, func(*argoRollout) {}},
		"dynamic stable":    {false, func(r *argoRollout) { r.Spec.Strategy.Canary.DynamicStableScale = true }},
		"both":              {true, func(r *argoRollout) { r.Spec.Strategy.Canary.DynamicStableScale = true }},
		"superseded canary": {false, func(r *argoRollout) { r.Status.Replicas++ }},
	} {
		t.Run(name, func(t *testing.T) {
			w, r := newWorld(t), canary(20)
			c.change(r)
			w.do(func() { w.behind = 1 })
			for elapsed := time.Duration(0); elapsed < 3*maxHold; elapsed += 5 * time.Second {
				want := stopped
				if elapsed >= maxHold {
					want = notVerified
				}
				r.ObjectMeta.ResourceVersion += "0" // an annotation changes, say
				expect(t, fmt.Sprint("after ", elapsed), w.pass(r, c.header, 20), want)
				w.clock = w.clock.Add(5 * time.Second)
			}
			if got := w.events(holdExpired); len(got) != 1 || strings.HasPrefix(got[0], "Step") {
				t.Errorf("the step is still held, and the Events say %q", got)
			}
			r.Status.CurrentStepIndex++
			expect(t, "the next step", w.pass(r, c.header, 20), stopped)
			w.do(func() { w.behind = 0 })
			expect(t, "acknowledged", w.pass(r, c.header, 20), verified)
			w.do(func() { w.behind = 1 })
			expect(t, "behind on something later", w.pass(r, c.header, 20), notVerified)
		})
	}
}

func TestAHeaderStepWaitsForCanaryPodsOnlyIfArgoHasSome(t *testing.T) {
	w, r := newWorld(t), canary(0)
	w.do(func() { w.noPods = true })
	expect(t, "Argo has a canary pod", w.pass(r, true, 0), stopped)
	w.removeManagedRoutes(r)
	expect(t, "Argo has none", w.pass(r, true, 0), verified)
}

func TestOnlyAStepThatArgoGatesIsVerified(t *testing.T) {
	header := &headerStep{}
	for name, c := range map[string]struct {
		step step
		want rpcVerified
	}{
		"setWeight: 0":       {step{}, notVerified},
		"header":             {step{SetHeaderRoute: header}, notAsked},
		"header with weight": {step{SetHeaderRoute: header, SetWeight: new(int32(20))}, notVerified},
	} {
		w, r := newWorld(t), canary(20)
		r.Spec.Strategy.Canary.Steps[0] = c.step
		w.do(func() { w.behind = 1 })
		expect(t, name, w.pass(r, false, 20), c.want)
	}
}

func TestEachKindOfStepIsReadWithItsOwnLayout(t *testing.T) {
	type match struct{ HeaderName string }
	var sent struct {
		SetHeaderRoute struct {
			Name  string
			Match []match
		}
		SetMirrorRoute struct {
			Name       string
			Match      []struct{ Method *match }
			Percentage int32
		}
		Plugin struct {
			Name   string
			Config []byte
		}
	}
	sent.SetMirrorRoute.Name, sent.SetMirrorRoute.Percentage = "mirror", 50
	sent.Plugin.Name, sent.Plugin.Config = "plugin", []byte("{}")
	var (
		wire bytes.Buffer
		got  step
	)
	if err := gob.NewEncoder(&wire).Encode(sent); err != nil {
		t.Fatal(err)
	}
	if err := gob.NewDecoder(&wire).
		Decode(&got); err != nil || got.SetMirrorRoute.Name != "mirror" ||
		got.Plugin.Name != "plugin" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestWhatIsNeverHeldAsksNoReplica(t *testing.T) {
	promote := func(r *argoRollout) { r.Status.StableRS = "v2" }
	for name, change := range map[string]func(*argoRollout){
		"abort":          func(r *argoRollout) { r.Status.Abort = true },
		"promote --full": func(r *argoRollout) { r.Status.PromoteFull = true },
		"first deploy":   func(r *argoRollout) { r.Status.StableRS = "" },
		"back to stable": promote,
		"idle": func(r *argoRollout) {
			promote(r)
			r.Status.Replicas, r.Status.Canary.Weights.Stable.PodTemplateHash = 1, "v2"
		},
	} {
		// At full weight, even NotVerified would keep Argo from scaling.
		for _, saved := range []int32{100, 50} {
			w, r := newWorld(t), canary(saved)
			r.Spec.Strategy.Canary.DynamicStableScale = true
			change(r)
			expect(t, name, w.pass(r, false, 100), notAsked)
			w.do(func() {
				if w.asked > 0 {
					t.Errorf("%s asked a replica", name)
				}
			})
		}
	}
}

func TestAFailedAnalysisAbortsAStalledRollout(t *testing.T) {
	for name, c := range map[string]struct {
		header   bool
		weight   int32
		analysis string
		retried  bool
		aborts   bool
	}{
		"at full weight":          {weight: 100, analysis: "Failed", aborts: true},
		"in a header step":        {header: true, analysis: "Error", aborts: true},
		"still running":           {weight: 100, analysis: "Running"},
		"Argo will see it itself": {weight: 50, analysis: "Failed"},
		"of the attempt before":   {weight: 100, analysis: "Failed", retried: true},
	} {
		w, r := newWorld(t), canary(c.weight)
		r.Status.Canary.CurrentBackgroundAnalysisRunStatus.Name = "shop-v2-2"
		if c.retried {
			r.Status.AbortedAt = new(time.Now())
		}
		w.do(func() { w.behind, w.analysis = 1, c.analysis })
		w.pass(r, c.header, c.weight)
		w.watchStalled(t.Context())
		w.watchStalled(t.Context())
		want := ""
		if c.aborts {
			want = `{"metadata":{"resourceVersion":"7"},"status":{"abort":true}}`
		}
		w.do(func() {
			if got := strings.Join(w.patches, "\n"); got != want {
				t.Errorf("%s: wrote %q, want %q", name, got, want)
			}
		})
	}
}

func TestArgumentsOfAnotherTypeAreAnErrorAndNoCrash(t *testing.T) {
	r := router{newWorld(t).Plugin}
	var failure rpcError
	if err := r.UpdateHash("nonsense", &failure); err != nil || failure.ErrorString == "" {
		t.Errorf("UpdateHash: %v, %+v", err, failure)
	}
	var response verifyResponse
	if err := r.VerifyWeight(nil, &response); err != nil || response != (verifyResponse{Verified: notVerified}) {
		t.Errorf("VerifyWeight: %v, %+v", err, response)
	}
}
