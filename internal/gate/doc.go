// Package gate decides whether a Rollout's step may end, and says why not.
//
// It is pure. The plugin and the admin API gather the Facts and call Judge, so Events, `status` and the
// page all give the same Reasons. A step may end when the Verdict has none.
//
// # Words
//
//	replica  One `serve` process. It knows only the proxies that are connected to it.
//	stream   One ADS stream as a replica reports it, open or lost. A proxy that reconnected may have several.
//	behind   Said of a stream whose proxy may not have the Rollout's present state.
//	fleet    The streams that count, over all replicas: for each proxy its open ones, or else its newest.
//	roster   The plugin's memory of which replica has which proxies, for when one stops answering.
//	doubt    A Reason from the roster: the replicas' answers may be missing a proxy.
//	notice   What only the plugin knows of a hold: its doubts and its deadline. It sends that to the replicas.
//	stage    What is waiting to end: a step, the promotion, or the scale-down after that.
//
// # Reading order
//
//	gate.go     Facts, Verdict and Judge
//	behind.go   Which proxies are behind, and how
//	fleet.go    Which streams count
//	pods.go     The reasons that are about pods
//	roster.go   The reasons that are about replicas
//	reason.go   The types of Reason, their order, and when each expires
//	wording.go  The text of each
//	stage.go    The name of a stage in messages
package gate
