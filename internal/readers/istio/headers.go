package istio

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// envoyVariable finds a %VARIABLE%. Istio hands header values to Envoy as format strings, but ours are literal.
var envoyVariable = regexp.MustCompile(`%[A-Z_]+(\(.*\))?(:\d+)?%`)

// readHeaders returns the Host that a request is given apart from the other edits, as Envoy takes it as a rewrite.
func readHeaders(
	problems *readers.Collector, spec *networking.Headers, field string,
) (edits traffic.Headers, host string) {
	readList := func(key string, values map[string]string) (list []traffic.Header) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			value := values[name]
			if value == "" {
				const cause = "an empty value changes nothing, as in Istio"
				problems.Warn(IgnoredIstioField, field+"."+key+"."+name, cause, "to drop the header, list it under remove")
				continue
			}
			// In a format string, %% is a literal %.
			if envoyVariable.MatchString(strings.ReplaceAll(value, "%%", "")) {
				failUnsupported(problems, field+"."+key+"."+name, "an Envoy %VARIABLE% in a header value")
			}
			header := traffic.Header{Name: strings.ToLower(name), Value: strings.ReplaceAll(value, "%%", "%")}
			isHost := header.Name == "host" || header.Name == ":authority"
			if isHost && strings.HasPrefix(key, "request") {
				host = header.Value
			} else {
				list = append(list, header)
			}
		}
		return list
	}
	request := spec.GetRequest()
	edits.Request = traffic.HeaderEdits{
		Set:    readList("request.set", request.GetSet()),
		Add:    readList("request.add", request.GetAdd()),
		Remove: request.GetRemove(),
	}
	response := spec.GetResponse()
	edits.Response = traffic.HeaderEdits{
		Set:    readList("response.set", response.GetSet()),
		Add:    readList("response.add", response.GetAdd()),
		Remove: response.GetRemove(),
	}
	return edits, host
}

// joinHeaders gives one list of edits, in which later ones overwrite earlier ones.
func joinHeaders(earlier, later traffic.Headers) traffic.Headers {
	join := func(a, b traffic.HeaderEdits) traffic.HeaderEdits {
		return traffic.HeaderEdits{
			Set:    slices.Concat(a.Set, b.Set),
			Add:    slices.Concat(a.Add, b.Add),
			Remove: slices.Concat(a.Remove, b.Remove),
		}
	}
	return traffic.Headers{Request: join(earlier.Request, later.Request), Response: join(earlier.Response, later.Response)}
}
