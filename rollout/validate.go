package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Limits that keep one route from getting its whole table rejected.
const (
	// MaxRegexProgram bounds a compiled regex, as Istio does. A proxy's re2.max_program_size must be well above it.
	MaxRegexProgram = 32768
	maxText         = 4096
	maxHeaderName   = 256
	maxHeaderEdits  = 1000
	// maxHeaderValue is Envoy's limit, and maxBody is Istio's.
	maxHeaderValue = 16384
	maxBody        = 1 << 20
)

// Validate reports the first thing in the match that Envoy would reject.
func (m Match) Validate() error {
	if m.Path != (Text{}) {
		if err := m.Path.validatePath(); err != nil {
			return fmt.Errorf("path: %w", err)
		}
	}
	for _, c := range m.Headers {
		if err := validateMatchedHeader(c.Name); err != nil {
			return err
		}
		if err := c.validate(); err != nil {
			return fmt.Errorf("header %s: %w", c.Name, err)
		}
	}
	for _, c := range m.Query {
		if c.Name == "" || len(c.Name) > 1024 {
			return errors.New("a query parameter's name must have 1 to 1024 bytes")
		}
		if err := c.validate(); err != nil {
			return fmt.Errorf("query parameter %q: %w", c.Name, err)
		}
	}
	return nil
}

func (t Text) validatePath() error {
	switch {
	case t.Op == Regex:
		return validateRegex(t.Value)
	case t.Op != Exact && t.Op != Prefix && t.Op != Segment:
		return fmt.Errorf("%q is not a test for a path", t.Op)
	case !strings.HasPrefix(t.Value, "/"):
		return fmt.Errorf("%.300q does not start with a slash", t.Value)
	case strings.ContainsAny(t.Value, "?# "):
		return fmt.Errorf("%.300q holds a '?', '#' or space, which no path does", t.Value)
	case t.Op == Segment && t.Value != "/" && strings.HasSuffix(t.Value, "/"):
		return fmt.Errorf("%q ends with a slash", t.Value)
	}
	return validateText(t.Value)
}

func (t Text) validate() error {
	switch {
	case t.Op == Regex:
		return validateRegex(t.Value)
	case t.Op == Prefix && t.Value == "":
		return errors.New("the prefix is empty")
	case t.Op != Exact && t.Op != Prefix && t.Op != Present:
		return fmt.Errorf("%q is not a test for a value", t.Op)
	}
	return validateText(t.Value)
}

func validateText(values ...string) error {
	for _, s := range values {
		if len(s) > maxText {
			return fmt.Errorf("a value has %d bytes, over the limit of %d", len(s), maxText)
		}
		if err := validatePrintable(s); err != nil {
			return err
		}
	}
	return nil
}

func validatePrintable(s string) error {
	for i := range len(s) {
		if c := s[i]; c < ' ' && c != '\t' || c == 0x7f {
			return fmt.Errorf("%.200q holds a control character", s)
		}
	}
	return nil
}

func validateHeaderValue(value string) error {
	// Envoy is sent each % as %%.
	if size := len(value) + strings.Count(value, "%"); size > maxHeaderValue {
		return fmt.Errorf("the value has %d bytes, where each %% counts twice, over the limit of %d", size, maxHeaderValue)
	}
	return validatePrintable(value)
}

func validateMatchedHeader(name string) error {
	if slices.Contains([]string{":method", ":authority", ":scheme", ":path"}, name) {
		return nil
	}
	return validateHeaderName(name)
}

func validateHeaderName(name string) error {
	if len(name) > maxHeaderName || !tokenLetters.spells(name) {
		return fmt.Errorf("%.300q is not a valid header name", name)
	}
	return nil
}

// Validate reports the first thing in the route that Envoy would reject.
func (r BaseRoute) Validate() error {
	if host, _ := splitHost(r.Host); !isHost(host) {
		return fmt.Errorf("%q is not a valid host", r.Host)
	}
	errs := []error{r.Match.Validate(), r.Policy.validate()}
	var total uint64
	for _, b := range r.Backends {
		total += uint64(b.Weight)
		errs = append(errs, b.Headers.validate())
	}
	if total > math.MaxUint32 {
		errs = append(errs, fmt.Errorf("the weights add up to more than %d", uint32(math.MaxUint32)))
	}
	for _, m := range r.Mirrors {
		errs = append(errs, validatePercent("mirror", m.Percent))
	}
	return cmp.Or(errs...)
}

