package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// delay copies from one connection to another, and holds each byte back for some time.
func delay(to, from net.Conn, d time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	onTheWay := make(chan chunk, 1<<16)
	go func() {
		defer to.Close()
		for c := range onTheWay {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data)
		}
	}()
	defer close(onTheWay)
	for {
		data := make([]byte, 32<<10)
		n, err := from.Read(data)
		if err != nil {
			return
		}
		onTheWay <- chunk{data[:n], time.Now().Add(d)}
	}
}

// startSlowRelay returns an address from which the target is a round trip away.
func startSlowRelay(b *testing.B, target string, roundTrip time.Duration) string {
	l, err := net.Listen("tcp", lab.IP(b)+":0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			go delay(server, client, roundTrip/2)
			go delay(client, server, roundTrip/2)
		}
	}()
	return l.Addr().String()
}

func BenchmarkHTTP2UploadAt100ms(b *testing.B) {
	r := startTraffic(b, trafficOptions{
		routes: []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))},
		pods:   []*lab.Backend{startPod(b, &http.Server{Handler: http.HandlerFunc(countBody)})},
	})
	r.address = startSlowRelay(b, r.address, 100*time.Millisecond)
	transport := r.transport(true)
	r.answer(transport, rawRequest{path: "/"})
	for b.Loop() {
		got := r.answer(transport, rawRequest{method: http.MethodPost, path: "/", body: zeros(bulkSize)})
		if got != fmt.Sprint("200 ", bulkSize) {
			b.Fatal(got)
		}
	}
	b.ReportMetric(float64(b.N)*bulkSize*8/1e6/b.Elapsed().Seconds(), "Mbit/s")
}

// Each case stalls 100 requests, which is all that one HTTP/2 connection may have.
func BenchmarkMemoryOfAStalledRequest(b *testing.B) {
	for _, protocol := range []string{"HTTP1", "HTTP2"} {
		for _, way := range []string{"download", "upload", "both"} {
			b.Run(protocol+"/"+way, func(b *testing.B) { stallRequests(b, protocol == "HTTP2", way) })
		}
	}
}

func stallRequests(b *testing.B, http2 bool, way string) {
	const requests = 100
	var upload, download endless
	pod := startPod(b, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		if way == "both" {
			// An earlier response would end the keeping of the body.
			_, _ = io.CopyN(io.Discard, r.Body, retriedBody)
		}
		if way != "upload" {
			_, _ = io.Copy(w, &download)
		}
		<-b.Context().Done()
	})})
	r := startTraffic(b, trafficOptions{
		routes: []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))},
		pods:   []*lab.Backend{pod},
	})
	before := r.allocated()
	transport := r.transport(http2)
	transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 16 << 10}
	raw := rawRequest{method: http.MethodPost, path: "/"}
	if way != "download" {
		raw.body = &upload
	}
	for range requests {
		go func() { _, _ = r.open(transport, raw) }() //nolint:bodyclose // it stalls
	}
	if way != "download" {
		upload.awaitStall(b)
	}
	if way != "upload" {
		download.awaitStall(b)
	}
	b.ReportMetric(float64(r.allocated()-before)/requests/1024, "KiB/request")
}

func (r *trafficRig) allocated() int64 {
	var memory struct {
		Allocated int64 `json:"allocated,string"`
	}
	if err := json.Unmarshal([]byte(r.Envoy.Get(r.t, "/memory")), &memory); err != nil {
		r.t.Fatal(err)
	}
	return memory.Allocated
}
