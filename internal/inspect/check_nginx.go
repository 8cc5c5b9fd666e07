package inspect

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// ingressPageHint ends the fix of each Problem about an Ingress.
const ingressPageHint = " (for ingress-nginx, see docs/from-ingress-nginx.md)"

// accessAnnotations are those of ingress-nginx that can keep clients out. ingress2gateway converts none of them.
var accessAnnotations = []string{
	"allowlist-source-range", "auth-tls-secret", "auth-type", "auth-url", "configuration-snippet",
	"denylist-source-range", "enable-modsecurity", "server-snippet", "whitelist-source-range",
}

// describeAccessAnnotations ends the cause of a Problem about an Ingress. It is empty if that has none.
func describeAccessAnnotations(ingress *manifest.Entry) string {
	var object struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	_ = manifest.Decode(ingress, &object)
	var found []string
	for _, name := range accessAnnotations {
		value := object.Metadata.Annotations["nginx.ingress.kubernetes.io/"+name]
		if value != "" && value != "false" {
			found = append(found, name)
		}
	}
	if len(found) == 0 {
		return ""
	}
	return ". These annotations may control access: " + strings.Join(found, ", ")
}

// newPath is what a rewrite or a redirect makes of a request's path, and the field that says so.
type newPath struct {
	field string
	text  string
}

// nginxVariable leaves other names alone, as a path such as OData's /$metadata means them as text.
var nginxVariable = regexp.MustCompile(`\$\{?(\d|request_uri\b|uri\b)\}?`)

// checkNewPaths warns of nginx's variables in served routes. ingress2gateway copies them with no warning.
func (c *checker) checkNewPaths() []input.Problem {
	const fix = "match a PathPrefix and use ReplacePrefixMatch, or leave the path as it is"
	var problems []input.Problem
	for _, route := range c.routeObjects {
		for _, path := range route.newPaths {
			variable := nginxVariable.FindString(path.text)
			if variable == "" || !c.isServed(route.Ref) {
				continue
			}
			cause := fmt.Sprintf("the new path has %s, which is sent as it is written and stands for nothing", variable)
			problems = append(problems, newWarning(route.Ref, LiteralVariable, path.field, cause, fix))
		}
	}
	return problems
}
