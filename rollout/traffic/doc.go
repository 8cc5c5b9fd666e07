// Package traffic holds what is produced from the objects, as plain data that knows nothing of Envoy's API.
//
// In the order of the pipeline:
//
//   - baseroute.go, match.go and policy.go: what a reader makes of a route object, before any step.
//   - plan.go, forwarder.go and cluster.go: the Plan of a gateway, with the steps laid over those routes.
//     Package snapshot encodes it for Envoy.
//   - state.go: the State of a Rollout, which the plugin, the admin API and "status" show.
//   - validate.go: what Envoy would reject.
//
// A split has two forms. A Share is a revision's weight, in a State. A Destination is a cluster's weight, in a Route.
package traffic
