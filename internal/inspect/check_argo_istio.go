package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// checkVirtualServices leaves a missing VirtualService, and an entry that selects no rule, to the Istio reader.
func (a *argoChecker) checkVirtualServices() {
	const field = routingField + ".istio"
	routing := a.rollout.Routing().Istio
	if routing == nil {
		return
	}
	one := routing.VirtualService
	many := routing.VirtualServices
	if !a.needExactlyOne(field, "virtualService and virtualServices", one != nil, len(many) > 0) {
		return
	}
	namespace := a.rollout.Namespace
	if one != nil {
		a.checkVirtualService(field+".virtualService", one.ID(namespace), *one)
		return
	}
	for i, use := range many {
		// Argo judges each by the first entry of its name, whatever the namespace.
		id := use.ID(namespace)
		hasSameName := func(other input.IstioVirtualService) bool { return other.ID(namespace).Name == id.Name }
		first := many[slices.IndexFunc(many, hasSameName)]
		a.checkVirtualService(jsonfield.Index(field+".virtualServices", i), id, first)
	}
}

func (a *argoChecker) checkVirtualService(field string, id input.ID, use input.IstioVirtualService) {
	vs := input.Ref{Kind: input.KindVirtualService, ID: id}
	e := a.written[vs]
	if e == nil {
		return
	}
	spec := specOf[virtualServiceSpec](e)
	if spec.HTTP == nil && spec.TLS == nil && spec.TCP == nil {
		a.refuse(field+".name", vs.String()+" has no http, tls or tcp rules", "give it a rule")
	}
	a.checkHTTPRules(field+".routes", ruleList{vs, "http", spec.HTTP}, use.Routes)
	a.checkTLSOrTCPRules(field+".tlsRoutes", ruleList{vs, "tls", spec.TLS}, use.TLSRoutes)
	a.checkTLSOrTCPRules(field+".tcpRoutes", ruleList{vs, "tcp", spec.TCP}, use.TCPRoutes)
}

// ruleList is a VirtualService's http, tls or tcp rules.
type ruleList struct {
	owner input.Ref
	kind  string
	rules []istioRule
}

// checkHTTPRules checks the rules that a Rollout names. It may name none, if there is no choice.
func (a *argoChecker) checkHTTPRules(field string, list ruleList, names []string) {
	checkNamed := func(field, name string) {
		if i := slices.IndexFunc(list.rules, func(rule istioRule) bool { return rule.Name == name }); i >= 0 {
			a.needStableAndCanary(field, list, i)
		}
	}
	if len(names) > 0 {
		for i, name := range names {
			checkNamed(jsonfield.Index(field, i), name)
		}
		return
	}
	unmanaged := 0
	for _, rule := range list.rules {
		if !a.isManagedRoute(rule.Name) {
			unmanaged++
		}
	}
	switch {
	case unmanaged > 1:
		cause := fmt.Sprintf("it is left out, and %s has %d http rules", list.owner, unmanaged)
		a.refuse(field, cause, "name the rules that follow the steps, and list them here")
	case len(list.rules) == 1:
		a.needStableAndCanary(field, list, 0)
	default:
		// Beside managed routes, Argo takes the rule that has no name.
		checkNamed(field, "")
	}
}

// checkTLSOrTCPRules checks the rules that a Rollout selects. It may select none, if there is no choice.
func (a *argoChecker) checkTLSOrTCPRules(field string, list ruleList, selectors []input.IstioMatch) {
	switch {
	case len(list.rules) == 0:
		return
	case len(selectors) > 0:
		for i, selector := range selectors {
			a.checkSelectedRules(jsonfield.Index(field, i), list, selector)
		}
	case len(list.rules) > 1:
		cause := fmt.Sprintf("it is left out, and %s has %d %s rules", list.owner, len(list.rules), list.kind)
		a.refuse(field, cause, "list the rules that follow the steps")
	default:
		a.needStableAndCanary(field, list, 0)
	}
}

func (a *argoChecker) checkSelectedRules(field string, list ruleList, entry input.IstioMatch) {
	for i, rule := range list.rules {
		var matches []input.IstioMatch
		for _, match := range rule.Match {
			matches = append(matches, match.IstioMatch)
		}
		if input.IstioRuleKey(matches) == entry.Key() {
			a.needStableAndCanary(field, list, i)
		}
	}
}

// needStableAndCanary asks that one rule has a destination for each. Argo does not mind what their weights add up to.
func (a *argoChecker) needStableAndCanary(field string, list ruleList, index int) {
	names, areSubsets := a.stableAndCanaryNames()
	what := "Service"
	if areSubsets {
		what = "subset"
	}
	for _, name := range names {
		if name == "" {
			continue // That has a Problem of its own.
		}
		leadsThere := func(item istioRouteDestination) bool {
			if areSubsets {
				return item.Destination.Subset == name
			}
			// Argo looks only at the first label, whatever the domain.
			label, _, _ := strings.Cut(item.Destination.Host, ".")
			return label == name
		}
		if !slices.ContainsFunc(list.rules[index].Route, leadsThere) {
			cause := fmt.Sprintf("%s[%d] of %s has no destination for the %s %q",
				list.kind, index, list.owner, what, name)
			a.refuse(field, cause, "add one, with weight 0 if it is the canary")
		}
	}
}

// stableAndCanaryNames gives the two subsets, or else the two Services, between which Argo moves the weight.
func (a *argoChecker) stableAndCanaryNames() (names []string, areSubsets bool) {
	if rule := a.rollout.Routing().Istio.DestinationRule; rule != nil {
		return []string{rule.StableSubsetName, rule.CanarySubsetName}, true
	}
	canary := a.rollout.Spec.Strategy.Canary
	if canary.StableService == "" && canary.CanaryService == "" {
		return []string{canary.PingPong.PingService, canary.PingPong.PongService}, false
	}
	return []string{canary.StableService, canary.CanaryService}, false
}
