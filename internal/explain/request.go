package explain

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

// Request is a request as curl would take it or, with a tcp:// or tls:// URL, a connection.
type Request struct {
	Method string
	URL    string
	// Headers are written "Name: value".
	Headers []string
}

// Validate reports what is wrong with the request's method, URL or headers.
func (r Request) Validate() error {
	_, err := r.parse(snapshot.Settings{})
	return err
}

// parsedRequest is a Request as the router of one gateway's Envoy sees it.
type parsedRequest struct {
	tls bool
	// isConnection says that nothing is known of what the client sends. Only tls, port, host and sni matter then.
	isConnection bool
	// port is 0 if the URL names none.
	port uint32
	// host is in lower case, and has no port.
	host string
	// sni is the URL's host, whatever the Host header says. It is empty for an IP address.
	sni  string
	path string
	// query is empty, or starts with "?".
	query string
	// earlyStatus is set if Envoy refuses or redirects the request before it looks up the host.
	earlyStatus uint32
	// headers has several values for a name only where Envoy tests each by itself.
	headers map[string][]string
	// notes tell the user what Envoy changes in the request.
	notes []string
}

var (
	schemePrefix = regexp.MustCompile(`^\w+://`)
	escapedSlash = regexp.MustCompile(`%(2[fF]|5[cC])`)
	manySlashes  = regexp.MustCompile(`//+`)
	escapedByte  = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	unreserved   = regexp.MustCompile(`^[-._~0-9A-Za-z]$`)
)

func (r Request) parse(settings snapshot.Settings) (*parsedRequest, error) {
	u, ok := parseURL(r.URL)
	if !ok {
		return nil, fmt.Errorf("%q is not a URL such as http://shop.example.com/cart or tcp://db.example.com:5432", r.URL)
	}
	method := cmp.Or(r.Method, "GET")
	if !valid.IsToken(method) {
		return nil, fmt.Errorf("%q is not a method", method)
	}
	req := &parsedRequest{
		tls:          u.Scheme == "https" || u.Scheme == "tls",
		isConnection: r.IsConnection(),
		headers:      map[string][]string{":method": {method}},
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err == nil {
		req.port = uint32(port)
	}
	req.setAuthority(u.Host)
	if !valid.IsIP(u.Hostname()) {
		req.sni = req.host
	}
	if req.isConnection {
		return req, r.finishConnection(req, u)
	}
	if err := req.addHeaders(r.Headers, settings); err != nil {
		return nil, err
	}
	// Such a URL says nothing of the handshake, which a balancer in front may make.
	if !req.tls {
		req.sni = req.host
	}
	req.setPath(u, settings)
	return req, nil
}

// parseURL is like curl: it drops the fragment and assumes http:// if there is no scheme.
func parseURL(text string) (*url.URL, bool) {
	text, _, _ = strings.Cut(text, "#")
	if !schemePrefix.MatchString(text) {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return nil, false
	}
	return u, slices.Contains([]string{"http", "https", "tcp", "tls"}, u.Scheme)
}

// setAuthority strips the host's trailing dot, as the listener does.
func (req *parsedRequest) setAuthority(authority string) {
	host, port, hasPort := strings.Cut(authority, ":")
	host = strings.TrimSuffix(host, ".")
	req.host = strings.ToLower(host)
	authority = host
	if hasPort {
		authority += ":" + port
	}
	req.headers[":authority"] = []string{authority}
}

// addHeaders adds the client's headers. A Host header replaces the URL's authority.
func (req *parsedRequest) addHeaders(lines []string, settings snapshot.Settings) error {
	joinedCookies := false
	for _, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		name = strings.ToLower(name)
		value = strings.Trim(value, " \t")
		if !ok || !valid.IsToken(name) {
			return fmt.Errorf("%q is not a header such as 'x-canary: yes'", line)
		}
		isRepeat := req.headers[name] != nil
		switch {
		case name == "host":
			req.setAuthority(value)
		case IsRefused(name, settings):
			req.earlyStatus = http.StatusBadRequest
			req.notes = append(req.notes, "the header "+name+" has an underscore, and underscoreHeaders is reject")
		case WhyDropped(name, settings) != "":
			req.notes = append(req.notes, "the proxy drops the header "+name+" before it routes")
		case isRepeat && separator(name) != "":
			req.headers[name][0] += separator(name) + value
			if name == "cookie" {
				joinedCookies = true
			}
		default:
			req.headers[name] = append(req.headers[name], value)
		}
	}
	if joinedCookies {
		const note = "the Cookie headers are joined, as over HTTP/2; over HTTP/1.1 the proxy tests each by itself"
		req.notes = append(req.notes, note)
	}
	return nil
}

// setPath takes the URL's path and query.
func (req *parsedRequest) setPath(u *url.URL, settings snapshot.Settings) {
	written := u.EscapedPath()
	req.path = written
	if req.earlyStatus == 0 && escapedSlash.MatchString(written) {
		req.handleEscapedSlashes(settings.EscapedSlashes)
	}
	req.path = normalizePath(req.path, !settings.NoMergeSlashes)
	if req.path != cmp.Or(written, "/") {
		req.notes = append(req.notes, "the proxy normalises the path to "+req.path)
	}
	if u.RawQuery != "" || u.ForceQuery {
		req.query = "?" + u.RawQuery
	}
	req.headers[":path"] = []string{req.path + req.query}
}

func (req *parsedRequest) handleEscapedSlashes(how snapshot.Handling) {
	switch how {
	case snapshot.Keep:
	case snapshot.Reject:
		req.earlyStatus = http.StatusBadRequest
		req.notes = append(req.notes, "the path has an escaped slash, and escapedSlashes is reject")
	default:
		req.earlyStatus = http.StatusTemporaryRedirect
		req.path = escapedSlash.ReplaceAllString(req.path, "/")
	}
}

// normalizePath works in Envoy's order: it decodes, resolves dot segments, and only then merges slashes.
func normalizePath(written string, mergeSlashes bool) string {
	decoded := escapedByte.ReplaceAllStringFunc(written, decodeIfUnreserved)
	segments := resolveDots(strings.Split(decoded, "/")[1:])
	path := "/" + strings.Join(segments, "/")
	if mergeSlashes {
		return manySlashes.ReplaceAllString(path, "/")
	}
	return path
}

// decodeIfUnreserved decodes one %XX, if its character needs no escape.
func decodeIfUnreserved(escape string) string {
	if char, _ := url.PathUnescape(escape); unreserved.MatchString(char) {
		return char
	}
	return escape
}

// resolveDots applies each "." and "..". A path that ends in one of them keeps a trailing slash.
func resolveDots(segments []string) []string {
	var kept []string
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return kept
}

// queryParameter gives the first value of a parameter. Like Envoy, it does not decode it.
func (req *parsedRequest) queryParameter(name string) (value string, present bool) {
	for pair := range strings.SplitSeq(strings.TrimPrefix(req.query, "?"), "&") {
		if key, value, _ := strings.Cut(pair, "="); key == name {
			return value, true
		}
	}
	return "", false
}
