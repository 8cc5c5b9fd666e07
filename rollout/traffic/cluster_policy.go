package traffic

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"
)

// ClusterPolicy says how the proxies reach a cluster's pods, and choose among them. The zero value is the default.
//
// Its JSON is hashed into the cluster's name. So a new field must be left out when it is zero, or all
// clusters with a policy would be replaced.
type ClusterPolicy struct {
	TLS      BackendTLS `json:"tls,omitzero"`
	Balancer Balancer   `json:"balancer,omitzero"`
	Ejection Ejection   `json:"ejection,omitzero"`
	Pool     Pool       `json:"pool,omitzero"`
	// Copies marks a cluster that gets only a mirror's copies, which are bounded in time and number.
	Copies bool `json:"copies,omitempty"`
}

// CopyTimeout is when a proxy cuts a mirror's copy, whether or not it has been answered.
const CopyTimeout = 30 * time.Second

// Hash is the Policy of the ClusterParts. It is empty for the default.
func (p ClusterPolicy) Hash() string {
	if p == (ClusterPolicy{}) {
		return ""
	}
	text, _ := json.Marshal(p) // It fails only for a number that Validate refuses.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:hashLength/2])
}

// Algorithm is a way to choose a pod.
type Algorithm string

// The algorithms. The last two need a HashKey.
const (
	RoundRobin   Algorithm = ""
	LeastRequest Algorithm = "leastRequest"
	Random       Algorithm = "random"
	RingHash     Algorithm = "ringHash"
	Maglev       Algorithm = "maglev"
)

// Balancer chooses a pod of the revision that the split has chosen.
type Balancer struct {
	Algorithm Algorithm `json:"algorithm,omitempty"`
	Key       HashKey   `json:"key,omitzero"`
	// Size is the least size of a ring, or the size of Maglev's table. Zero is Envoy's default.
	Size uint64 `json:"size,omitempty"`
	// SlowStart is for RoundRobin and LeastRequest.
	SlowStart SlowStart `json:"slowStart,omitzero"`
}

// HashKey is the part of a request that chooses its pod. One field is set.
type HashKey struct {
	Header   string     `json:"header,omitempty"`
	Query    string     `json:"query,omitempty"`
	Cookie   HashCookie `json:"cookie,omitzero"`
	SourceIP bool       `json:"sourceIP,omitempty"`
}

// HashCookie is a cookie that chooses a pod.
type HashCookie struct {
	Name string `json:"name"`
	// Create has the proxy set a missing one. With no TTL it lasts for the browser's session.
	Create bool          `json:"create,omitempty"`
	TTL    time.Duration `json:"ttl,omitempty"`
	Path   string        `json:"path,omitempty"`
	// Attributes are each NAME or NAME=VALUE.
	Attributes Names `json:"attributes,omitempty"`
}

// SlowStart raises a new pod's share over some time.
type SlowStart struct {
	Window time.Duration `json:"window"`
	// MinPercent is of a full share, and Aggression bends the curve. Zero is Envoy's default: 10, and 1.
	MinPercent float64 `json:"minPercent,omitempty"`
	Aggression float64 `json:"aggression,omitempty"`
}

// Ejection takes a failing pod out for some time. The zero value stands for DefaultEjection.
type Ejection struct {
	// Off ejects nothing. No other field is set with it.
	Off bool `json:"off,omitempty"`

	// These count failures in a row. Zero turns one off.

	// GatewayErrors are 502 to 504, and ServerErrors are any 5xx. Without SplitLocal, both also count the
	// connections that fail and the tries that time out. With it, LocalErrors counts those.
	GatewayErrors uint32 `json:"gatewayErrors,omitempty"`
	ServerErrors  uint32 `json:"serverErrors,omitempty"`
	LocalErrors   uint32 `json:"localErrors,omitempty"`
	SplitLocal    bool   `json:"splitLocal,omitempty"`

	// Time is that of a first ejection, and Interval is how often pods are let back. Zero is 30 s, and 10 s.
	Time     time.Duration `json:"time,omitempty"`
	Interval time.Duration `json:"interval,omitempty"`
	// MaxPercent of the pods may be out. Zero allows a tenth, and at least one, but never the last.
	MaxPercent uint32 `json:"maxPercent,omitempty"`
	// With fewer than MinHealthyPercent of the pods left, all of them get requests again.
	MinHealthyPercent uint32 `json:"minHealthyPercent,omitempty"`
}

// DefaultEjection never ejects the last pod. In an outage that all pods share, it does not heap
// the load on less than a quarter of them.
func DefaultEjection() Ejection {
	return Ejection{GatewayErrors: 5, MaxPercent: 99, MinHealthyPercent: 25}
}

// Pool bounds what one proxy asks of one cluster. A zero field keeps its default.
type Pool struct {
	MaxConnections uint32 `json:"maxConnections,omitempty"`
	// MaxPending counts the requests that wait for a connection.
	MaxPending  uint32 `json:"maxPending,omitempty"`
	MaxRequests uint32 `json:"maxRequests,omitempty"`
	MaxRetries  uint32 `json:"maxRetries,omitempty"`

	// The rest are for each connection. MaxStreams is for HTTP/2.
	MaxStreams            uint32        `json:"maxStreams,omitempty"`
	RequestsPerConnection uint32        `json:"requestsPerConnection,omitempty"`
	ConnectTimeout        time.Duration `json:"connectTimeout,omitempty"`
	IdleTimeout           time.Duration `json:"idleTimeout,omitempty"`
	MaxAge                time.Duration `json:"maxAge,omitempty"`
	Keepalive             Keepalive     `json:"keepalive,omitzero"`
}

// Keepalive is TCP's. A zero field keeps the system's value.
type Keepalive struct {
	On       bool          `json:"on"`
	Time     time.Duration `json:"time,omitempty"`
	Interval time.Duration `json:"interval,omitempty"`
	Probes   uint32        `json:"probes,omitempty"`
}
