package gatewayapi

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var repeatable = []gw.HTTPRouteFilterType{gw.HTTPRouteFilterRequestMirror, gw.HTTPRouteFilterExtensionRef}

// filterFields lists the supported types of filter, and says for each whether f sets the field of that type.
func filterFields(f gw.HTTPRouteFilter) map[gw.HTTPRouteFilterType]bool {
	return map[gw.HTTPRouteFilterType]bool{
		gw.HTTPRouteFilterRequestHeaderModifier:  f.RequestHeaderModifier != nil,
		gw.HTTPRouteFilterResponseHeaderModifier: f.ResponseHeaderModifier != nil,
		gw.HTTPRouteFilterRequestRedirect:        f.RequestRedirect != nil,
		gw.HTTPRouteFilterURLRewrite:             f.URLRewrite != nil,
		gw.HTTPRouteFilterRequestMirror:          f.RequestMirror != nil,
		gw.HTTPRouteFilterCORS:                   f.CORS != nil,
		gw.HTTPRouteFilterExtensionRef:           f.ExtensionRef != nil,
		gw.HTTPRouteFilterExternalAuth:           f.ExternalAuth != nil,
	}
}

// setsOtherField reports whether a filter of a supported type sets the field of another type.
func setsOtherField(f gw.HTTPRouteFilter) bool {
	for filterType, isSet := range filterFields(f) {
		if isSet && filterType != f.Type {
			return true
		}
	}
	return false
}

// eachFilter calls read for each filter that is supported and well formed. Any other refuses the rule.
func (r *rule) eachFilter(parent string, filters []gw.HTTPRouteFilter, read func(field string, f gw.HTTPRouteFilter)) {
	seen := map[gw.HTTPRouteFilterType]bool{}
	for i, f := range filters {
		field := jsonfield.Index(parent+".filters", i)
		setsOwnField, supported := filterFields(f)[f.Type]
		switch {
		case !supported:
			cause := fmt.Sprintf("filters of type %q are not supported", f.Type)
			r.refuse(field, cause, "remove it, or serve this rule from another gateway")
		case !setsOwnField || setsOtherField(f):
			r.refuse(field, fmt.Sprintf("the fields do not fit the type %s", f.Type), "set the one field that the type names")
		case seen[f.Type] && !slices.Contains(repeatable, f.Type):
			r.refuse(field, fmt.Sprintf("a filter of type %s cannot be repeated", f.Type), "merge the two")
		default:
			read(field, f)
		}
		seen[f.Type] = true
	}
}

// readFilters reads the filters of the rule itself.
func (r *rule) readFilters(filters []gw.HTTPRouteFilter) {
	r.eachFilter(r.field, filters, func(field string, f gw.HTTPRouteFilter) {
		switch f.Type {
		case gw.HTTPRouteFilterRequestHeaderModifier:
			r.policy.Headers.Request = readHeaderEdits(f.RequestHeaderModifier)
		case gw.HTTPRouteFilterResponseHeaderModifier:
			r.policy.Headers.Response = readHeaderEdits(f.ResponseHeaderModifier)
		case gw.HTTPRouteFilterRequestRedirect:
			r.policy.Redirect = r.readRedirect(field+".requestRedirect", f.RequestRedirect)
		case gw.HTTPRouteFilterURLRewrite:
			r.policy.RewriteHost = string(ptr.Deref(f.URLRewrite.Hostname, ""))
			r.policy.RewritePath = r.readPathRewrite(field+".urlRewrite.path", f.URLRewrite.Path)
		case gw.HTTPRouteFilterRequestMirror:
			r.readMirror(field+".requestMirror", f.RequestMirror)
		case gw.HTTPRouteFilterCORS:
			r.policy.CORS = readCORS(f.CORS)
		case gw.HTTPRouteFilterExtensionRef:
			r.readExtensionRef(field+".extensionRef", f.ExtensionRef)
		case gw.HTTPRouteFilterExternalAuth:
			r.readExternalAuth(field+".externalAuth", f.ExternalAuth)
		}
	})
}

// readBackendFilters reads the filters of one backend, which may only edit headers.
func (r *rule) readBackendFilters(backend string, filters []gw.HTTPRouteFilter) (headers traffic.Headers) {
	r.eachFilter(backend, filters, func(field string, f gw.HTTPRouteFilter) {
		switch f.Type {
		case gw.HTTPRouteFilterRequestHeaderModifier:
			headers.Request = readHeaderEdits(f.RequestHeaderModifier)
		case gw.HTTPRouteFilterResponseHeaderModifier:
			headers.Response = readHeaderEdits(f.ResponseHeaderModifier)
		default:
			cause := fmt.Sprintf("a filter of type %s is not supported on a backend", f.Type)
			r.refuse(field, cause, "move it to the rule's filters")
		}
	})
	return headers
}

