package istio

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// Istio hands header values to Envoy as format strings. Ours are literal.
var substitution = regexp.MustCompile(`%[A-Z_]+(\(.*\))?(:\d+)?%`)

// headers also returns the Host that the edits set, which is a rewrite to Envoy.
func (f *faults) headers(h *networking.Headers, field string) (edits rollout.Headers, host string) {
	list := func(key string, values map[string]string) (out []rollout.Header) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if values[name] == "" {
				f.warn(IgnoredIstioField, field+"."+key+"."+name, "an empty value changes nothing, as in Istio", "to drop the header, list it under remove")
				continue
			}
			if substitution.MatchString(strings.ReplaceAll(values[name], "%%", "")) {
				f.unsupported(field+"."+key+"."+name, "an Envoy %VARIABLE% in a header value")
			}
			header := rollout.Header{Name: strings.ToLower(name), Value: strings.ReplaceAll(values[name], "%%", "%")}
			if strings.HasPrefix(key, "request") && (header.Name == "host" || header.Name == ":authority") {
				host = header.Value
			} else {
				out = append(out, header)
			}
		}
		return out
	}
	side := func(key string, ops *networking.Headers_HeaderOperations) rollout.HeaderEdits {
		return rollout.HeaderEdits{Set: list(key+".set", ops.GetSet()), Add: list(key+".add", ops.GetAdd()), Remove: ops.GetRemove()}
	}
	edits = rollout.Headers{Request: side("request", h.GetRequest()), Response: side("response", h.GetResponse())}
	return edits, host
}

// joinHeaders gives one list of edits, in which later ones overwrite earlier ones.
func joinHeaders(earlier, later rollout.Headers) rollout.Headers {
	join := func(a, b rollout.HeaderEdits) rollout.HeaderEdits {
		return rollout.HeaderEdits{Set: slices.Concat(a.Set, b.Set), Add: slices.Concat(a.Add, b.Add), Remove: slices.Concat(a.Remove, b.Remove)}
	}
	return rollout.Headers{Request: join(earlier.Request, later.Request), Response: join(earlier.Response, later.Response)}
}
