package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// endless is a body that counts what is taken from it.
type endless struct{ taken atomic.Int64 }

func (e *endless) Read(p []byte) (int, error) {
	e.taken.Add(int64(len(p)))
	return len(p), nil
}

// awaitStall waits until every buffer behind the body is full.
func (e *endless) awaitStall(t testing.TB) {
	t.Helper()
	var last int64
	since := time.Now()
	lab.Until(t, "the streams to stall", func() bool {
		if now := e.taken.Load(); now != last {
			last = now
			since = time.Now()
		}
		return last > 0 && time.Since(since) > 300*time.Millisecond
	})
}

// bulkSize is more than any window, so such a body passes only if window is handed back.
const bulkSize = 8 << 20

// countBody answers with the length of the request's body.
func countBody(w http.ResponseWriter, r *http.Request) {
	n, _ := io.Copy(io.Discard, r.Body)
	_, _ = fmt.Fprint(w, n)
}

func zeros(size int) io.Reader { return io.LimitReader(new(endless), int64(size)) }

func TestClientsThatStopReadingBlockNoOtherRequestToAnHTTP2Pod(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		var download endless
		mux := http.NewServeMux()
		mux.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, &download) })
		mux.HandleFunc("/bulk", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, zeros(bulkSize)) })
		pod := startPod(t, &http.Server{Handler: mux, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 5000}})
		r := startTraffic(t, trafficOptions{
			envoy:  envoy,
			routes: []string{trafficRoute(trafficHost, trafficRule("/", toHTTP2))},
			pods:   []*lab.Backend{pod},
		})
		// Over HTTP/2, the kernel's buffers need not fill first.
		stalled := r.transport(true)
		stalled.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 16 << 10}
		for i := range 300 {
			if _, err := r.open(stalled, rawRequest{path: "/endless"}); err != nil { //nolint:bodyclose // it stalls
				t.Fatalf("download %d: %v", i, err)
			}
		}
		download.awaitStall(t)
		if resp := r.client.Path("/bulk").Send(); len(resp.Body) != bulkSize {
			t.Errorf("got %d and %d bytes", resp.Status, len(resp.Body))
		}
		if n := r.Envoy.Stat(t, "cluster.rollout/", "upstream_cx_total"); n != 1 {
			t.Errorf("the requests were to share one connection to the pod, and had %d", n)
		}
	})
}

func TestStalledUploadsBlockNoOtherOnTheirConnection(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		const stalled = 99
		var arrived atomic.Int64
		mux := http.NewServeMux()
		mux.HandleFunc("/", countBody)
		mux.HandleFunc("/deaf", func(http.ResponseWriter, *http.Request) {
			arrived.Add(1)
			<-t.Context().Done()
		})
		// This pod takes little of each stream, and much on a connection.
		windows := &http.HTTP2Config{MaxReceiveBufferPerStream: 16 << 10, MaxReceiveBufferPerConnection: 3 << 20}
		r := startTraffic(t, trafficOptions{
			envoy:  envoy,
			routes: []string{trafficRoute(trafficHost, trafficRule("/", toHTTP2))},
			pods:   []*lab.Backend{startPod(t, &http.Server{Handler: mux, HTTP2: windows})},
		})
		connection := r.transport(true)
		r.answer(connection, rawRequest{path: "/"})
		var upload endless
		for range stalled {
			go r.answer(connection, rawRequest{method: http.MethodPost, path: "/deaf", body: &upload})
		}
		lab.Until(t, "the uploads to reach the pod", func() bool { return arrived.Load() == stalled })
		upload.awaitStall(t)
		got := r.answer(connection, rawRequest{method: http.MethodPost, path: "/", body: zeros(bulkSize)})
		if want := fmt.Sprint("200 ", bulkSize); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if n := r.Envoy.Stat(t, "http.port_", "downstream_cx_total"); n != 1 {
			t.Errorf("the uploads were to share one connection, and had %d", n)
		}
	})
}

// A client sends at most one window in a round trip.
func TestAnHTTP2ClientIsOfferedAWideWindow(t *testing.T) {
	t.Parallel()
	r := startTraffic(t, trafficOptions{routes: []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))}})
	conn, err := net.Dial("tcp", r.address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	framer := http2.NewFramer(conn, conn)
	_, err = io.WriteString(conn, http2.ClientPreface)
	if err := errors.Join(err, framer.WriteSettings()); err != nil {
		t.Fatal(err)
	}
	frame, err := framer.ReadFrame()
	settings, ok := frame.(*http2.SettingsFrame)
	if !ok {
		t.Fatalf("the first frame is %v, %v", frame, err)
	}
	if window, _ := settings.Value(http2.SettingInitialWindowSize); window != 512<<10 {
		t.Errorf("the window is %d bytes", window)
	}
}
