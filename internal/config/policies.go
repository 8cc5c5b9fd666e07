package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const policiesFix = "write policies: [NAME], beside hosts"

func (p *parser) setPolicies(v value) error {
	names, err := decode[[]string](v.data)
	if err == nil && len(names) > traffic.MaxNamedPolicies {
		err = fmt.Errorf("has %d names, past the limit of %d", len(names), traffic.MaxNamedPolicies)
	}
	if err != nil {
		p.PoliciesUnread = true
		p.failValue(v, err, "write it as in policies: [staff-only]; the hosts answer 500 until then")
		return nil
	}
	slices.Sort(names)
	p.Policies = slices.Compact(names)
	return nil
}

// meansPolicies reports whether an unknown key may be meant to choose policies, so that it must not be passed over.
func meansPolicies(key string) bool {
	return strings.HasPrefix(strings.ToLower(key), "polic") || spelling.Nearest(key, []string{"policies"}) != ""
}

// PoliciesAnnotation chooses a VirtualService's policies, and PoliciesField locates it.
const (
	PoliciesAnnotation = "rollout-xds/policies"
	PoliciesField      = "metadata.annotations." + PoliciesAnnotation
)

// PolicyFields locates each annotation or label of an object that is PoliciesAnnotation, or may be meant as that.
func PolicyFields(meta *input.Meta) []string {
	var fields []string
	add := func(parent string, values map[string]string) {
		for key := range values {
			domain, name, _ := strings.Cut(key, "/")
			if strings.HasPrefix(domain, "rollout-xds") && meansPolicies(name) {
				fields = append(fields, parent+key)
			}
		}
	}
	add("metadata.annotations.", meta.Annotations)
	add("metadata.labels.", meta.Labels)
	slices.Sort(fields)
	return fields
}

// RefuseFields is for a Rollout that chooses policies in the wrong place. Its owner thinks its hosts protected.
func (c *Config) RefuseFields(fields []string, problems *report.List) {
	for _, field := range fields {
		c.PoliciesUnread = true
		problems.Fail(input.CodeUnknownField, field, "policies cannot be chosen here, so the hosts answer 500", policiesFix)
	}
}

// outdentedPolicies finds those that have become a plugin's name. The API server takes any name there.
func outdentedPolicies(routing input.TrafficRouting) (fields []string) {
	for _, name := range slices.Sorted(maps.Keys(routing.Plugins)) {
		if !strings.Contains(name, "/") && meansPolicies(name) {
			fields = append(fields, RoutingField+".plugins."+name)
		}
	}
	return fields
}
