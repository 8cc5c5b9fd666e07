package gatewayapi

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// eachFilter yields the filters that are supported and well formed, with their fields, and refuses the rest.
func (r *rule) eachFilter(parent string, filters []gw.HTTPRouteFilter, yield func(string, gw.HTTPRouteFilter)) {
	seen := map[gw.HTTPRouteFilterType]bool{}
	for i, f := range filters {
		field := fmt.Sprintf("%s.filters[%d]", parent, i)
		filled := map[gw.HTTPRouteFilterType]bool{
			gw.HTTPRouteFilterRequestHeaderModifier:  f.RequestHeaderModifier != nil,
			gw.HTTPRouteFilterResponseHeaderModifier: f.ResponseHeaderModifier != nil,
			gw.HTTPRouteFilterRequestRedirect:        f.RequestRedirect != nil,
			gw.HTTPRouteFilterURLRewrite:             f.URLRewrite != nil,
			gw.HTTPRouteFilterRequestMirror:          f.RequestMirror != nil,
			gw.HTTPRouteFilterCORS:                   f.CORS != nil,
		}
		own, supported := filled[f.Type]
		others := f.ExtensionRef != nil || f.ExternalAuth != nil
		for kind, set := range filled {
			others = others || set && kind != f.Type
		}
		switch {
		case !supported:
			r.refuse(field, "remove it, or serve this rule from another gateway", "filters of type %q are not supported", f.Type)
		case !own || others:
			r.refuse(field, "set the one field that the type names", "the fields do not fit the type %s", f.Type)
		case seen[f.Type] && f.Type != gw.HTTPRouteFilterRequestMirror:
			r.refuse(field, "merge the two", "a filter of type %s cannot be repeated", f.Type)
		default:
			yield(field, f)
		}
		seen[f.Type] = true
	}
}

func (r *rule) readFilters(filters []gw.HTTPRouteFilter) {
	r.eachFilter(r.field, filters, func(field string, f gw.HTTPRouteFilter) {
		switch {
		case editHeaders(&r.policy.Headers, f):
		case f.RequestRedirect != nil:
			r.readRedirect(field+".requestRedirect", f.RequestRedirect)
		case f.URLRewrite != nil:
			r.policy.RewriteHost = string(or(f.URLRewrite.Hostname, ""))
			r.policy.RewritePath = r.pathRewrite(field+".urlRewrite.path", f.URLRewrite.Path)
		case f.RequestMirror != nil:
			r.readMirror(field+".requestMirror", f.RequestMirror)
		case f.CORS != nil:
			r.policy.CORS = cors(f.CORS)
		}
	})
}

func (r *rule) backendFilters(backend string, filters []gw.HTTPRouteFilter) (headers rollout.Headers) {
	r.eachFilter(backend, filters, func(field string, f gw.HTTPRouteFilter) {
		if !editHeaders(&headers, f) {
			r.refuse(field, "move it to the rule's filters", "a filter of type %s is not supported on a backend", f.Type)
		}
	})
	return headers
}

// editHeaders reports whether f is a header modifier.
func editHeaders(headers *rollout.Headers, f gw.HTTPRouteFilter) bool {
	spec, edits := f.RequestHeaderModifier, &headers.Request
	if spec == nil {
		spec, edits = f.ResponseHeaderModifier, &headers.Response
	}
	if spec != nil {
		*edits = rollout.HeaderEdits{Set: headerList(spec.Set), Add: headerList(spec.Add), Remove: spec.Remove}
	}
	return spec != nil
}

// headerList keeps only the first entry of a name, as the spec says.
func headerList(spec []gw.HTTPHeader) (headers []rollout.Header) {
	for _, h := range spec {
		name := strings.ToLower(string(h.Name))
		if !slices.ContainsFunc(headers, func(h rollout.Header) bool { return h.Name == name }) {
			headers = append(headers, rollout.Header{Name: name, Value: h.Value})
		}
	}
	return headers
}

func (r *rule) pathRewrite(field string, spec *gw.HTTPPathModifier) *rollout.PathRewrite {
	switch {
	case spec == nil:
		return nil
	case spec.Type == gw.FullPathHTTPPathModifier && spec.ReplaceFullPath != nil && spec.ReplacePrefixMatch == nil:
		return &rollout.PathRewrite{With: cmp.Or(*spec.ReplaceFullPath, "/")}
	case spec.Type == gw.PrefixMatchHTTPPathModifier && spec.ReplacePrefixMatch != nil && spec.ReplaceFullPath == nil:
		r.replacePrefix = true
		return &rollout.PathRewrite{With: cmp.Or(*spec.ReplacePrefixMatch, "/")}
	}
	r.refuse(field, "use ReplaceFullPath or ReplacePrefixMatch, with the field of that name", "the fields do not fit the type %q", spec.Type)
	return nil
}

