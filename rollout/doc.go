// Package rollout turns Kubernetes objects into a Plan for each gateway, and a State for each Rollout. It knows
// nothing of Envoy. Package input has what it reads, and package traffic what it produces.
//
// The result is a pure function of the objects. It is worked out in three stages, and a file's name shows its stage:
//
//   - bind decides which rules each host has, and which Rollout or Service each backend stands for. It sees
//     route objects, Services and each Rollout's profile, but no status and no pods.
//   - derive turns one Rollout's status, steps and pods into its split, its managed routes and its endpoints.
//   - compose lays what derive found over the rules of one table.
//
// The Planner runs them, and only for what has changed:
//
//	Change                                 Runs
//	a step or a status                     derive for that Rollout, compose for its tables
//	a pod                                  derive for its Rollout; compose only if the split moves
//	a route object, a Service, a config    the bind jobs that read it, then derive and compose for what they changed
//
// # Words
//
// docs/terms.md has those that users see, such as gateway, revision, base route, managed route and split.
// These seven are the code's own:
//
//   - A rule is a base route with no host, whose backends are resolved. A rule set is some rules of one object,
//     resolved once however many hosts they are on.
//   - A claim asks for a rule set on one host of one listener.
//   - A profile is what bind knows of a Rollout: its template, its Services and its config. See package catalog.
//   - A group names a revision: it is the pod template hash, or HASH+ARM for the arm of an experiment.
//   - A side says which of a Rollout's revisions a backend stands for: stable, the canary, or both.
//   - A lane is one way for rules to lead to a Rollout: a side, a port, a policy and any further labels. It is where
//     the stages meet. bind gives a backend its laneSpec, derive finds that lane's clusters and weights, and compose
//     joins the two.
//   - A binding is what bind tells derive about a Rollout: its tables, its lanes and its Problems.
//
// A forwarder, which TCP and TLS routes have in place of a table, goes through the stages as a table with one rule.
//
// A rule is a neighbour's if its object is in another namespace than the Rollout that it leads to, and the Rollout does
// not list it. Any other is trusted. Only a trusted rule's error holds the Rollout's steps.
//
// # Order of reading
//
//  1. planner.go: Put and Delete, then FlushBound, which the server calls at each change. Flush runs bind first.
//  2. lane.go, then derive.go and compose.go: the whole path of a step or a pod.
//  3. bind.go: the list of bind's stages, each with its file.
//  4. planner_queue.go: how bind runs on another goroutine.
package rollout
