// Package istio reads VirtualServices, DestinationRules and Istio's Gateways as base routes. It writes none of them.
//
// It fails closed. A rule that cannot be honoured answers 500 on the part of its match that is understood,
// and a Problem names the field. An object, rule or setting that is in effect at none of our gateways is
// left to Istio's own proxies, and raises no error.
//
// # Stages
//
// NewReader adds them in this order, which is also one in which to read the files. Begin with reader.go.
//
//  1. Decode each Gateway, DestinationRule and VirtualService (decode.go, limits.go).
//  2. Merge the Gateways that select each Workload into one gateway (workload.go, gateway.go, ports.go, tls.go,
//     mutual.go).
//  3. Translate each VirtualService (virtualservice.go). Find its virtual hosts (attach.go), and read its
//     matches (match.go), what each rule does (rule.go, headers.go) and its backends (destination.go), to
//     which DestinationRules apply (destinationrule.go, trafficpolicy.go): their TLS (clienttls.go, credentials.go),
//     and what only tunes (tuning.go, balancer.go).
//  4. Put all that is attached to each host in Istio's order (hosts.go, answers.go, order.go). Give each TCP
//     port and SNI name to one tcp or tls rule (forward.go, forwardrule.go).
//  5. Check the objects, routes and subsets that each Rollout names (rollouts.go, subsets.go), and that
//     each DestinationRule with TLS applies to what it seems to mean (tlstarget.go).
//  6. Report each object's Problems (problems.go).
//  7. Withhold a gateway that an AuthorizationPolicy or RequestAuthentication applies to (authorization.go).
//  8. Warn of served pods that demand mutual TLS and would not get it (peer.go, peercheck.go).
//
// The last two cover the gateways and routes of every reader. So does exemption.go, which tells the Planner of the
// pods that must not get mutual TLS. names.go reads Istio's short names and exportTo.
//
// # Words
//
//   - A Gateway is Istio's object, and a gateway is a group of our proxies. The mesh gateway stands in for sidecars.
//   - A server host is one host of one of a Gateway's servers.
//   - A virtual host is a host, on a port of a gateway, where a VirtualService is served.
//   - A variant is one translation of an object's rules. Virtual hosts on which they read alike share it.
//   - An attachment is what one object puts on one host.
//   - To refuse a rule or a server is to answer 500 in its place, or to close its connections.
//   - An entrance is a server that forwards connections, and a bid is a tcp or tls rule's wish for one of its names.
//
// # An edit of one VirtualService
//
// A job runs again only if something that it read has changed (see package flow). So:
//
//  1. decodeVirtualService runs for that object. If the result is as before, nothing else does.
//  2. readVirtualService translates it, and hands its new rules to the Planner with AddRules. If they differ,
//     the Planner rebuilds the route tables that hold them, and stage 8 checks their backends.
//  3. serveHost runs only for a host that the object joins or leaves, or where its variant or its order
//     changes. An edit of a rule changes none of those.
//  4. checkRollout runs for each Rollout that names the object, and reportProblems if its Problems have changed.
//
// # Adding a filter
//
// Istio has no filters. What a Gateway API filter does is a field of a rule here, such as corsPolicy.
//
// List a new field in supportedFields (decode.go); until then it is refused. Read a rule's field in rule.go,
// a match's in match.go, a server's in gateway.go or tls.go, and a DestinationRule's in its section's file. Describe
// it in docs/istio.md. If traffic.Policy cannot express it yet, docs/architecture.md lists the files to touch.
package istio