func readHeaderEdits(spec *gw.HTTPHeaderFilter) traffic.HeaderEdits {
	return traffic.HeaderEdits{Set: readHeaderList(spec.Set), Add: readHeaderList(spec.Add), Remove: spec.Remove}
}

// readHeaderList keeps only the first entry of a name, as the spec says.
func readHeaderList(spec []gw.HTTPHeader) (headers []traffic.Header) {
	for _, entry := range spec {
		name := strings.ToLower(string(entry.Name))
		if !slices.ContainsFunc(headers, func(h traffic.Header) bool { return h.Name == name }) {
			headers = append(headers, traffic.Header{Name: name, Value: entry.Value})
		}
	}
	return headers
}

// readPathRewrite reads the path of a rewrite or a redirect. policyFor later fills in the prefix to replace.
func (r *rule) readPathRewrite(field string, spec *gw.HTTPPathModifier) *traffic.PathRewrite {
	switch {
	case spec == nil:
		return nil
	case spec.Type == gw.FullPathHTTPPathModifier && spec.ReplaceFullPath != nil && spec.ReplacePrefixMatch == nil:
		return &traffic.PathRewrite{With: cmp.Or(*spec.ReplaceFullPath, "/")}
	case spec.Type == gw.PrefixMatchHTTPPathModifier && spec.ReplacePrefixMatch != nil && spec.ReplaceFullPath == nil:
		r.replacesPrefix = true
		return &traffic.PathRewrite{With: cmp.Or(*spec.ReplacePrefixMatch, "/")}
	}
	cause := fmt.Sprintf("the fields do not fit the type %q", spec.Type)
	r.refuse(field, cause, "use ReplaceFullPath or ReplacePrefixMatch, with the field of that name")
	return nil
}

func (r *rule) readMirror(field string, spec *gw.HTTPRequestMirrorFilter) {
	numerator := ptr.Deref(spec.Percent, 100)
	denominator := int32(100)
	if spec.Fraction != nil {
		numerator = spec.Fraction.Numerator
		denominator = ptr.Deref(spec.Fraction.Denominator, 100)
	}
	givesBoth := spec.Percent != nil && spec.Fraction != nil
	if givesBoth || numerator < 0 || numerator > denominator || denominator < 1 {
		r.refuse(field, "the share to copy is not valid", "give either a percent or a fraction, from none to all")
		return
	}
	r.mirrorRefs = append(r.mirrorRefs, backendRef{
		BackendObjectReference: spec.BackendRef,
		field:                  field + ".backendRef",
		percent:                100 * float64(numerator) / float64(denominator),
	})
}

func readCORS(spec *gw.HTTPCORSFilter) *traffic.CORS {
	const defaultMaxAge = 5 // seconds, as in the CRD
	cors := &traffic.CORS{
		Methods:     stringList(spec.AllowMethods),
		Headers:     stringList(spec.AllowHeaders),
		Expose:      stringList(spec.ExposeHeaders),
		MaxAge:      time.Duration(cmp.Or(spec.MaxAge, defaultMaxAge)) * time.Second,
		Credentials: ptr.Deref(spec.AllowCredentials, false),
	}
	if cors.Credentials {
		// With credentials, a browser would take the wildcard for a header's name.
		cors.Expose = slices.DeleteFunc(cors.Expose, func(name string) bool { return name == "*" })
	}
	for _, origin := range spec.AllowOrigins {
		cors.Origins = append(cors.Origins, readOrigin(string(origin)))
	}
	return cors
}

func readOrigin(origin string) traffic.Text {
	// A browser sends an origin in lower case, and without its scheme's default port.
	origin = strings.ToLower(origin)
	scheme, _, _ := strings.Cut(origin, "://")
	origin = strings.TrimSuffix(origin, fmt.Sprintf(":%d", readers.DefaultPort(scheme)))
	switch {
	case origin == "*":
		return traffic.Text{Op: traffic.Regex, Value: ".*"}
	case strings.Contains(origin, "*"):
		return traffic.Text{Op: traffic.Regex, Value: strings.ReplaceAll(regexp.QuoteMeta(origin), `\*`, "[^/:]+")}
	}
	return traffic.Text{Op: traffic.Exact, Value: origin}
}

func stringList[S ~string](values []S) (list []string) {
	for _, v := range values {
		list = append(list, string(v))
	}
	return list
}
