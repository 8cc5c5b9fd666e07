package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/valid"
)

// Limits that keep one route from getting its whole table rejected.
const (
	// MaxRegexProgram bounds a compiled regex, as Istio does.
	// A proxy's re2.max_program_size must be well above it.
	MaxRegexProgram = valid.MaxRegexProgram

	maxHeaderEdits = 1000
	maxQueryName   = 1024
	// maxBody is Istio's limit.
	maxBody = 1 << 20
	// maxDuration is well under the 292 years at which Envoy rejects one.
	maxDuration = 200 * 365 * 24 * time.Hour
)

// Validate reports the first thing in the match that Envoy would reject.
func (m Match) Validate() error {
	if m.Path != (Text{}) {
		if err := m.Path.validatePath(); err != nil {
			return fmt.Errorf("path: %w", err)
		}
	}
	for _, c := range m.Headers {
		if err := valid.CheckMatchedHeader(c.Name); err != nil {
			return err
		}
		if err := c.validate(); err != nil {
			return fmt.Errorf("header %s: %w", c.Name, err)
		}
	}
	for _, c := range m.Query {
		if c.Name == "" || len(c.Name) > maxQueryName {
			return fmt.Errorf("a query parameter's name must have 1 to %d bytes", maxQueryName)
		}
		if err := c.validate(); err != nil {
			return fmt.Errorf("query parameter %q: %w", c.Name, err)
		}
	}
	return nil
}

func (t Text) validatePath() error {
	if t.Op == Regex {
		return validateRegex(t.Value)
	}
	if t.Op != Exact && t.Op != Prefix && t.Op != Segment {
		return fmt.Errorf("%q is not a test for a path", t.Op)
	}
	if err := valid.CheckPath(t.Value); err != nil {
		return err
	}
	if t.Op == Segment && t.Value != "/" && strings.HasSuffix(t.Value, "/") {
		return fmt.Errorf("%q ends with a slash", t.Value)
	}
	return valid.CheckText(t.Value)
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
	return valid.CheckText(t.Value)
}

func validateRegex(pattern string) error {
	_, err := valid.CheckRegex(pattern)
	return err
}

// Validate reports the first thing in the route that Envoy would reject.
func (r BaseRoute) Validate() error {
	if host, _ := hostname.SplitPort(r.Host); !hostname.Valid(host) {
		return fmt.Errorf("%q is not a valid host", r.Host)
	}
	errs := []error{r.Match.Validate(), r.Policy.validate(), r.validateAccess()}
	var total uint64
	for _, b := range r.Backends {
		total += uint64(b.Weight)
		errs = append(errs, b.Headers.validate(), b.Policy.Validate())
	}
	if total > math.MaxUint32 {
		errs = append(errs, fmt.Errorf("the weights add up to more than %d", uint32(math.MaxUint32)))
	}
	for _, m := range r.Mirrors {
		errs = append(errs, valid.CheckPercent("mirror", m.Percent), m.Policy.Validate())
	}
	return cmp.Or(errs...)
}

func validateStatus(what string, status uint32) error {
	if status < 200 || status > 599 {
		return fmt.Errorf("the %s status %d is not between 200 and 599", what, status)
	}
	return nil
}

func (p Policy) validate() error {
	return cmp.Or(
		valid.CheckText(p.RewriteHost),
		p.RewritePath.validate(),
		p.Headers.validate(),
		p.Respond.validate(),
		p.Redirect.validate(),
		p.Retry.validate(),
		p.CORS.validate(),
		p.Fault.validate(),
		p.validateDurations(),
	)
}

func (p Policy) validateDurations() error {
	all := []time.Duration{p.Timeout, p.TryTimeout, p.IdleTimeout}
	if p.Retry != nil {
		all = append(all, p.Retry.Backoff)
	}
	if p.CORS != nil {
		all = append(all, p.CORS.MaxAge)
	}
	if p.Fault != nil {
		all = append(all, p.Fault.Delay)
	}
	if least := slices.Min(all); least < 0 {
		return fmt.Errorf("the duration %s is negative", least)
	}
	return validateLongest(all...)
}

