// Package gate decides whether a Rollout's step may end, and says why not. It is pure: the plugin
// and the admin API gather the facts, and so Events, `status` and the page give the same reasons.
//
//	stream  One ADS stream as a replica reports it, open or lost
//	fleet   The streams that speak for the proxies, over all replicas (fleet.go)
//	roll    The plugin's memory of the replicas, and of the proxies of one that is gone (roll.go)
//	notice  What only the plugin knows of a hold, which it tells the replicas
//
// Start at Judge (gate.go). reason.go has the wording of each reason.
package gate
