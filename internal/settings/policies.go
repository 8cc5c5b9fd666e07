package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

const codePolicyUnusable input.Code = "PolicyUnusable"

// routeConfigs has the type of a route's config for each built-in filter, where that is not the filter's own type.
var routeConfigs = map[protoreflect.Name]protoreflect.Name{
	"ApiKeyAuth":        "ApiKeyAuthPerRoute",
	"BasicAuth":         "BasicAuthPerRoute",
	"Buffer":            "BufferPerRoute",
	"Compressor":        "CompressorPerRoute",
	"Cors":              "CorsPolicy",
	"ExtAuthz":          "ExtAuthzPerRoute",
	"ExternalProcessor": "ExtProcPerRoute",
	"HeaderMutation":    "HeaderMutationPerRoute",
	"JwtAuthentication": "PerRouteConfig",
	"Lua":               "LuaPerRoute",
	"RBAC":              "RBACPerRoute",
	"RateLimit":         "RateLimitPerRoute",
}

// Policies has the named policies, by gateway and then by name.
func (f *File) Policies() map[string]map[string]traffic.NamedPolicy {
	if f == nil {
		return nil
	}
	policies := map[string]map[string]traffic.NamedPolicy{}
	for name, g := range f.gateways {
		if len(g.policies) > 0 {
			policies[name] = g.policies
		}
	}
	return policies
}

// unusablePolicies warns of those for a filter that the gateway lacks. The file is taken all the same: whoever has
// removed a filter wants it gone, and its routes closed.
func (f *File) unusablePolicies() []input.Problem {
	var all []input.Problem
	for _, name := range slices.Sorted(maps.Keys(f.gateways)) {
		all = append(all, f.gateways[name].warnings...)
	}
	return withRest(all[:min(len(all), maxProblems)], len(all))
}

// readPolicies comes after the filters are read.
func (g *gateway) readPolicies(n node) {
	g.Policies = map[string]snapshot.Policy{}
	g.policies = map[string]traffic.NamedPolicy{}
	filters := map[string][]*hcmv3.HttpFilter{}
	for _, f := range g.Filters {
		filters[f.GetName()] = append(filters[f.GetName()], f)
	}
	for name, value := range n.entries() {
		if !valid.IsDNSName(name.Value) {
			name.fail("use lower-case letters, digits and dashes", "%q cannot be the name of a policy", name.Value)
		}
		g.readPolicy(name, value, filters)
	}
}

func (g *gateway) readPolicy(name, n node, filters map[string][]*hcmv3.HttpFilter) {
	policy := snapshot.Policy{ByFilter: map[string]*anypb.Any{}}
	var terms traffic.NamedPolicy
	faultsBefore := n.d.faults
	refsBefore := len(n.d.clusterRefs)
	for key, value := range n.entries() {
		if key.Value == "namespaces" {
			terms.Namespaces = value.namespaces()
			continue
		}
		config := value.routeConfig()
		policy.ByFilter[key.Value] = config
		terms.Filters = append(terms.Filters, key.Value)
		terms.Bytes += len(key.Value) + len(config.GetValue())
		switch named := filters[key.Value]; {
		case len(named) == 0:
			terms.Lacks = key.Value
			g.warnOfLackingFilter(key, filters)
		case len(named) > 1:
			key.fail("give each a name of its own", "%d filters have this name", len(named))
		case config != nil:
			value.checkFits(config, named[0])
		}
	}
	if len(terms.Filters) == 0 && n.d.faults == faultsBefore {
		name.fail("give it the name of one of the gateway's filters", "the policy is for no filter, so it protects nothing")
	}
	for _, ref := range n.d.clusterRefs[refsBefore:] {
		policy.Clusters = append(policy.Clusters, ref.Value)
	}
	g.Policies[name.Value] = policy
	g.policies[name.Value] = terms
}

// routeConfig is nil for {}, which runs the filter with its own config.
func (n node) routeConfig() *anypb.Any {
	if n.Kind == yaml.MappingNode && len(n.Content) == 0 {
		return nil
	}
	config := &anypb.Any{}
	if !n.message(config.ProtoReflect()) {
		return nil
	}
	wrapper := &routev3.FilterConfig{}
	if config.UnmarshalTo(wrapper) != nil {
		return config
	}
	if wrapper.GetDisabled() || wrapper.GetIsOptional() {
		n.fail("use the filter's own config for a route, such as ExtAuthzPerRoute with disabled: true",
			"a FilterConfig's disabled or is_optional would not hold for every request")
	}
	if wrapper.GetConfig().GetTypeUrl() == "" {
		return nil
	}
	return wrapper.GetConfig()
}

// checkFits refuses the config of another filter. Envoy would accept it, and the filter would then ignore it.
func (n node) checkFits(config *anypb.Any, filter *hcmv3.HttpFilter) {
	if filter.GetTypedConfig() == nil {
		return // readFilters has reported it.
	}
	given := protoreflect.FullName(snapshot.TypeOf(config))
	own := protoreflect.FullName(snapshot.TypeOf(filter.GetTypedConfig()))
	fits := given.Parent() == own.Parent()
	fix := fmt.Sprintf("use a type of %s, or {} for the filter's own config", own.Parent())
	if name, known := routeConfigs[own.Name()]; known && strings.HasPrefix(string(own), "envoy.extensions.filters.http.") {
		wanted := own.Parent().Append(name)
		fits = given == wanted
		fix = fmt.Sprintf("use %s, or {} for the filter's own config", wanted)
	}
	if !fits {
		n.fail(fix, "%s is not a route's config for a filter of type %s", given.Name(), own.Name())
	}
}

func (g *gateway) warnOfLackingFilter(key node, filters map[string][]*hcmv3.HttpFilter) {
	fix := "add it to the gateway's filters, or remove the policy"
	if len(g.warnings) < maxProblems {
		fix = key.d.didYouMean(key.Value, append(slices.Sorted(maps.Keys(filters)), "namespaces"), fix)
	}
	g.warnings = append(g.warnings, input.Problem{
		Code:     codePolicyUnusable,
		Severity: input.Warning,
		File:     key.d.path,
		Line:     key.Line,
		Field:    key.field,
		Cause:    "the gateway has no filter of this name, so a rule that chooses this policy answers 500",
		Fix:      limit.Clip(fix, limit.MaxMessage),
	})
}