func validateLongest(durations ...time.Duration) error {
	if longest := slices.Max(durations); longest > maxDuration {
		return fmt.Errorf("the duration %s is over the limit of 200 years", longest)
	}
	return nil
}

func (r *Response) validate() error {
	if r == nil {
		return nil
	}
	if err := validateStatus("response", r.Status); err != nil {
		return err
	}
	if len(r.Body) > maxBody {
		return fmt.Errorf("the response body has %d bytes, over the limit of %d", len(r.Body), maxBody)
	}
	return nil
}

func (r *Redirect) validate() error {
	if r == nil {
		return nil
	}
	if err := cmp.Or(valid.CheckText(r.Scheme, r.Host), r.Path.validate()); err != nil {
		return err
	}
	if !slices.Contains([]uint32{301, 302, 303, 307, 308}, r.Status) {
		return fmt.Errorf("the redirect status %d is none of 301, 302, 303, 307 and 308", r.Status)
	}
	if r.Port > math.MaxUint16 {
		return fmt.Errorf("the redirect port %d is over 65535", r.Port)
	}
	return nil
}

func (r *Retry) validate() error {
	if r == nil {
		return nil
	}
	return valid.CheckText(r.On...)
}

func (c *CORS) validate() error {
	if c == nil {
		return nil
	}
	if err := valid.CheckText(slices.Concat(c.Methods, c.Headers, c.Expose)...); err != nil {
		return err
	}
	for _, origin := range c.Origins {
		if err := origin.validate(); err != nil {
			return fmt.Errorf("CORS origin: %w", err)
		}
	}
	return nil
}

func (f *Fault) validate() error {
	if f == nil {
		return nil
	}
	err := cmp.Or(valid.CheckPercent("delay", f.DelayPercent), valid.CheckPercent("abort", f.AbortPercent))
	if err != nil || f.Status == 0 {
		return err
	}
	return validateStatus("abort", f.Status)
}

var escapes = regexp.MustCompile(`\\.?`)

func (w *PathRewrite) validate() error {
	if w == nil {
		return nil
	}
	if w.Pattern != "" {
		re, err := valid.CheckRegex(w.Pattern)
		if err != nil {
			return fmt.Errorf("rewrite: %w", err)
		}
		for _, escape := range escapes.FindAllString(w.With, -1) {
			if escape != `\\` && !namesGroup(escape, re.Groups) {
				return fmt.Errorf("rewrite: %q in %q is not a group of %q", escape, w.With, w.Pattern)
			}
		}
	}
	return valid.CheckText(w.With)
}

// namesGroup reports whether an escape is one of \0 to \9, and the regex has that group.
func namesGroup(escape string, groups int) bool {
	n, err := strconv.Atoi(escape[1:])
	return err == nil && n <= groups
}

func (h Headers) validate() error {
	for _, header := range slices.Concat(h.Request.Set, h.Request.Add) {
		if strings.EqualFold(header.Name, valid.GuardHeader) {
			return fmt.Errorf("the header %s is reserved for the guard", valid.GuardHeader)
		}
	}
	for _, edits := range []HeaderEdits{h.Request, h.Response} {
		names := slices.Clone(edits.Remove)
		for _, header := range slices.Concat(edits.Set, edits.Add) {
			if err := valid.CheckHeaderValue(header.Value); err != nil {
				return fmt.Errorf("header %q: %w", header.Name, err)
			}
			names = append(names, header.Name)
		}
		if len(names) > maxHeaderEdits {
			return fmt.Errorf("%d headers are edited, over the limit of %d", len(names), maxHeaderEdits)
		}
		for _, name := range names {
			if err := valid.CheckHeaderName(name); err != nil {
				return err
			}
			if strings.EqualFold(name, "host") {
				return errors.New("the Host header can only be changed by a rewrite")
			}
		}
	}
	return nil
}
