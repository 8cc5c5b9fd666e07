package config

import (
	"fmt"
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

// PoliciesAnnotation chooses a VirtualService's policies.
const PoliciesAnnotation = "rollout-xds/policies"

// PolicyAnnotations lists the keys of an object that are PoliciesAnnotation, or may be meant as that.
func PolicyAnnotations(meta *input.Meta) []string {
	var keys []string
	for key := range meta.Annotations {
		domain, name, _ := strings.Cut(key, "/")
		if strings.HasPrefix(domain, "rollout-xds") && meansPolicies(name) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// RefuseAnnotations is for a Rollout with PolicyAnnotations, whose owner thinks its hosts protected.
func (c *Config) RefuseAnnotations(keys []string, problems *report.List) {
	for _, key := range keys {
		c.PoliciesUnread = true
		problems.Fail(input.CodeUnknownField, "metadata.annotations."+key,
			"only a VirtualService chooses policies so, and the Rollout's hosts answer 500", policiesFix)
	}
}
