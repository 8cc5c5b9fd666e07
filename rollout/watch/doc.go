// Package watch supplies the objects that a Plan is made from. Cluster reads them from an API server,
// and Files from a folder of manifests.
//
// Both sources keep the same promises: a change arrives as one Batch that holds only what changed,
// and an object that cannot be read keeps its last good form and is reported as a Problem.
//
// # Reading order
//
// Begin with watch.go, which is all that the two sources share. Then, for the API server:
//
//	cluster_source.go     starts the goroutines
//	cluster_follow.go     one kind's loop: list, catch up, watch
//	cluster_store.go      turns lists and events into Batches for the Sink
//	cluster_kind.go       each kind's state, which decides whether the source is in sync
//	cluster_standin.go    what the Sink gets for a kind that cannot be read
//	cluster_health.go     probes the API server, and declares outages
//	cluster_failure.go    what to do after a list or a watch has failed
//
// The other cluster_ files are details of these. An ordinary event takes a short way: follower.watch
// reads it, decodeItem cuts it down to the fields that are read, and store.applyEvent hands it to the Sink.
//
// For a folder:
//
//	files_source.go       waits for file events, and marks the files to read
//	files_update.go       merges the files' objects into Batches for the Sink
//	files_file.go         reads one file, and decides whether its writer has finished
//
// # Words
//
//	follower    The goroutine that lists and watches one kind.
//	position    The resourceVersion up to which a follower has passed on every change.
//	catch up    To watch until the position is as new as the API server's storage.
//	outage      A time in which the API server does not answer probes. It is silent if they time out.
//	session     The time between two outages, as a context that the next outage cancels.
//	stand-in    A Document that tells the Sink that a kind's objects are unknown, rather than absent.
//	in doubt    Said of a file that may be half written. It keeps its last good objects until it settles,
//	            that is, until it has stayed the same for settleTime.
package watch
