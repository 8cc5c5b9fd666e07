package settings

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	httpFilters = "type.googleapis.com/envoy.extensions.filters.http."
	rbacFilter  = `{name: rbac, disabled: true, typed_config: {"@type": ` + httpFilters + `rbac.v3.RBAC}}`
	wrapperType = `"@type": type.googleapis.com/envoy.config.route.v3.FilterConfig`
)

// withPolicies has them on line 3, and before the filters.
func withPolicies(policies string, filters ...string) string {
	return head + "policies: " + policies + "\n    filters: [" + strings.Join(append(filters, rbacFilter), ", ") + "]"
}

func typedStruct(name string) string {
	return `{"@type": type.googleapis.com/xds.type.v3.TypedStruct, type_url: ` + httpFilters + name + "}"
}

func TestAPolicyThatWouldNotProtectIsABadFile(t *testing.T) {
	for policies, want := range map[string]string{
		"{Staff: {rbac: {}}}":                "cannot be the name of a policy",
		"{p: {}}":                            "protects nothing",
		"{p: {namespaces: [a]}}":             "protects nothing",
		"{p: null}":                          "expected a map",
		"{p: {rbac: null}}":                  `expected a map with "@type"`,
		"{p: {rbac: {rbac: {}}}}":            `"@type" is missing`,
		"{p: {rbac: {}, namespaces: [a/b]}}": "not a valid namespace",
		"{p: {rbac: {}, namespaces: null}}":  "expected text",
		`{p: {rbac: {"@type": ` + httpFilters + `rbac.v3.RBAC}}}`:                                  "use envoy.extensions.filters.http.rbac.v3.RBACPerRoute",
		`{p: {rbac: {"@type": ` + httpFilters + `ext_authz.v3.ExtAuthzPerRoute, disabled: true}}}`: "not a route's config for a filter of type RBAC",
		"{p: {rbac: " + typedStruct("lua.v3.LuaPerRoute") + "}}":                                   "not a route's config",
		"{p: {rbac: {" + wrapperType + ", config: " + typedStruct("lua.v3.LuaPerRoute") + "}}}":    "not a route's config",
		"{p: {rbac: {" + wrapperType + ", disabled: true}}}":                                       "would not hold for every request",
		"{p: {rbac: {" + wrapperType + ", is_optional: true}}}":                                    "would not hold for every request",
		"{p: {twice: {}}}": "2 filters have this name",
		"{p: {other: " + typedStruct("rbac.v3.RBACPerRoute") + "}}": "use a type of envoy.extensions.filters.http.cdn_loop.v3",
	} {
		twice := strings.Replace(rbacFilter, "name: rbac", "name: twice", 1)
		other := "{name: other, typed_config: " + typedStruct("cdn_loop.v3.CdnLoopConfig") + "}"
		file, problems := parse(withPolicies(policies, twice, twice, other))
		if file != nil || len(problems) != 1 || problems[0].Line != 3 || !strings.Contains(problems[0].String(), want) {
			t.Errorf("%s: got %v, want %q", policies, problems, want)
		}
	}
}

func TestWhatThePlannerLearnsOfPolicies(t *testing.T) {
	file := mustParse(
		t,
		withPolicies(`{own: {rbac: {}, namespaces: shop}, closed: {rbac: {`+wrapperType+`}, namespaces: []},
      lost: {rbca: {}}}`),
	)
	want := map[string]traffic.NamedPolicy{
		"own":    {Filters: []string{"rbac"}, Namespaces: []string{"shop"}, Bytes: 4},
		"closed": {Filters: []string{"rbac"}, Namespaces: []string{}, Bytes: 4},
		"lost":   {Filters: []string{"rbca"}, Lacks: "rbca", Bytes: 4},
	}
	if diff := cmp.Diff(want, file.Policies()["default"]); diff != "" {
		t.Error(diff)
	}
	warnings := file.Unused([]traffic.Gateway{{Name: "default"}})
	if len(warnings) != 1 ||
		!strings.HasPrefix(warnings[0].String(), "f.yaml:4: warning PolicyUnusable: gateways.default.policies.lost.rbca") {
		t.Errorf("got %v", warnings)
	}
}
