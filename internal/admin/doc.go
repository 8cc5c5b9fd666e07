// Package admin is the admin API and its client.
//
// Replicas share no state, so each knows only its own proxies. A question about all proxies goes
// to every replica, and the answers are merged by node id: the client does that for the plugin,
// and a replica does it for people and pages when it has peers.
//
// # A weight step
//
// The plugin calls Client.Wait, which sends a Question to every replica. There Server.wait blocks until the
// replica has seen that version of the Rollout, and then until its proxies have acknowledged it, or until the
// time-out. Its Answer has the Rollout's state and each proxy's. It is not a yes or a no: the plugin gives all the
// Answers to gate.Judge.
//
// # Words
//
// Replica, stream, behind, fleet and notice are as in package gate.
//
//	peer    Another replica, which this one asks when it makes a report.
//	report  What `status` and the page show: Rollouts, Problems and proxies, with the gate's reasons.
//	lag     A set of proxies that lack the same part of one Rollout's state.
//
// # Reading order
//
//	routes.go     Every route of the admin port
//	server.go     The server, its limits, and how it answers
//	wait.go       The plugin's question, and a replica's answer
//	client.go     The calls, which go to every replica
//	transport.go  One call to one address
//	report.go     The routes that report, and their types
//	merge.go      How the reports of several replicas become one
//	lag.go        How a merge handles the proxies that are behind
//	behind.go     How a report lists them and stays small
//	guard.go      How the replicas' tallies become the guard's verdict
//	unread.go     The warning that no plugin reads it
//	notice.go     The plugin's notices
//	token.go      The bearer token
//	version.go    The order of resourceVersions
package admin
