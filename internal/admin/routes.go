package admin

import (
	"net/http"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Route is a pattern of http.ServeMux, "METHOD PATH", for a route that needs the token.
type Route string

// OpenRoute is such a pattern for a route that needs no token.
type OpenRoute string

// The routes of the admin port. docs/api.md describes them. The page's scripts spell out the ones that they read.
const (
	// This package serves these.
	healthRoute   OpenRoute = "GET /healthz"
	readyRoute    OpenRoute = "GET /readyz"
	rolloutsRoute Route     = "GET /v1/rollouts"
	rolloutRoute  Route     = "GET /v1/rollouts/{namespace}/{name}"
	waitRoute     Route     = "GET /v1/rollouts/{namespace}/{name}/wait"
	noticeRoute   Route     = "PUT /v1/rollouts/{namespace}/{name}/notice"
	proxiesRoute  Route     = "GET /v1/proxies"
	talliesRoute  Route     = "GET /v1/tallies"

	// Package telemetry serves these. AnalysisRoute also takes the token of the Rollout's namespace.
	MetricsRoute  OpenRoute = "GET /metrics"
	TrafficRoute  Route     = "GET /v1/traffic"
	AnalysisRoute Route     = "GET /v1/rollouts/{namespace}/{name}/analysis"

	// Package page serves these.
	PageRoute     OpenRoute = "GET /{$}"
	PageFileRoute OpenRoute = "GET /static/{file}"

	// This is the server's side of `rollout-xds explain`.
	ExplainRoute Route = "GET /v1/explain"
)

func (s *Server) mountOwnRoutes() {
	s.HandleOpen(healthRoute, http.HandlerFunc(healthz))
	s.HandleOpen(readyRoute, http.HandlerFunc(s.readyz))
	s.Handle(rolloutsRoute, http.HandlerFunc(s.rollouts))
	s.Handle(rolloutRoute, http.HandlerFunc(s.rollout))
	s.Handle(waitRoute, http.HandlerFunc(s.wait))
	s.Handle(noticeRoute, http.HandlerFunc(s.putNotice))
	s.Handle(proxiesRoute, http.HandlerFunc(s.proxies))
	s.Handle(talliesRoute, http.HandlerFunc(s.serveTallies))
}

func (r Route) method() string {
	method, _, _ := strings.Cut(string(r), " ")
	return method
}

// Path is the route without its method.
func (r Route) Path() string {
	_, path, _ := strings.Cut(string(r), " ")
	return path
}

// pathFor puts a Rollout's namespace and name into the path.
func (r Route) pathFor(id input.ID) string {
	before, after, _ := strings.Cut(r.Path(), "{namespace}/{name}")
	return before + id.String() + after
}

// RolloutID is the Rollout that a request's path names.
func RolloutID(r *http.Request) input.ID {
	return input.ID{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}
