package admin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

const (
	// replicaHeader carries Replica.ID, by which a replica reached at two addresses counts once.
	replicaHeader = "Rollout-Xds-Replica"
	// localParam asks a replica to leave its peers out, which keeps a fan-out from looping.
	localParam = "local"
	// shortParam asks for ProxyList.ShortOfPods.
	shortParam = "shortOfPods"
	// maxRequest bounds a request's headers, and its body, in bytes.
	maxRequest = 64 << 10
)

// Loop is what the API reads of a *control.Loop.
type Loop interface {
	Ready() bool
	ServingSince() time.Time
	Rollouts() []*traffic.State
	RolloutsWhere(func(*traffic.State) bool) []*traffic.State
	Rollout(input.ID) *traffic.State
	Problems() []input.Problem
	Proxies() []xds.ProxyState
	Changed() <-chan struct{}
	Confirm(context.Context, *traffic.State) []xds.ProxyState
	Survey([]*traffic.State) []xds.Cohort
}

// Options may be left zero.
type Options struct {
	// Token guards every route but the open ones.
	Token *Token
	// Peers reaches the other replicas. It may reach this one too.
	Peers *Client
	// Tally gives what this replica has counted for a Rollout's guard, or nil.
	Tally func(input.ID) *guard.Tally
	// HasPlugin says that a plugin should be acting on the verdicts, as in a cluster.
	HasPlugin bool
}

// Server answers the admin API. Mount all routes before it serves.
type Server struct {
	loop    Loop
	options Options
	id      string
	mux     *http.ServeMux
	// peerTimeout keeps a frozen replica from delaying every report for long.
	peerTimeout time.Duration
	notices     notices
	// pluginAsked is when a plugin last fetched the tallies, or else the start.
	pluginAsked atomic.Pointer[time.Time]
}

// NewServer returns the API of one replica.
func NewServer(loop Loop, options Options) *Server {
	s := &Server{
		loop:        loop,
		options:     options,
		id:          strings.ToLower(rand.Text()[:10]),
		mux:         http.NewServeMux(),
		peerTimeout: 3 * time.Second,
		notices:     notices{latest: map[input.ID]storedNotice{}},
	}
	s.pluginAsked.Store(new(time.Now()))
	s.mountOwnRoutes()
	return s
}

// Handle mounts a route that needs the token.
func (s *Server) Handle(route Route, h http.Handler) { s.HandleScoped(route, h, nil) }

// HandleOpen mounts a route that needs no token.
func (s *Server) HandleOpen(route OpenRoute, h http.Handler) { s.mux.Handle(string(route), h) }

// Scope derives from the admin token a weaker one, which is good for this request.
type Scope func(token string, r *http.Request) string

// HandleScoped mounts a route that takes the token, or the weaker one that scope derives from it.
func (s *Server) HandleScoped(route Route, h http.Handler, scope Scope) {
	s.mux.HandleFunc(string(route), func(w http.ResponseWriter, r *http.Request) {
		if !s.authorized(r, scope) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			WriteError(w, http.StatusUnauthorized,
				"the bearer token is missing or wrong; give the server's with --token-file")
			return
		}
		h.ServeHTTP(w, r)
	})
}

func (s *Server) authorized(r *http.Request, scope Scope) bool {
	if s.options.Token == nil {
		return true
	}
	token := s.options.Token.Current()
	if hasBearerToken(r, token) {
		return true
	}
	return scope != nil && hasBearerToken(r, scope(token, r))
}

// HTTPServer returns a server with the API's limits, whose requests end with ctx.
func (s *Server) HTTPServer(ctx context.Context) *http.Server {
	return &http.Server{
		Handler:           s,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		WriteTimeout:      2 * MaxWait,
		MaxHeaderBytes:    maxRequest,
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(replicaHeader, s.id)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.ContentLength > maxRequest {
		message := fmt.Sprintf("the request's body is over the limit of %d bytes", maxRequest)
		WriteError(w, http.StatusRequestEntityTooLarge, message)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
	s.mux.ServeHTTP(w, r)
}

// WriteJSON answers 200.
func WriteJSON(w http.ResponseWriter, value any) { write(w, http.StatusOK, value) }

// WriteError answers {"error": message}.
func WriteError(w http.ResponseWriter, status int, message string) {
	write(w, status, errorBody{message})
}

// WriteNotServed answers 404 for a Rollout that this replica does not have.
func WriteNotServed(w http.ResponseWriter, id input.ID) {
	WriteError(w, http.StatusNotFound, fmt.Sprintf("Rollout %s is not served", id))
}

type errorBody struct {
	Error string `json:"error"`
}

func write(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only when the client has gone
}

// FromPeers repeats a GET request at every other replica, and asks each to leave its own peers out.
// It returns nothing for a request that asks so itself.
func FromPeers[T any](s *Server, r *http.Request) []Reply[T] {
	query := r.URL.Query()
	if query.Get(localParam) == "true" {
		return nil
	}
	return askPeers[T](r.Context(), s, r.URL.Path, query)
}

// askPeers gets a path from every other replica. It adds localParam to query.
func askPeers[T any](ctx context.Context, s *Server, path string, query url.Values) []Reply[T] {
	if s.options.Peers == nil {
		return nil
	}
	query.Set(localParam, "true")
	ctx, cancel := context.WithTimeout(ctx, s.peerTimeout)
	defer cancel()
	replies := Gather[T](ctx, s.options.Peers, path, query)
	return slices.DeleteFunc(replies, func(reply Reply[T]) bool { return reply.Replica == s.id })
}

// self describes this replica, at the address that the request came to.
func (s *Server) self(r *http.Request) Replica {
	self := Replica{ID: s.id, Ready: s.loop.Ready()}
	if address, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		self.Address = address.String()
	}
	if since := s.loop.ServingSince(); !since.IsZero() {
		self.ServingSeconds = time.Since(since).Seconds()
	}
	return self
}

const notInSync = "not in sync with the source of objects"

func healthz(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) {
	if !s.loop.Ready() {
		http.Error(w, notInSync, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
