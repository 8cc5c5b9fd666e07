// Package explain follows one request through a Plan, and says which route takes it, where it goes, and why.
// It sends nothing: it repeats in Go what Envoy does with the config that package snapshot builds.
// End-to-end tests compare its answers with those of a real Envoy.
//
// The Plan is a running server's, or one that package inspect makes from manifests. Both are a [Server].
//
// # Reading order
//
//  1. explain.go: [Follow] picks the listeners that could take the request.
//  2. request.go: the URL and headers, normalised as Envoy does before it routes.
//  3. headers.go: which headers Envoy drops, joins or overwrites.
//  4. answer.go: one listener's routes, tried in order, and the destinations of the one that matches.
//  5. match.go and rewrite.go: a route's match, and its rewrite of the path.
//  6. connection.go: a listener that forwards the connection, and reads no request.
//  7. api.go: the admin API's route.
package explain
