// Package rollout derives traffic from Kubernetes objects, and knows nothing of Envoy.
//
// Traffic is a pure function of the objects. Three functions make it up:
//
//   - bind decides which rules each host has, and which Rollout or Service each backend stands
//     for. It sees route objects, Services and each Rollout's profile, but no status and no pods.
//   - derive turns one Rollout's status, steps and pods into its split, managed routes and endpoints.
//   - compose lays what derive found over the rules of one table.
//
// A rule leads to a Rollout by a lane: one side of it (the split, stable, the canary, or a pinned
// hash), with the reach of its backends: their port, their labels, and the Service that may list
// foreign endpoints. derive turns a lane into legs, each a weight on a pool, which is a cluster
// with its endpoints.
//
// A step, a status or a pod reruns derive for that Rollout, and compose for its tables. bind is a
// series of stages (bind*.go) of which a change reruns only the jobs that read it; see internal/flow.
// Its stages pass on these:
//
//   - A rule set is the rules of one object, resolved once however many hosts they are on.
//   - A claim asks for a rule set on a site, which is a host on a listener.
//   - A layout is the claims that a site has admitted, in order. Sites with the same one can share a table.
//   - A binding tells a Rollout where it is served, and which Problems hold it.
package rollout
