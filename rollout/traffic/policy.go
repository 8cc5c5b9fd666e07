package traffic

import "time"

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
	// NoIdleTimeout lets a request be silent for any time. A timeout that is written as 0s asks for it.
	NoIdleTimeout bool `json:"noIdleTimeout,omitempty"`
	// IdleTimeout is for a Forwarder's connections, as is NoIdleTimeout. It is an hour when zero.
	IdleTimeout time.Duration `json:"idleTimeout,omitempty"`
	// Retry is nil for the default: twice, when the request was never sent. Without a TryTimeout, that also
	// covers an idempotent request whose connection was reset.
	Retry *Retry `json:"retry,omitempty"`
	CORS  *CORS  `json:"cors,omitempty"`
	Fault *Fault `json:"fault,omitempty"`

	// Named are the policies of the gateway's settings that a request must pass, and Auth is asked after them.
	Named []string      `json:"policies,omitempty"`
	Auth  *ExternalAuth `json:"externalAuth,omitempty"`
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
