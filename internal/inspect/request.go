package inspect

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// Request is a request as curl would take it.
type Request struct {
	Method, URL string
	// Headers are written "Name: value".
	Headers []string
}

// request is a Request as Envoy's router sees it.
type request struct {
	tls  bool
	port uint32
	// host is in lower case, and has no port.
	host        string
	path, query string
	// unescaped says that the path had an escaped slash, for which Envoy redirects.
	unescaped bool
	// headers has several values for a name only where Envoy tests each by itself.
	headers map[string][]string
	notes   []string
}

var (
	methodOrName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	escapedSlash = regexp.MustCompile(`%(2[fF]|5[cC])`)
	escapedByte  = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	unreserved   = regexp.MustCompile(`^[-._~0-9A-Za-z]$`)
)

// Validate reports what is wrong with the request's method, URL or headers.
func (r Request) Validate() error {
	_, err := r.parse()
	return err
}

func (r Request) parse() (*request, error) {
	text, _, _ := strings.Cut(r.URL, "#")
	if !regexp.MustCompile(`^\w+://`).MatchString(text) {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%q is not a URL such as http://shop.example.com/cart", r.URL)
	}
	method := cmp.Or(r.Method, "GET")
	if !methodOrName.MatchString(method) {
		return nil, fmt.Errorf("%q is not a method", method)
	}
	q := &request{tls: u.Scheme == "https", headers: map[string][]string{}}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err == nil {
		q.port = uint32(port)
	}
	authority := u.Host
	severalCookies := false
	for _, header := range r.Headers {
		name, value, ok := strings.Cut(header, ":")
		name, value = strings.ToLower(name), strings.Trim(value, " \t")
		switch {
		case !ok || !methodOrName.MatchString(name):
			return nil, fmt.Errorf("%q is not a header such as 'x-canary: yes'", header)
		case name == "host":
			authority = value
		case dropped(name) != "":
			q.notes = append(q.notes, "the proxy drops the header "+name+" before it routes")
		case q.headers[name] != nil && joiner(name) != "":
			q.headers[name][0] += joiner(name) + value
			severalCookies = severalCookies || name == "cookie"
		default:
			q.headers[name] = append(q.headers[name], value)
		}
	}
	if severalCookies {
		q.notes = append(q.notes, "the Cookie headers are joined, as over HTTP/2; over HTTP/1.1 the proxy tests each by itself")
	}
	host, port, hasPort := strings.Cut(authority, ":")
	if host = strings.TrimSuffix(host, "."); hasPort {
		port = ":" + port
	}
	q.host, q.unescaped, q.path = strings.ToLower(host), escapedSlash.MatchString(u.EscapedPath()), normalize(u.EscapedPath())
	if q.path != cmp.Or(u.EscapedPath(), "/") {
		q.notes = append(q.notes, "the proxy normalises the path to "+q.path)
	}
	if u.RawQuery != "" || u.ForceQuery {
		q.query = "?" + u.RawQuery
	}
	q.headers[":authority"] = []string{host + port}
	q.headers[":method"] = []string{method}
	q.headers[":path"] = []string{q.path + q.query}
	return q, nil
}

// normalize decodes what needs no escape, resolves dot segments, and then merges slashes.
func normalize(raw string) string {
	raw = escapedByte.ReplaceAllStringFunc(escapedSlash.ReplaceAllString(raw, "/"), func(escape string) string {
		if c, _ := url.PathUnescape(escape); unreserved.MatchString(c) {
			return c
		}
		return escape
	})
	var kept []string
	segments := strings.Split(raw, "/")[1:]
	for i, segment := range segments {
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
		} else if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	clean := path.Clean("/" + strings.Join(kept, "/"))
	if clean != "/" && kept[len(kept)-1] == "" {
		clean += "/"
	}
	return clean
}

// miss names the first condition of a match that the request fails, or is empty if it fits.
func (q *request) miss(m rollout.Match) string {
	if !passes(m.Path, q.path) {
		return "needs " + describe("path", rollout.Condition{Text: m.Path})
	}
	because := func(what string, c rollout.Condition, values ...string) string {
		if len(values) == 0 {
			return "needs " + describe(what, c) + ", and the request has none"
		}
		var quoted []string
		for _, value := range values {
			quoted = append(quoted, strconv.Quote(value))
		}
		return fmt.Sprintf("needs %s, and the request has %s", describe(what, c), strings.Join(quoted, " and "))
	}
	for _, c := range m.Headers {
		values, present := q.headers[strings.ToLower(c.Name)]
		// An inverted test takes a missing header for an empty one.
		if !present && c.Invert && !passesAll(c.Text) {
			values = []string{""}
		}
		if fits := slices.ContainsFunc(values, func(value string) bool { return passes(c.Text, value) }); fits == c.Invert {
			return because(c.Name, c, q.headers[strings.ToLower(c.Name)]...)
		}
	}
	for _, c := range m.Query {
		value, present := q.parameter(c.Name)
		if !present {
			return because("query "+c.Name, c)
		}
		if !passes(c.Text, value) {
			return because("query "+c.Name, c, value)
		}
	}
	return ""
}

// parameter gives the first value, which Envoy does not decode.
func (q *request) parameter(name string) (string, bool) {
	for pair := range strings.SplitSeq(strings.TrimPrefix(q.query, "?"), "&") {
		if key, value, _ := strings.Cut(pair, "="); key == name {
			return value, true
		}
	}
	return "", false
}
