package rollout

import "time"

// Reader turns the objects of one route API into base routes. It is run again in full at each change,
// which a StagedReader is not. Only one goroutine at a time calls it.
type Reader func(*Objects) Reading

// Reading is what a Reader found.
type Reading struct {
	Gateways []Gateway
	// Routes of one gateway, port and host are tried in this order.
	Routes   []BaseRoute
	Problems []Problem
	// Advice says how objects that were passed over could be served. A Rollout that nothing serves is told.
	Advice string
}

// Gateway is a group of proxies that get the same config.
type Gateway struct {
	Name      string
	Listeners []Listener
	// Withheld gateways are sent only endpoints, so their proxies keep the routes that they hold.
	Withheld bool
	// Source is the object that declares the gateway, if one does.
	Source Ref
	// Needs are the kinds that its routes come from, with no name, and the Secrets that it names, found or not.
	// It is withheld while one of them cannot be read.
	Needs []Ref
}

// Listener is one port of a gateway.
type Listener struct {
	Address string `json:"address"`
	Port    uint32 `json:"port"`
	// TLS is empty for plain HTTP.
	TLS []TLSServer `json:"tls,omitempty"`
}

// TLSServer picks certificates by SNI. No two on a listener share a name.
type TLSServer struct {
	// Name is a host, "*.suffix", or "*" for the default.
	Name    string `json:"name"`
	Secrets []ID   `json:"secrets"`
}

// BaseRoute is one match of one rule on one host, before any step is laid over it.
type BaseRoute struct {
	Gateway string
	// Port is the Port of one of the gateway's listeners.
	Port uint32
	// Host is a lower-case name, "*.suffix" or "*". A request tries only the most specific host
	// that fits it. On the mesh gateway an exact name may end in ":port".
	Host string
	// Source and Field locate the rule, and Name is its own name, if any.
	Source Ref
	Field  string
	Name   string

	Match    Match
	Policy   Policy
	Backends []Backend
	Mirrors  []MirrorBackend
}

// Backend is a Service port that a rule sends to. The Reader has checked that the rule may use it.
type Backend struct {
	Service ID
	// Port is one of the Service's port numbers.
	Port   int32
	Weight uint32
	// Subset names an Istio subset, and Labels are its labels, if it is defined.
	Subset string
	Labels map[string]string
	// HTTP2 and HTTP1 force that protocol, whatever the ports say.
	HTTP2 bool
	HTTP1 bool
	// Invalid backends answer 500 for their share.
	Invalid bool
	Headers Headers
}

// MirrorBackend gets copies of a rule's requests.
type MirrorBackend struct {
	Backend
	Percent float64
}

// Match holds conditions that must all be true.
type Match struct {
	// Path is zero for any path. It never covers the query string.
	Path Text `json:"path,omitzero"`
	// Headers may name :method, :authority and :scheme, and :path, which includes the query string.
	Headers []Condition `json:"headers,omitempty"`
	Query   []Condition `json:"query,omitempty"`
}

// Condition tests one header or query parameter.
type Condition struct {
	Name string `json:"name"`
	Text
	// Invert, for headers, is true when the test fails or the header is missing.
	Invert bool `json:"invert,omitempty"`
}

// Text tests a string.
type Text struct {
	Op    Op     `json:"op"`
	Value string `json:"value,omitempty"`
	// IgnoreCase has no effect on Regex.
	IgnoreCase bool `json:"ignoreCase,omitempty"`
}

// Op is a way to test a string.
type Op string

// The tests. Regex is RE2 and must match the whole string.
const (
	Exact   Op = "exact"
	Prefix  Op = "prefix"
	Segment Op = "segment" // a path prefix that ends at a slash; Value has no trailing slash unless it is "/"
	Regex   Op = "regex"
	Present Op = "present"
)

// Policy is what a rule does apart from choosing a backend. Managed routes inherit it.
type Policy struct {
	// Respond and Redirect answer in place of the backends.
	Respond  *Response `json:"respond,omitempty"`
	Redirect *Redirect `json:"redirect,omitempty"`

	RewriteHost string       `json:"rewriteHost,omitempty"`
	RewritePath *PathRewrite `json:"rewritePath,omitempty"`
	Headers     Headers      `json:"headers,omitzero"`
	// Timeout and TryTimeout are off when zero.
	Timeout    time.Duration `json:"timeout,omitempty"`
	TryTimeout time.Duration `json:"tryTimeout,omitempty"`
	// Retry is nil for the default: twice, when the request was never sent.
	Retry *Retry `json:"retry,omitempty"`
	CORS  *CORS  `json:"cors,omitempty"`
	Fault *Fault `json:"fault,omitempty"`
}

// Response is a fixed answer.
type Response struct {
	Status uint32 `json:"status"`
	Body   string `json:"body,omitempty"`
}

// Redirect changes the parts of the URL that are set.
type Redirect struct {
	Status uint32       `json:"status"`
	Scheme string       `json:"scheme,omitempty"`
	Host   string       `json:"host,omitempty"`
	Port   uint32       `json:"port,omitempty"`
	Path   *PathRewrite `json:"path,omitempty"`
}

// PathRewrite replaces part of a path with literal text; only with Pattern may With hold \1 and the like.
// A path is rewritten whole when neither Prefix nor Pattern is set.
type PathRewrite struct {
	// Prefix is the base route's own path test, a Prefix or Segment; what it matched is replaced.
	// It is repeated here because a managed route may narrow the match.
	Prefix  Text   `json:"prefix,omitzero"`
	Pattern string `json:"pattern,omitempty"`
	With    string `json:"with"`
}

// Headers edits a request and its response. Values are literal text.
type Headers struct {
	Request  HeaderEdits `json:"request,omitzero"`
	Response HeaderEdits `json:"response,omitzero"`
}

// HeaderEdits overwrites, appends and removes headers.
type HeaderEdits struct {
	Set    []Header `json:"set,omitempty"`
	Add    []Header `json:"add,omitempty"`
	Remove []string `json:"remove,omitempty"`
}

// Header is a name and a value.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Retry says when to try again. Zero Attempts turns retries off.
type Retry struct {
	Attempts uint32 `json:"attempts"`
	// On holds Envoy's retry conditions; when empty, the default ones apply.
	On      []string      `json:"on,omitempty"`
	Codes   []uint32      `json:"codes,omitempty"`
	Backoff time.Duration `json:"backoff,omitempty"`
}

// CORS is a cross-origin policy.
type CORS struct {
	Origins     []Text        `json:"origins,omitempty"`
	Methods     []string      `json:"methods,omitempty"`
	Headers     []string      `json:"headers,omitempty"`
	Expose      []string      `json:"expose,omitempty"`
	MaxAge      time.Duration `json:"maxAge,omitempty"`
	Credentials bool          `json:"credentials,omitempty"`
	// ForwardUnmatched passes preflights from other origins to the backend.
	ForwardUnmatched bool `json:"forwardUnmatched,omitempty"`
}

// Fault delays or fails a share of requests.
type Fault struct {
	Delay        time.Duration `json:"delay,omitempty"`
	DelayPercent float64       `json:"delayPercent,omitempty"`
	// Status is an HTTP status; when it is zero, GRPCStatus applies.
	Status       uint32  `json:"status,omitempty"`
	GRPCStatus   uint32  `json:"grpcStatus,omitempty"`
	AbortPercent float64 `json:"abortPercent,omitempty"`
}