// splitHost takes a valid port off a host.
func splitHost(s string) (host, port string) {
	host, port, _ = strings.Cut(s, ":")
	if !isPort(port) || !isNumber(port) || isWildcard(host) {
		return s, ""
	}
	return host, port
}

func validatePercent(what string, percent float64) error {
	if percent >= 0 && percent <= 100 {
		return nil
	}
	return fmt.Errorf("the %s percentage %v is not between 0 and 100", what, percent)
}

func validateStatus(what string, status uint32) error {
	if status < 200 || status > 599 {
		return fmt.Errorf("the %s status %d is not between 200 and 599", what, status)
	}
	return nil
}

func (p Policy) validate() error {
	errs := []error{validateText(p.RewriteHost), p.RewritePath.validate(), p.Headers.validate()}
	durations := []time.Duration{p.Timeout, p.TryTimeout}
	if r := p.Respond; r != nil {
		errs = append(errs, validateStatus("response", r.Status))
		if len(r.Body) > maxBody {
			errs = append(errs, fmt.Errorf("the response body has %d bytes, over the limit of %d", len(r.Body), maxBody))
		}
	}
	if r := p.Redirect; r != nil {
		errs = append(errs, validateText(r.Scheme, r.Host), r.Path.validate())
		if !slices.Contains([]uint32{301, 302, 303, 307, 308}, r.Status) {
			errs = append(errs, fmt.Errorf("the redirect status %d is none of 301, 302, 303, 307 and 308", r.Status))
		}
		if r.Port > math.MaxUint16 {
			errs = append(errs, fmt.Errorf("the redirect port %d is over 65535", r.Port))
		}
	}
	if r := p.Retry; r != nil {
		errs, durations = append(errs, validateText(r.On...)), append(durations, r.Backoff)
	}
	if c := p.CORS; c != nil {
		errs, durations = append(errs, validateText(slices.Concat(c.Methods, c.Headers, c.Expose)...)), append(durations, c.MaxAge)
		for _, origin := range c.Origins {
			if err := origin.validate(); err != nil {
				errs = append(errs, fmt.Errorf("CORS origin: %w", err))
			}
		}
	}
	if f := p.Fault; f != nil {
		errs, durations = append(errs, validatePercent("delay", f.DelayPercent), validatePercent("abort", f.AbortPercent)), append(durations, f.Delay)
		if f.Status != 0 {
			errs = append(errs, validateStatus("abort", f.Status))
		}
	}
	if least := slices.Min(durations); least < 0 {
		errs = append(errs, fmt.Errorf("the duration %s is negative", least))
	}
	return cmp.Or(errs...)
}

var backslashes = regexp.MustCompile(`\\.?`)

func (w *PathRewrite) validate() error {
	if w == nil {
		return nil
	}
	if w.Pattern != "" {
		re := checkRegex(w.Pattern)
		if re.err != nil {
			return fmt.Errorf("rewrite: %w", re.err)
		}
		for _, ref := range backslashes.FindAllString(w.With, -1) {
			if ref != `\\` && (len(ref) != 2 || ref[1] < '0' || int(ref[1]-'0') > min(re.groups, 9)) {
				return fmt.Errorf("rewrite: %q in %q is not a group of %q", ref, w.With, w.Pattern)
			}
		}
	}
	return validateText(w.With)
}

func (h Headers) validate() error {
	for _, edits := range []HeaderEdits{h.Request, h.Response} {
		names := slices.Clone(edits.Remove)
		for _, header := range slices.Concat(edits.Set, edits.Add) {
			if err := validateHeaderValue(header.Value); err != nil {
				return fmt.Errorf("header %q: %w", header.Name, err)
			}
			names = append(names, header.Name)
		}
		if len(names) > maxHeaderEdits {
			return fmt.Errorf("%d headers are edited, over the limit of %d", len(names), maxHeaderEdits)
		}
		for _, name := range names {
			if err := validateHeaderName(name); err != nil {
				return err
			}
			if strings.EqualFold(name, "host") {
				return errors.New("the Host header can only be changed by a rewrite")
			}
		}
	}
	return nil
}
