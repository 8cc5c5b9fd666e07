package gatewayapi

import (
	"encoding/json"
	"slices"
	"strings"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// route is one of any kind, as far as it can be read without any other object.
type route struct {
	age.Age
	parents []gw.ParentReference
	// hosts is {"*"} for a route with no hostnames.
	hosts []string
	rules []*rule
	// faults lie outside the rules, and refuse them all.
	faults []*fault
}

// routeSpec leaves each rule to be decoded alone, so that a bad one refuses no other.
type routeSpec struct {
	gw.CommonRouteSpec
	Hostnames []gw.Hostname     `json:"hostnames"`
	Rules     []json.RawMessage `json:"rules"`
}

// decodeRoute is the stage that decodes a route. It reports nothing, as the route may
// be for another controller. attachRoute does.
func (r *reader) decodeRoute(doc *input.Document) {
	if r.servesAny() || slices.ContainsFunc(writtenParents(doc), isService) {
		r.routes.Add(doc.Ref, newRoute(doc))
	}
}

// writtenParents is cheaper than decoding the route.
func writtenParents(doc *input.Document) []gw.ParentReference {
	var spec gw.CommonRouteSpec
	_ = json.Unmarshal(doc.Spec, &spec) // Only a file can have parents that do not decode.
	return spec.ParentRefs
}

func newRoute(doc *input.Document) *route {
	spec, faults := decodeSpec[routeSpec](doc)
	r := &route{Age: age.Of(&doc.Meta), parents: spec.ParentRefs, faults: faults}
	r.readHostnames(spec.Hostnames)
	r.refusePoliciesAnnotation(&doc.Meta)
	rules := spec.Rules
	decodeRule := decodeHTTPRule
	switch {
	case r.forwards():
		decodeRule = decodeForwardedRule
		r.checkForwarded(spec)
	case doc.Kind == input.KindGRPCRoute:
		decodeRule = decodeGRPCRule
	case rules == nil:
		rules = []json.RawMessage{nil} // The API server's default: every path, and no backend.
	}
	for i, data := range rules {
		r.rules = append(r.rules, decodeRule(jsonfield.Index("spec.rules", i), data))
	}
	return r
}

func (r *route) readHostnames(names []gw.Hostname) {
	if len(names) == 0 {
		r.hosts = []string{hostname.Any}
	}
	for i, name := range names {
		host := strings.ToLower(string(name))
		if f := checkHost(jsonfield.Index("spec.hostnames", i), host); f != nil {
			r.faults = append(r.faults, f)
		} else {
			r.hosts = append(r.hosts, host)
		}
	}
}
