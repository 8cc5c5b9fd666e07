// Package guard decides whether a canary is worse than stable. It is pure: it is given each try and the time.
//
// In each replica a Recorder turns the tries that proxies report into a Tally. Judge adds up the Tallies of all
// replicas, and gives the Verdict. That may be read at any moment, and as often as one likes: the chance that a
// healthy canary ever fails stays within 1%.
//
// # Words
//
//	trial     A stretch of an update with one split. See traffic.Trial.
//	try       One attempt to get an answer from a pod. Only a request's first try is compared.
//	signal    One way for a try to be bad: an error, a client error, or slower than the median or the tail.
//	slice     The tries of a fraction of a second, or of as long as it takes for both revisions to have one.
//	          Revisions are compared only within a slice, so that an outage of both is evidence against neither.
//	evidence  How many times likelier the slices so far are if the canary is worse than its margin, or if it is not.
//
// # Reading order
//
//	mark.go        What makes a proxy report a try
//	try.go         A try, and how it ended
//	recorder.go    What is counted of each
//	comparison.go  The signals, and their slices
//	evidence.go    The sequential test
//	tally.go       What replicas exchange
//	judge.go       The rule
//	wording.go     The verdict's sentence
//
// verdict.go has the types that users see, histogram.go keeps latency, and memory.go ties one report to the next.
package guard
