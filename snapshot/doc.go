// Package snapshot turns a Plan into Envoy resources, and writes the bootstrap that makes a proxy
// ask for them. It is pure: equal input gives equal bytes, on every replica and after a restart.
//
// In go a Plan, usually just the part that has changed, and the gateway's [Settings]. Out comes one
// [xds.Resource] for each item of the Plan: validated, encoded, versioned by a hash of its bytes, and
// with the Needs from which package xds works out the order of a push.
//
// # Where to start
//
// Start at [Resources] in snapshot.go, which calls one function for each kind of item:
//
//	Plan item    Envoy resource                   File          Changes with
//	Table        RouteConfiguration (RDS)         table.go      a weight step, an edit of a route
//	Forwarder    tcp_proxy filter (ECDS)          forwarder.go  the same, for a TCP or TLS route
//	Endpoints    ClusterLoadAssignment (EDS)      endpoints.go  a pod's start or end
//	Cluster      Cluster (CDS)                    cluster*.go   a revision's start or end, a policy
//	Scope        ScopedRouteConfiguration (SRDS)  scope.go      a host that comes, goes or changes tables
//	Listener     Listener (LDS)                   listener.go   the gateway or its Settings
//	Certificate  Secret (SDS)                     secret.go     a Kubernetes Secret
//	Credential   Secret (SDS)                     secret.go     a CA, or a client certificate for backends
//
// A request meets them in this order. A listener's HTTP connection manager (connection_manager.go) picks
// the host's table by its scope. The table tests the request against each route (route.go, match.go).
// The route applies its policy (policy.go) and picks a cluster by weight, and the cluster picks an endpoint.
// With TLS (listener_tls.go), the table first turns away a request on the wrong connection (admission.go).
//
// In an update, a route may also report its tries (guard.go), and have a second route in front of it (rescue.go).
// So may one with the default retries (retry.go), and one that leads to HTTP/2 pods (websocket.go). The latter sends
// WebSockets to a cluster's twin, which speaks HTTP/1.1 to the same pods, and is no item of the Plan.
//
// So a new route filter starts in policy.go. If it needs an Envoy HTTP filter, add that
// in connection_manager.go, and to skippedFilters in table.go.
//
// builder.go and core.go have what all resources share. [Bootstrap], in bootstrap*.go, stands apart from the rest.
package snapshot
