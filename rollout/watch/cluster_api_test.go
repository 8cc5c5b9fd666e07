package watch

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func TestAListThatIsCutShortIsAnError(t *testing.T) {
	const list = `{"kind":"PodList","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}],"metadata":{"continue":"x"}}`
	for end := range len(list) + 1 {
		got, err := readList(strings.NewReader(list[:end]), func(raw []byte) *item { return decodeItem(input.KindPod, raw) })
		if whole := end == len(list); (err == nil) != whole || whole && (len(got.Items) != 2 || got.Continue != "x") {
			t.Errorf("%s: got %v, %v", list[:end], got, err)
		}
	}
}

// A pod of about 9 KB, most of it in fields that are not read.
var fullPod = `{"metadata":{"name":"app-5d4f8c7b9-%[1]d","namespace":"shop","uid":"6f1c2d3e-0000-4000-8000-%012[1]d","resourceVersion":"%[1]d",
"creationTimestamp":"2026-01-01T00:00:00Z","labels":{"app":"app","rollouts-pod-template-hash":"5d4f8c7b9","version":"v1","team":"shop"},
"ownerReferences":[{"kind":"ReplicaSet","name":"app-5d4f8c7b9","controller":true}],
"managedFields":[` + strings.Repeat(
	`{"manager":"kubelet","fieldsV1":{"f:status":{"f:conditions":{".":{},"f:type":{}}}}},`,
	60,
) + `{}]},
"spec":{"containers":[{"name":"app","image":"registry.example.com/shop/app:v1","ports":[{"name":"http","containerPort":8080}],
"env":[` + strings.Repeat(
	`{"name":"SOME_SETTING","value":"a value of a usual length for a setting"},`,
	50,
) + `{}]},
{"name":"sidecar","image":"registry.example.com/sidecar:v1"}]},
"status":{"phase":"Running","podIP":"10.0.0.1","conditions":[{"type":"Ready","status":"True"}]}}`

// servePods stands for an API server that holds pods and nothing else.
func servePods(pods int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Has("watch") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		from, _ := strconv.Atoi(query.Get("continue"))
		limit, _ := strconv.Atoi(query.Get("limit"))
		to, next := from, ""
		if strings.HasSuffix(r.URL.Path, "/pods") {
			if to = min(from+limit, pods); to < pods {
				next = strconv.Itoa(to)
			}
		}
		fmt.Fprintf(w, `{"metadata":{"resourceVersion":"1","continue":%q},"items":[`, next)
		for i := from; i < to; i++ {
			if i > from {
				fmt.Fprint(w, ",")
			}
			fmt.Fprintf(w, fullPod, i+1)
		}
		fmt.Fprint(w, "]}")
	}
}

func TestEveryPageIsRead(t *testing.T) {
	server := httptest.NewServer(servePods(2*pageSize + 1))
	t.Cleanup(server.Close)
	r := start(t, Cluster(&rest.Config{Host: server.URL}, "", zap.NewNop()))
	r.awaitSynced(true)
	r.await("every pod", func() bool { return len(r.objects) == 2*pageSize+1 })
}

// keeper holds on to what it is given, as the loop does.
type keeper struct {
	Batch
	synced atomic.Bool
}

func (k *keeper) Apply(b Batch)          { k.Batch = b }
func (k *keeper) Synced(synced bool)     { k.synced.Store(synced) }
func (*keeper) Problems([]input.Problem) {}

func BenchmarkList20000Pods(b *testing.B) {
	server := httptest.NewServer(servePods(20_000))
	defer server.Close()
	inUse := func() float64 {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		metrics.Read(samples)
		return float64(samples[0].Value.Uint64()-samples[1].Value.Uint64()) / (1 << 20)
	}
	for b.Loop() {
		debug.FreeOSMemory()
		ctx, cancel := context.WithCancel(b.Context())
		sink, before, peak := &keeper{}, inUse(), 0.0
		go func() { _ = Cluster(&rest.Config{Host: server.URL}, "", zap.NewNop())(ctx, sink) }()
		for ; !sink.synced.Load(); time.Sleep(time.Millisecond) {
			peak = max(peak, inUse())
		}
		debug.FreeOSMemory()
		b.ReportMetric(peak-before, "peak-MiB")
		b.ReportMetric(inUse()-before, "kept-MiB")
		runtime.KeepAlive(sink)
		cancel()
	}
}