var wellKnownPorts = map[string]uint32{"http": 80, "https": 443}

func (r *rule) readRedirect(field string, spec *gw.HTTPRequestRedirectFilter) {
	status := or(spec.StatusCode, 302)
	if !slices.Contains([]int{301, 302, 303, 307, 308}, status) {
		r.refuse(field+".statusCode", "use 301, 302, 303, 307 or 308", "%d is not supported", status)
	}
	if scheme := or(spec.Scheme, "http"); wellKnownPorts[scheme] == 0 {
		r.refuse(field+".scheme", "use http or https", "%q is not supported", scheme)
	}
	if port := or(spec.Port, 1); port < 1 || port > 65535 {
		r.refuse(field+".port", "use 1 to 65535", "%d is out of range", port)
	}
	r.policy.Redirect = &rollout.Redirect{
		Status: uint32(status), Scheme: or(spec.Scheme, ""), Host: string(or(spec.Hostname, "")),
		Port: uint32(or(spec.Port, 0)), Path: r.pathRewrite(field+".path", spec.Path),
	}
}

// redirectFrom settles a redirect's port by the listener's own, which --port-offset does not touch.
func redirectFrom(l *listener, redirect rollout.Redirect) (usual, onOwnHost *rollout.Redirect) {
	own := strings.ToLower(string(l.Protocol))
	redirect.Port = cmp.Or(redirect.Port, wellKnownPorts[redirect.Scheme], uint32(l.Port))
	if redirect.Port != wellKnownPorts[cmp.Or(redirect.Scheme, own)] {
		return &redirect, nil
	}
	// A well-known port is left unsaid. Envoy keeps the port of the request's Host unless it is given a host.
	if redirect.Host == "" {
		onOwnHost = new(redirect)
		onOwnHost.Port = 0
	}
	if redirect.Host != "" || uint32(l.Port) == wellKnownPorts[own] {
		redirect.Port = 0
	}
	return &redirect, onOwnHost
}

func (r *rule) readMirror(field string, spec *gw.HTTPRequestMirrorFilter) {
	part, whole := or(spec.Percent, 100), int32(100)
	if f := spec.Fraction; f != nil {
		part, whole = f.Numerator, or(f.Denominator, 100)
	}
	if part < 0 || part > whole || whole < 1 || spec.Percent != nil && spec.Fraction != nil {
		r.refuse(field, "give either a percent or a fraction, from none to all", "the share to copy is not valid")
		return
	}
	r.mirrors = append(r.mirrors, backendRef{
		BackendObjectReference: spec.BackendRef, field: field + ".backendRef", percent: 100 * float64(part) / float64(whole),
	})
}

func cors(spec *gw.HTTPCORSFilter) *rollout.CORS {
	policy := &rollout.CORS{
		Methods: stringList(spec.AllowMethods), Headers: stringList(spec.AllowHeaders), Expose: stringList(spec.ExposeHeaders),
		MaxAge: time.Duration(cmp.Or(spec.MaxAge, 5)) * time.Second, Credentials: or(spec.AllowCredentials, false),
	}
	if policy.Credentials {
		// With credentials, a browser would take the wildcard for a header's name.
		policy.Expose = slices.DeleteFunc(policy.Expose, func(name string) bool { return name == "*" })
	}
	for _, origin := range stringList(spec.AllowOrigins) {
		// A browser sends an origin in lower case, and without its scheme's own port.
		origin = strings.ToLower(origin)
		scheme, _, _ := strings.Cut(origin, "://")
		origin = strings.TrimSuffix(origin, fmt.Sprintf(":%d", wellKnownPorts[scheme]))
		test := rollout.Text{Op: rollout.Exact, Value: origin}
		if origin == "*" {
			test = rollout.Text{Op: rollout.Regex, Value: ".*"}
		} else if strings.Contains(origin, "*") {
			test = rollout.Text{Op: rollout.Regex, Value: strings.ReplaceAll(regexp.QuoteMeta(origin), `\*`, "[^/:]+")}
		}
		policy.Origins = append(policy.Origins, test)
	}
	return policy
}

func stringList[S ~string](values []S) (list []string) {
	for _, v := range values {
		list = append(list, string(v))
	}
	return list
}
