// Package inspect answers questions about manifests, with no cluster and by the server's own rules:
// what is wrong with them (check), where traffic goes at each step (plan), and what Envoy is sent (render).
//
// Manifests from Git have no status and no pods, so the package makes up those that Argo would have
// at a stage of an update. From there on it runs the same Planner as the server.
//
// # Words
//
//   - A stage is a moment of an update: before it, at one of its steps, promoted or aborted.
//   - A simulation is a Planner that holds the manifests, and the made-up status and pods of one stage.
//   - A walk is one Rollout's traffic at every stage in turn.
//   - An object is served if a gateway has routes from it. A Rollout is ours if it asks to be served,
//     or if a served route leads to it.
//   - A kind is read if the server watches it. The manifests of other kinds are kept only as they are written.
//
// # Reading order
//
// A file's name starts with the command that it serves. All commands share input*, stage, simulation* and problem.
//
//  1. input.go reads the manifests.
//  2. stage.go and simulation.go put each Rollout at a stage.
//  3. plan.go and render.go report on a simulation. explain.go hands one to package explain.
//  4. check.go calls each check in turn, and check_checker.go has what they share.
//
// Then read the check that you need:
//
//	check_unserved*.go   objects that no gateway serves, and the flag that would serve them
//	check_argo*.go       Rollouts that Argo's controller would refuse
//	check_steps.go       header and mirror routes that can never act
//	check_hidden.go      rules that an earlier rule hides
//	check_headers.go     matches on a header that the proxy drops
//	check_ports.go       backend ports that do not speak plain HTTP
//	check_forwarded.go   forwarded ports that expect TLS and get none, or the reverse
//	check_pods.go        pods with no preStop delay
//	check_spelling.go    misspelt fields of a Rollout
//
// The code of a new Problem goes in codes.go.
package inspect
