package traffic

// Match holds conditions that must all be true.
type Match struct {
	// Path is zero for any path. It never covers the query string.
	Path Text `json:"path,omitzero"`
	// Headers may name :method, :authority and :scheme, and :path, which includes the query string.
	Headers []Condition `json:"headers,omitempty"`
	Query   []Condition `json:"query,omitempty"`
}

// AnyPath reports whether the match has no test of the path, or one for the prefix "/".
func (m Match) AnyPath() bool {
	if m.Path == (Text{}) {
		return true
	}
	return m.Path.Value == "/" && (m.Path.Op == Prefix || m.Path.Op == Segment)
}

// TakesAll reports whether every request matches. It does not look into a regex.
func (m Match) TakesAll() bool { return m.AnyPath() && len(m.Headers) == 0 && len(m.Query) == 0 }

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
