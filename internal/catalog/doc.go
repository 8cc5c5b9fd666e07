// Package catalog holds the objects that the readers and the Planner's bind stage look at, and answers the
// questions that they share. It holds nothing that changes with a step or a pod.
//
// Every method of Objects records what it has looked at in a flow.Graph, so the job that called it runs again when
// that changes.
//
// # Words
//
//   - A Profile is what is known here of a Rollout: its template, its Services and its config, but not its status.
//   - A Side says which of a Rollout's revisions a backend stands for.
//   - A router is one of Argo's own, for Istio or the Gateway API. A Rollout lists the route objects that it edits.
//   - An arm is one template of an experiment step.
//
// # Files
//
//   - objects.go: Services, Secrets and Documents, and which edits count as a change. unread.go: what may be missing.
//   - profile.go: a Rollout's Profile. references.go: the route objects that it lists.
//   - selectors.go: which Rollouts a Service leads to. resolve.go: what a backend stands for.
//   - routers.go: which rules follow the steps, and which parts of a rule Argo's routers wrote.
package catalog
