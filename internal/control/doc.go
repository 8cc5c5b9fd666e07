// Package control is the loop that joins the stages, and the place to ask what is being served.
//
// In go objects from a source in rollout/watch, through [Loop.Sink], and the settings file, through
// [Loop.Configure]. Out go Envoy resources, to an [xds.Server], and each Rollout's State and the
// Problems, to whoever asks.
//
// # Words
//
//	turn      One pass of the loop's goroutine, over all that has arrived since the last. No timer delays it.
//	bind run  One run of the Planner's bind stage, which works out the rules of each host. It can be slow, so it
//	          runs on a goroutine of its own, between one turn and a later one.
//	view      The outcome of the last turn, as other goroutines read it.
//
// # Where to start
//
//  1. inbox.go: the source's events are merged, and wake the loop.
//  2. loop.go: Run starts a turn.
//  3. turn.go: the objects go into the Planner, and what has changed in each gateway's Plan comes out.
//  4. publish.go: package snapshot encodes that, and xds.Server.Apply starts to push it.
//  5. view.go: the new States become visible.
//  6. confirm.go: Confirm waits for the proxies to acknowledge a State. The admin API calls it for the plugin.
//
// A weight step and a pod's end take one turn. The step arrives as a Rollout's new status and comes out as
// tables, and the pod's end comes out as endpoints. An HTTPRoute edit takes two: the first turn
// starts a bind run (bind_run.go), and the end of that starts the turn that publishes the tables.
//
// The other files are off that path. failures.go keeps the resources that could not be encoded,
// timing.go times pushes, updating.go counts the Rollouts in an update, and log.go logs changes of traffic.
package control
