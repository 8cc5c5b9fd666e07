package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// Port is the default port of pods and backends. It is an unusual one, as a server that listens on
// all of a developer's addresses takes its port from the lab's too.
const Port = 28081

// Headers between a [Client] and a [Backend].
const (
	versionHeader = "X-Lab-Version"
	podHeader     = "X-Lab-Pod"
	holdHeader    = "X-Lab-Hold"
)

// Behaviour is how a pod or backend acts. The zero value is a healthy one.
type Behaviour struct {
	// Unready fails the readiness probe, from the start if it is set by then. Requests are still answered.
	Unready bool
	// Status replaces 200.
	Status int
	// GRPCStatus replaces OK.
	GRPCStatus int
	// NoMessage makes that status the whole answer, as a gRPC server does whose handler returns an error.
	NoMessage bool
	// Delay comes before each answer.
	Delay time.Duration
	// Drop closes the connection instead of answering.
	Drop bool

	// Path and Every narrow the requests that the fields above apply to: to those whose path starts so,
	// and to one in so many of those. The others get a healthy answer.
	Path  string
	Every int

	// Calls makes the backend call another service before it answers.
	Calls *Calls
}

// Received is a request as a backend saw it. It is also the body of the answer.
type Received struct {
	Version string `json:"version"`
	Pod     string `json:"pod"`
	Port    int    `json:"port"`
	Proto   string `json:"proto"`
	Method  string `json:"method"`
	Host    string `json:"host"`
	// Path includes the query.
	Path   string      `json:"path"`
	Header http.Header `json:"header"`
	// Mirror says that this is a copy.
	Mirror bool `json:"mirror,omitempty"`
	// TLS is nil for plain text.
	TLS *ReceivedTLS `json:"tls,omitempty"`
}

// Backend is a sample server. On each of its ports it speaks HTTP/1.1, HTTP/2 without TLS, gRPC
// (any unary method, with an empty answer) and WebSocket (it answers each message with its version).
type Backend struct {
	Name, Version, IP string
	Ports             []int

	server *http.Server
	cancel context.CancelFunc
	tls    atomic.Pointer[tls.Config]

	mu        sync.Mutex
	behaviour Behaviour
	received  []Received
	// fitting counts the requests that fit the Behaviour's Path.
	fitting int
}

// StartBackend starts a backend on an address of its own, on [Port] unless ports are given.
func StartBackend(t T, version string, ports ...int) *Backend {
	t.Helper()
	ip := IP(t)
	b, err := listen("pod-"+strings.ReplaceAll(ip, ".", "-"), version, ip, ports)
	must(t, err)
	t.Cleanup(b.Close)
	return b
}

func listen(name, version, ip string, ports []int) (*Backend, error) {
	if len(ports) == 0 {
		ports = []int{Port}
	}
	ctx, cancel := context.WithCancel(context.Background())
	b := &Backend{Name: name, Version: version, IP: ip, Ports: ports, cancel: cancel}
	b.server = &http.Server{
		Handler:     b,
		Protocols:   new(http.Protocols),
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	b.server.Protocols.SetHTTP1(true)
	b.server.Protocols.SetHTTP2(true)
	b.server.Protocols.SetUnencryptedHTTP2(true)
	for _, port := range ports {
		l, err := net.Listen("tcp", fmt.Sprint(ip, ":", port))
		if err != nil {
			b.Close()
			return nil, err
		}
		go func() { _ = b.server.Serve(eitherListener{l, b}) }()
	}
	return b, nil
}

// Close ends the backend as a process's exit would: open connections are cut.
func (b *Backend) Close() {
	_ = b.server.Close()
	b.cancel()
}

// Behave changes how the backend answers from now on.
func (b *Backend) Behave(how Behaviour) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.behaviour = how
}

// remembered bounds the memory of a long run.
const remembered = 20_000

// Received returns the requests so far: at least the latest 20,000.
func (b *Backend) Received() []Received {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.received)
}

func (b *Backend) record(r *http.Request) (Received, Behaviour) {
	got := Received{
		Version: b.Version, Pod: b.Name, Port: r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).Port,
		Proto: r.Proto, Method: r.Method, Host: r.Host, Path: r.RequestURI, Header: r.Header,
		Mirror: r.Header.Get("X-Rollout-Mirror") == "true", TLS: receivedTLS(r.TLS),
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.received) == 2*remembered {
		b.received = slices.Delete(b.received, 0, remembered)
	}
	b.received = append(b.received, got)
	healthy := Behaviour{Calls: b.behaviour.Calls}
	if !strings.HasPrefix(r.URL.Path, b.behaviour.Path) {
		return got, healthy
	}
	b.fitting++
	if b.fitting%max(b.behaviour.Every, 1) != 0 {
		return got, healthy
	}
	return got, b.behaviour
}

func (b *Backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	got, how := b.record(r)
	if how.Drop {
		panic(http.ErrAbortHandler)
	}
	if how.Delay > 0 {
		select {
		case <-time.After(how.Delay):
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
	w.Header().Set(versionHeader, b.Version)
	w.Header().Set(podHeader, b.Name)
	if err := how.Calls.callNext(got, w.Header()); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	switch {
	case strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		b.serveWebSocket(w, r)
	case strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/grpc")
		if how.NoMessage {
			w.Header().Set("Grpc-Status", fmt.Sprint(how.GRPCStatus))
			return
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", fmt.Sprint(how.GRPCStatus))
		w.WriteHeader(cmp.Or(how.Status, http.StatusOK))
		_, _ = w.Write(make([]byte, 5)) // the frame of an empty message
		_ = http.NewResponseController(w).Flush()
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(cmp.Or(how.Status, http.StatusOK))
		if r.Header.Get(holdHeader) != "" {
			c := http.NewResponseController(w)
			_ = c.EnableFullDuplex()
			_ = c.Flush()
		}
		_, _ = io.Copy(io.Discard, r.Body)
		_ = json.NewEncoder(w).Encode(got)
	}
}

func (b *Backend) serveWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	for err == nil {
		_, _, err = conn.Read(r.Context())
		if err == nil {
			err = conn.Write(r.Context(), websocket.MessageText, []byte(b.Version))
		}
	}
}
