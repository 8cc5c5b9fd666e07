// Package plugin is the traffic router that the Argo Rollouts controller runs as its child.
//
// It routes nothing: the control plane derives traffic from the Rollout's status. The plugin only keeps Argo from
// going on until every proxy has that traffic. It has two means:
//
//   - NotVerified from VerifyWeight holds a setWeight step, or the promotion, for as long as needed.
//   - An error from another method ends Argo's whole pass. That holds what Argo does without reading
//     VerifyWeight's answer. It stalls everything else too, so it lasts for MaxHold only.
//
// Argo does not call while stable is short of pods, so then the plugin acts by itself.
//
// # A weight step
//
//  1. Argo calls UpdateHash, SetWeight and VerifyWeight (rpc.go).
//  2. The weights are new, so Plugin.verify saves them in the Rollout's status, and answers NotVerified (verify.go).
//     The replicas see that write and push the routes. Argo sees it too, and starts another pass.
//  3. This time the weights are saved, so Plugin.confirm asks about that version of the Rollout (confirm.go).
//  4. replicas.ask sends the question to every replica (replicas.go). Each answers once its proxies have
//     acknowledged the version, or time is up (wait.go in package admin).
//  5. replicas.ask gives the answers to gate.Judge, whose Verdict lists the reasons to hold.
//  6. With no reason, VerifyWeight answers Verified, and Argo ends the step. Otherwise each reason becomes an
//     Event, the answer is NotVerified, and Argo asks again in 10 s.
//
// # Words
//
// Replica, roster, doubt, notice and stage are as in package gate.
//
//	pass     One reconciliation of a Rollout by Argo. It makes several calls.
//	saved    Said of the weights in status.canary.weights, from which the replicas derive the split.
//	confirm  To ask the replicas whether every proxy has what is saved.
//	hold     To keep a stage from ending, by either of the two means.
//	stalled  Said of a Rollout whose passes end in an error, before Argo looks at its analysis.
//	poll     The question, each second, that keeps the roster fresh and finds the Rollouts that are short of pods.
//
// # Reading order
//
//	rpc.go       The methods that Argo calls
//	verify.go    VerifyWeight, which holds by its answer
//	confirm.go   One attempt to confirm, and its Events
//	replicas.go  The questions to the replicas, and the call of the gate
//	pass.go      The other methods
//	hold.go      How they hold, with errors
//	abort.go     The plugin's own abort, for a stalled Rollout
//	guard.go     Its abort of a canary that is worse than stable
//	shortage.go  What the plugin does while stable is short of pods
//	progress.go  How it notices a step that ended unconfirmed
//
// The rest supports those: plugin.go starts the process, memory.go has what is remembered of each Rollout, argo.go
// has Argo's types, rollout.go what Argo will do with them, and kube.go the calls to the API server.
package plugin
