// Package gatewayapi reads Gateway API objects as gateways and base routes. It writes the status of those that
// belong to a GatewayClass of ours or to the mesh gateway, and never a spec.
//
// It reads GatewayClasses, Gateways, ListenerSets, HTTPRoutes, GRPCRoutes, TCPRoutes, TLSRoutes, ReferenceGrants and
// BackendTLSPolicies, and looks up the Services, Secrets, ConfigMaps and Namespaces that they name. It fails closed:
// what cannot be honoured is refused, and a Problem names the field.
//
// # Stages
//
// NewReader adds them in this order, which is also one in which to read the files. Begin with reader.go,
// problems.go and decode.go.
//
//  1. Index what others look up: our classes (class.go), ReferenceGrants (grant.go), BackendTLSPolicies
//     (tlspolicy.go), and the addresses of each Gateway's Service (address.go).
//  2. Read each Gateway (gateway.go), each ListenerSet (listenerset.go) and their listeners (listener.go,
//     allowedroutes.go, tls.go, frontend.go). Choose among the sets' listeners (listenerset_merge.go), and declare
//     the gateway.
//  3. Decode each route, with no look at any other object (route.go, rule.go, match.go, filter.go, redirect.go,
//     access.go).
//  4. Find the Gateways that use each BackendTLSPolicy (tlspolicy_attach.go, tlspolicy_status.go).
//  5. Attach each route to its listeners (attach.go) or to the ports of a Service (mesh.go), and check its backendRefs
//     (backend.go, backendtls.go).
//  6. Put the routes of each host in order (hosts.go), and those of each Service (mesh.go). Choose one for each
//     host of a TCP or TLS listener (forward.go).
//  7. Work out the status that each object should have (status.go, listenerset_status.go, conditions.go,
//     features.go).
//
// The StatusWriter runs on a goroutine of its own (writer.go). It merges each status into the stored one (merge.go).
//
// # Words
//
//   - A Gateway is served if its class is ours or is one of Options.Classes. It is ours only in the first case.
//   - The owner of a listener is the Gateway or the ListenerSet in which it is written.
//   - A ListenerSet is settled once its listeners have been compared with those of the other owners.
//   - A fault is what is wrong with one field. It becomes a Problem, a status condition, or both.
//   - A refused rule answers 500, a refused listener is not served, and a refused Gateway is withheld.
//   - A variant is one translation of a route's rules. A route with a redirect has one for each protocol and port
//     that it is served on. A TLSRoute has one for the listeners that end TLS. Any other route has a single one,
//     but on a Gateway that a policy has no room for.
//   - An ancestor of a BackendTLSPolicy is a Gateway of ours with a route to a Service that the policy targets.
//   - An attachment is what one route puts on one host of a listener.
//
// # An edit of one HTTPRoute
//
// A job runs again only if something that it read has changed (see package flow). So:
//
//  1. decodeRoute runs for that route. If the result is as before, only step 4 is left.
//  2. noteServiceUses looks for backends with a BackendTLSPolicy. attachRoute checks its backendRefs, and hands its
//     new rules to the Planner with AddRules. The Planner rebuilds the route tables that hold them.
//  3. serveHost runs only for a host whose attachments have changed, as when the route gains a hostname or a
//     catch-all match. An edit of a weight or a timeout changes none.
//  4. The route's status is staged. StatusWriter.Turned releases it once the proxies are being sent the new tables.
//
// # Adding a filter
//
//  1. In filter.go, list the type in filterFields and give it a case in readFilters.
//  2. If traffic.Policy cannot express it yet, add a field there. docs/architecture.md lists the files that it
//     then touches.
//  3. If the Gateway API has a feature name for it, list that in features.go.
//  4. Test it in route_test.go, and describe it in docs/gateway-api.md.
package gatewayapi
