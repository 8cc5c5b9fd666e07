package guard

// Result is the verdict in one word.
type Result string

// The results.
const (
	Pass      Result = "pass"
	Fail      Result = "fail"
	Undecided Result = "undecided"
)

// Verdict is what the evidence of all replicas says about the present split. After an abort it is that of the last.
type Verdict struct {
	Result Result `json:"result"`
	// Evidence is one sentence: what failed, what passed, or what the guard waits for.
	Evidence string `json:"evidence"`
	// ReportsOnly says why a fail aborts nothing. It is empty where the plugin acts on one.
	ReportsOnly string `json:"reportsOnly,omitempty"`
	// Signals has only those that are judged.
	Signals []SignalVerdict `json:"signals"`

	Canary Side `json:"canary"`
	Stable Side `json:"stable"`
	// Rescued counts the requests that the canary failed and stable then answered.
	Rescued uint64 `json:"rescued"`
	// Routes and Pods have the most failures first.
	Routes []RouteCounts `json:"routes"`
	Pods   []PodCounts   `json:"pods"`
}

// SignalVerdict is how far one signal has come.
type SignalVerdict struct {
	// Name is errors, clientErrors, median, tail or hangs.
	Name string `json:"name"`
	// ToFail and ToPass go from 0, for no evidence, to 1, for enough.
	ToFail float64 `json:"toFail"`
	ToPass float64 `json:"toPass"`
	// Compared counts the tries that the evidence rests on.
	Compared
}

// Compared counts the tries of both revisions, and those that one signal takes for bad.
type Compared struct {
	Canary Sample `json:"canary"`
	Stable Sample `json:"stable"`
}

// Sample is a number of tries, and how many of them were bad.
type Sample struct {
	Tries uint64 `json:"tries"`
	Bad   uint64 `json:"bad"`
}

// Side is how one revision has fared.
type Side struct {
	Hash string `json:"hash"`
	// Counts has users' requests, and Copies what a mirror step sent. No user sees the answer to a copy.
	Counts
	Copies Counts `json:"copies"`
	// Latency is nil until a try has ended without an error.
	Latency *Latency `json:"latency,omitempty"`
}

// WithCopies adds up all first tries.
func (s Side) WithCopies() Counts {
	all := s.Counts
	all.add(s.Copies)
	return all
}

// Counts sorts first tries by how they ended. Each is in at most one of Errors, ClientErrors and Hangs.
type Counts struct {
	Tries        uint64 `json:"tries"`
	Errors       uint64 `json:"errors"`
	ClientErrors uint64 `json:"clientErrors"`
	// Hangs had no response headers when the client gave up, or after hangAfter.
	Hangs uint64 `json:"hangs"`
}

// Latency has percentiles of the time to the end of a response, in milliseconds.
type Latency struct {
	P50 float64 `json:"p50Ms"`
	P95 float64 `json:"p95Ms"`
	P99 float64 `json:"p99Ms"`
}

// Route tells the routes of a Rollout apart.
type Route struct {
	// Name is as in the access log, such as httproute/shop/cart. Match is the path, or the whole match in words.
	Name  string `json:"name"`
	Match string `json:"match"`
	// Mirror says that this is the route of a mirror step, so that the canary's tries include copies.
	Mirror bool `json:"mirror,omitempty"`
}

// RouteCounts is how both revisions have fared on one route.
type RouteCounts struct {
	Route
	Canary Counts `json:"canary"`
	Stable Counts `json:"stable"`
}

// PodCounts is how one pod has fared, copies included.
type PodCounts struct {
	Pod    string `json:"pod"`
	Canary bool   `json:"canary"`
	Counts
}
