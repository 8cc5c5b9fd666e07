package snapshot

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	setstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/set_filter_state/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Envoy ignores a route's config for a filter that the connection lacks, as one of a draining or outdated listener
// may. So a listener notes its filters in each connection's filter state, which no client can write. A protected route
// matches only if it finds its filters there, and the route after it answers 500.

const (
	// ruleNamespace has the name of a protected route's rule, under ruleKey. A rate limit can keep a bucket for each.
	ruleNamespace = Reserved + ".policy"
	ruleKey       = "rule"

	lacksFilterBody = "this connection lacks a filter that the route needs\n"
)

// filterKey names a filter in a connection's filter state, and in the metadata of the routes that need it.
func filterKey(filter string) string { return Reserved + ".filter." + filter }

// A filter's note is its type, as one of the same name but of another type would ignore a route's config too. It ends
// in isConfigured if the filter has any config of its own. A policy of {} relies on that: a bare filter lets
// every request pass.
const isConfigured = "configured"

var ownNotes = map[string]string{authFilter: "composite;", forgeryFilter: "header_mutation;"}

// filterNote is empty if the listener has no such filter.
func (s Settings) filterNote(name string) string {
	for _, f := range slices.Backward(s.Filters) {
		if f.GetName() != name {
			continue
		}
		note := TypeOf(f.GetTypedConfig()) + ";"
		if len(f.GetTypedConfig().GetValue()) > 0 {
			note += isConfigured
		}
		return note
	}
	return ownNotes[name]
}

// noteFilters is the network filter that writes each filter's note into each connection's state.
func (b *builder) noteFilters(s Settings) *listenerv3.Filter {
	names := slices.Collect(maps.Keys(ownNotes))
	for _, f := range s.Filters {
		names = append(names, f.GetName())
	}
	slices.Sort(names)
	config := &setstatev3.Config{}
	for _, name := range slices.Compact(names) {
		text := &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline(literal(s.filterNote(name)))}
		config.OnNewConnection = append(config.OnNewConnection, &statev3.FilterStateValue{
			Key:        &statev3.FilterStateValue_ObjectKey{ObjectKey: filterKey(name)},
			FactoryKey: "envoy.string",
			Value:      &statev3.FilterStateValue_FormatString{FormatString: &corev3.SubstitutionFormatString{Format: text}},
		})
	}
	return &listenerv3.Filter{
		Name:       Reserved + ".filters",
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: b.pack(config)},
	}
}

// protect gives its policies to the Envoy routes that stand for r. rule is the name of r's base route.
func (b *builder) protect(routes []*routev3.Route, r traffic.Route, rule string, s Settings) []*routev3.Route {
	refusal := &routev3.Route{
		Name:   r.Name + "/lacks-filter",
		Match:  routeMatch(r.Match),
		Action: respond(traffic.Response{Status: http.StatusInternalServerError, Body: lacksFilterBody}),
	}
	configs, ok := b.accessConfigs(r.Policy, s)
	if !ok {
		return []*routev3.Route{refusal}
	}
	marks := metadata(ruleNamespace, label{ruleKey, rule})
	var needed []*matcherv3.FilterStateMatcher
	for _, filter := range slices.Sorted(maps.Keys(configs)) {
		note := s.filterNote(filter)
		if note == "" {
			return []*routev3.Route{refusal}
		}
		if configs[filter] != nil {
			note = strings.TrimSuffix(note, isConfigured)
		}
		needed = append(needed, filterStateStarts(filterKey(filter), note))
		marks = joinMetadata(marks, metadata(filterKey(filter)))
	}
	maps.DeleteFunc(configs, func(_ string, config *anypb.Any) bool { return config == nil })
	for _, route := range routes {
		route.Match.FilterState = append(route.Match.FilterState, needed...)
		route.Metadata = joinMetadata(route.Metadata, marks)
		own := route.TypedPerFilterConfig
		route.TypedPerFilterConfig = maps.Clone(configs)
		maps.Copy(route.TypedPerFilterConfig, own)
	}
	if auth := r.Policy.Auth; auth != nil && auth.MaxBody > 0 {
		routes = slices.Insert(routes, 0, tooLongForAuth(r))
	}
	return append(routes, refusal)
}

// accessConfigs has an entry for each filter that must run. It fails for a Plan that was made with other settings.
func (b *builder) accessConfigs(p traffic.Policy, s Settings) (configs map[string]*anypb.Any, ok bool) {
	configs = map[string]*anypb.Any{}
	for _, name := range p.Named {
		policy, known := s.Policies[name]
		if !known {
			return nil, false
		}
		maps.Copy(configs, policy.ByFilter)
		for _, cluster := range policy.Clusters {
			b.needs = append(b.needs, xds.Key{Type: xds.Cluster, Name: cluster})
		}
	}
	if p.Auth != nil {
		b.addAuth(configs, *p.Auth)
	}
	return configs, true
}

func filterStateStarts(key, value string) *matcherv3.FilterStateMatcher {
	return &matcherv3.FilterStateMatcher{
		Key: key,
		Matcher: &matcherv3.FilterStateMatcher_StringMatch{
			StringMatch: stringMatcher(traffic.Text{Op: traffic.Prefix, Value: value}),
		},
	}
}

// ruleName is the name of the base route that routes[0] is, or is derived from. Managed routes come before theirs.
func ruleName(routes []traffic.Route) string {
	for _, r := range routes {
		if r.Kind == traffic.Base {
			return r.Name
		}
	}
	return routes[0].Name
}
