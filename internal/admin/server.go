package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

const (
	// replicaHeader carries Replica.ID, by which a replica reached at two addresses counts once.
	replicaHeader = "Rollout-Xds-Replica"
	// localParam asks a replica to leave its peers out, which keeps a fan-out from looping.
	localParam = "local"
	// shortParam asks for Roll.ShortOfPods.
	shortParam = "shortOfPods"
	maxRequest = 64 << 10
)

// Loop is what the API reads of a *control.Loop.
type Loop interface {
	Ready() bool
	ServingSince() time.Time
	Rollouts() []*rollout.State
	RolloutsWhere(func(*rollout.State) bool) []*rollout.State
	Rollout(rollout.ID) *rollout.State
	Problems() []rollout.Problem
	Proxies() []xds.ProxyState
	Changed() <-chan struct{}
	Confirm(context.Context, *rollout.State) []xds.ProxyState
	Survey([]*rollout.State) []xds.Cohort
}

// Options may be left zero.
type Options struct {
	// Token guards every route but the open ones.
	Token *Token
	// Peers reaches the other replicas. It may reach this one too.
	Peers *Client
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
}

// NewServer returns the API of one replica.
func NewServer(loop Loop, options Options) *Server {
	s := &Server{loop: loop, options: options, id: strings.ToLower(rand.Text()[:10]), mux: http.NewServeMux(), peerTimeout: 3 * time.Second}
	s.notices.latest = map[rollout.ID]heardNotice{}
	s.HandleOpen("GET /healthz", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }))
	s.HandleOpen("GET /readyz", http.HandlerFunc(s.readyz))
	s.Handle("GET /v1/rollouts", http.HandlerFunc(s.rollouts))
	s.Handle("GET /v1/rollouts/{namespace}/{name}", http.HandlerFunc(s.rollout))
	s.Handle("GET /v1/rollouts/{namespace}/{name}/wait", http.HandlerFunc(s.wait))
	s.Handle("PUT /v1/rollouts/{namespace}/{name}/notice", http.HandlerFunc(s.putNotice))
	s.Handle("GET /v1/proxies", http.HandlerFunc(s.proxies))
	return s
}

// Handle mounts a route that needs the token.
func (s *Server) Handle(pattern string, h http.Handler) { s.HandleScoped(pattern, h, nil) }

// HandleOpen mounts a route that needs no token.
func (s *Server) HandleOpen(pattern string, h http.Handler) { s.mux.Handle(pattern, h) }

// HandleScoped mounts a route that takes the token, or the weaker one that derive makes of it.
func (s *Server) HandleScoped(pattern string, h http.Handler, derive func(token string, r *http.Request) string) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if s.options.Token != nil {
			token := s.options.Token.Current()
			if !bears(r, token) && (derive == nil || !bears(r, derive(token, r))) {
				w.Header().Set("WWW-Authenticate", "Bearer")
				WriteError(w, http.StatusUnauthorized, "the bearer token is missing or wrong; give the server's with --token-file")
				return
			}
		}
		h.ServeHTTP(w, r)
	})
}

// bears compares hashes, so that the time taken does not even tell the token's length.
func bears(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && token != "" && strings.EqualFold(scheme, "Bearer")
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
		WriteError(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request's body is over the limit of %d bytes", maxRequest))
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

type errorBody struct {
	Error string `json:"error"`
}

func write(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only when the client has gone
}

// FromPeers repeats a GET request at every other replica, for its own answer alone.
// It returns nothing when the request itself came that way.
func FromPeers[T any](s *Server, r *http.Request) []Reply[T] {
	query := r.URL.Query()
	if s.options.Peers == nil || query.Get(localParam) == "true" {
		return nil
	}
	query.Set(localParam, "true")
	ctx, cancel := context.WithTimeout(r.Context(), s.peerTimeout)
	defer cancel()
	return slices.DeleteFunc(Gather[T](ctx, s.options.Peers, r.URL.Path, query), func(reply Reply[T]) bool {
		return reply.Replica == s.id
	})
}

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

func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) {
	if !s.loop.Ready() {
		http.Error(w, "not in sync with the source of objects", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s *Server) rollouts(w http.ResponseWriter, r *http.Request) {
	WriteJSON(w, s.report(r, s.loop.Rollouts(), s.loop.Problems()))
}

func (s *Server) proxies(w http.ResponseWriter, r *http.Request) {
	report := s.report(r, nil, nil)
	roll := Roll{Replicas: report.Replicas, Proxies: report.Proxies}
	if r.URL.Query().Get(shortParam) == "true" && s.loop.Ready() {
		roll.ShortOfPods = s.loop.RolloutsWhere(func(state *rollout.State) bool {
			return gate.StableIsShort(state) || gate.CanaryIsShort(state)
		})
	}
	WriteJSON(w, roll)
}

// Roll is the answer of /v1/proxies.
type Roll struct {
	Replicas []Replica        `json:"replicas"`
	Proxies  []xds.ProxyState `json:"proxies"`
	// ShortOfPods are the Rollouts for whose pods Argo waits. Argo does not call the plugin about them.
	ShortOfPods []*rollout.State `json:"shortOfPods,omitempty"`
}

func (s *Server) rollout(w http.ResponseWriter, r *http.Request) {
	id := pathID(r)
	var states []*rollout.State
	if state := s.loop.Rollout(id); state != nil {
		states = append(states, state)
	}
	report := s.report(r, states, nil)
	switch {
	case len(report.Rollouts) > 0:
		WriteJSON(w, report.Only(report.Rollouts[0]))
	case !s.loop.Ready():
		WriteError(w, http.StatusServiceUnavailable, "not in sync with the source of objects")
	default:
		WriteError(w, http.StatusNotFound, fmt.Sprintf("Rollout %s is not served", id))
	}
}

func pathID(r *http.Request) rollout.ID {
	return rollout.ID{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

// report merges this replica's view of some Rollouts with its peers' answers to the same request.
func (s *Server) report(r *http.Request, states []*rollout.State, problems []rollout.Problem) Report {
	own := Report{Replicas: []Replica{s.self(r)}, Problems: problems}
	for _, state := range states {
		own.Rollouts = append(own.Rollouts, Rollout{State: *state, Notice: s.notices.of(state.ID)})
	}
	own.addCohorts(s.loop.Survey(states))
	return merge(append([]Report{own}, reportsOf(FromPeers[Report](s, r))...))
}

// Behind picks the proxies that lack what they were described against.
func Behind(proxies []xds.ProxyState) []xds.ProxyState {
	return slices.DeleteFunc(slices.Clone(proxies), func(p xds.ProxyState) bool { return !gate.Lacks(p) })
}

// reportsOf turns a failure into a report that names the silent replica.
func reportsOf(replies []Reply[Report]) []Report {
	var reports []Report
	for _, reply := range replies {
		if reply.Err != nil {
			reply.Value = Report{Replicas: []Replica{{Address: reply.Address, Error: reply.Err.Error()}}}
		}
		if len(reply.Value.Replicas) == 0 {
			reply.Value.Replicas = []Replica{{ID: reply.Replica, Address: reply.Address}}
		}
		reports = append(reports, reply.Value)
	}
	return reports
}
