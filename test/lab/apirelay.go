package lab

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Verb sorts the requests that an APIRelay sees.
type Verb string

// The verbs. List is a list's first page, and Page is a later one. Probe is a list of one name.
const (
	List     Verb = "list"
	Page     Verb = "page"
	Probe    Verb = "probe"
	Watch    Verb = "watch"
	Get      Verb = "get"
	Discover Verb = "discover"
	Write    Verb = "write"
)

// Call is one request to the API server.
type Call struct {
	Verb Verb
	// Resource is a plural, such as pods. It is empty for discovery.
	Resource string
	At       time.Time
}

// Is reports whether the call has this verb and resource.
func (c Call) Is(verb Verb, resource string) bool { return c.Verb == verb && c.Resource == resource }

// Fault may answer a call in place of the API server, which is next.
type Fault func(call Call, w http.ResponseWriter, r *http.Request, next http.Handler)

// APIRelay stands in front of the API server, over TLS and HTTP/2. It records each call, and can play
// a server in trouble.
type APIRelay struct {
	// Kubeconfig leads to the relay.
	Kubeconfig string

	mu      sync.Mutex
	fault   Fault
	calls   []Call
	watches context.Context
	drop    context.CancelFunc
}

// StartAPIRelay starts a relay for the account of a kubeconfig.
func (c *Cluster) StartAPIRelay(t T, kubeconfig string) *APIRelay {
	t.Helper()
	target, err := url.Parse(c.url)
	must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	must(t, err)
	quiet := log.New(io.Discard, "", 0)
	next := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
	}
	relay := &APIRelay{Kubeconfig: filepath.Join(TempDir(t), "kubeconfig")}
	relay.watches, relay.drop = context.WithCancel(context.Background())
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		relay.serve(w, r, next)
	}))
	server.EnableHTTP2 = true
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})

	config, err := clientcmd.LoadFromFile(kubeconfig)
	must(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = server.URL
		cluster.CertificateAuthority = ""
		certificate := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
		cluster.CertificateAuthorityData = pem.EncodeToMemory(certificate)
	}
	must(t, clientcmd.WriteToFile(*config, relay.Kubeconfig))
	return relay
}

func (a *APIRelay) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	call := callOf(r)
	a.mu.Lock()
	a.calls = append(a.calls, call)
	fault := a.fault
	watches := a.watches
	a.mu.Unlock()
	if call.Verb == Watch {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(watches, cancel)()
		r = r.WithContext(ctx)
	}
	if fault == nil {
		next.ServeHTTP(w, r)
	} else {
		fault(call, w, r, next)
	}
}

func callOf(r *http.Request) Call {
	// What follows the group, the version and the namespace is a resource, and perhaps a name.
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	if parts[0] == "apis" {
		parts = parts[1:]
	}
	if len(parts) <= 2 {
		return Call{Verb: Discover, At: time.Now()}
	}
	parts = parts[2:]
	if len(parts) > 2 && parts[0] == "namespaces" {
		parts = parts[2:]
	}
	call := Call{Verb: List, Resource: parts[0], At: time.Now()}
	switch query := r.URL.Query(); {
	case r.Method != http.MethodGet:
		call.Verb = Write
	case len(parts) > 1:
		call.Verb = Get
	case query.Has("watch"):
		call.Verb = Watch
	case query.Has("continue"):
		call.Verb = Page
	case strings.HasPrefix(query.Get("fieldSelector"), "metadata.name="):
		call.Verb = Probe
	}
	return call
}

// Play sets the fault for the calls from now on. With nil, all pass.
func (a *APIRelay) Play(fault Fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fault = fault
}

// DropWatches breaks off the watches that are open.
func (a *APIRelay) DropWatches() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.drop()
	a.watches, a.drop = context.WithCancel(context.Background())
}

// Calls returns those so far that have this verb and resource.
func (a *APIRelay) Calls(verb Verb, resource string) []Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.calls), func(c Call) bool { return !c.Is(verb, resource) })
}

// When plays a fault for the calls with this verb and resource, and lets the others pass.
func When(verb Verb, resource string, fault Fault) Fault {
	return func(call Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
		if call.Is(verb, resource) {
			fault(call, w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// Refuse answers with a Status. The header Retry-After is left out if retryAfter is 0.
func Refuse(code, retryAfter int) Fault {
	return func(_ Call, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		if retryAfter > 0 {
			w.Header().Set("Retry-After", fmt.Sprint(retryAfter))
		}
		w.WriteHeader(code)
		const status = `{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"message":"refused by the relay"}`
		fmt.Fprintf(w, status, code)
	}
}

// Delay holds a call back, and then lets it pass.
func Delay(d time.Duration) Fault {
	return func(_ Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-time.After(d):
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}
