package traffic

import "time"

// Guard is a Rollout's guard, with every default filled in.
type Guard struct {
	ReportOnly bool `json:"reportOnly"`
	// Warmup is how long a canary pod's latency is left out, from its first request.
	Warmup time.Duration `json:"warmup"`
	// Sample is the share of requests that proxies report, above 0 and up to 1.
	Sample float64 `json:"sample"`
	// The canary may be this much worse than stable. Errors and ClientErrors are in shares of
	// requests, and Latency is in seconds.
	Errors       Margin `json:"errors"`
	ClientErrors Margin `json:"clientErrors"`
	Latency      Margin `json:"latency"`
	// MaxErrors is the share of errors above which a canary never passes, and fails if it stands alone.
	MaxErrors float64 `json:"maxErrors"`

	// Trial is nil outside an update, and after an abort.
	Trial *Trial `json:"trial,omitempty"`
}

// Margin is how much worse than stable the canary may be.
type Margin struct {
	Ratio float64 `json:"ratio"`
	Plus  float64 `json:"plus"`
}

// Trial is a stretch of an update with one split. The guard's evidence starts anew with each.
type Trial struct {
	// ID is the same on every replica.
	ID string `json:"id"`
	// Canary and Stable are hashes. For blue-green they are the new revision's and the old one's.
	Canary string    `json:"canary"`
	Stable string    `json:"stable"`
	Kind   TrialKind `json:"kind"`
	// Plugin is the name of the plugin that aborts on a fail. Where none does, ReportsOnly says why.
	Plugin      string `json:"plugin,omitempty"`
	ReportsOnly string `json:"reportsOnly,omitempty"`
	// Sticky says that a user's requests all go to one side.
	Sticky bool `json:"sticky,omitempty"`
	// Steps counts those that start a trial, and Routes the base routes. Each is one more chance to fail by bad luck.
	Steps  int `json:"steps"`
	Routes int `json:"routes"`
}

// TrialKind says what the canary can be compared with.
type TrialKind string

const (
	// SideBySide gives both revisions a random share of the same requests, by weight or by a mirror.
	SideBySide TrialKind = "sideBySide"
	// Apart gives them different requests, as blue-green does before its switch.
	Apart TrialKind = "apart"
	// Alone gives the canary every request.
	Alone TrialKind = "alone"
	// Idle gives the canary none but testers' requests.
	Idle TrialKind = "idle"
)

// Guarded makes proxies report a route's tries.
type Guarded struct {
	// Trials are the IDs of those that the tries count for: one for each guarded Rollout of the rule.
	Trials []string `json:"trials"`
	Sample float64  `json:"sample"`
	// Match names the base route's match to people.
	Match string `json:"match"`
}

// Rescue has stable answer the requests that fail.
type Rescue struct {
	// Methods are those that are safe to send twice.
	Methods []string `json:"methods"`
	// After is how long a try may wait for its response headers. It is off when zero.
	After time.Duration `json:"after,omitempty"`
	// To is the cluster of the second try. Only a Route's Rescue has one.
	To Cluster `json:"to,omitempty"`
}
