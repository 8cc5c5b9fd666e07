// Package readertest shows a test what the readers make of some objects.
package readertest

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// ReadOnce gives what the readers of some Options have found, before the Planner resolves or admits anything.
// Routes are by host, and Problems by field.
func ReadOnce(options rollout.Options, objects []input.Object) rollout.Reading {
	var out *readers.Output
	var hosts []readers.ListenerHost
	var faulty []input.Ref
	options.Staged = append(slices.Clip(options.Staged), func(s *readers.Stages) {
		out = s.Output()
		flow.Each(s.Graph, func(host readers.ListenerHost) { hosts = append(hosts, host) }, out.Claims)
		flow.Each(s.Graph, func(ref input.Ref) { faulty = append(faulty, ref) }, out.Problems)
	})
	planner := rollout.NewPlanner(options)
	for _, object := range objects {
		planner.Put(object)
	}
	planner.Flush()

	reading := rollout.Reading{Advice: out.Advice.One(struct{}{})}
	for _, g := range planner.Gateways() {
		if !slices.ContainsFunc(options.Gateways, func(builtIn traffic.Gateway) bool { return builtIn.Name == g.Name }) {
			reading.Gateways = append(reading.Gateways, g)
		}
	}
	slices.SortFunc(hosts, func(x, y readers.ListenerHost) int {
		return cmp.Or(cmp.Compare(x.Gateway, y.Gateway), cmp.Compare(x.Port, y.Port), cmp.Compare(x.Host, y.Host))
	})
	for _, host := range slices.Compact(hosts) {
		reading.Routes = append(reading.Routes, routesOn(host, out)...)
	}
	for _, ref := range faulty {
		reading.Problems = append(reading.Problems, out.Problems.Get(ref)...)
	}
	for _, p := range planner.Problems() {
		// The Planner finds these in the gateways that the readers declare.
		if p.Code == input.CodeGatewayNameTaken || p.Object == (input.Ref{}) {
			reading.Problems = append(reading.Problems, p)
		}
	}
	reading.Problems = report.Sort(reading.Problems)
	return reading
}

type placedRule struct {
	claim readers.Claim
	rule  readers.Rule
}

func routesOn(host readers.ListenerHost, out *readers.Output) []traffic.BaseRoute {
	var all []placedRule
	for _, claim := range out.Claims.Get(host) {
		for _, rule := range out.Rules.One(claim.Rules) {
			all = append(all, placedRule{claim, rule})
		}
	}
	slices.SortStableFunc(all, func(x, y placedRule) int {
		return cmp.Or(
			readers.CompareHostPorts(x.claim, y.claim),
			cmp.Compare(x.claim.Reader, y.claim.Reader),
			cmp.Compare(x.claim.Tier, y.claim.Tier),
			slices.Compare(y.rule.Rank[:], x.rule.Rank[:]),
			cmp.Compare(x.claim.Position, y.claim.Position),
		)
	})
	var routes []traffic.BaseRoute
	for _, placed := range all {
		route := placed.rule.BaseRoute
		route.Gateway = host.Gateway
		route.Port = host.Port
		route.Host = host.Host
		if placed.claim.HostPort != "" {
			route.Host += ":" + placed.claim.HostPort
		}
		if redirect := readers.RedirectOn(host.Host, placed.rule.OnOwnHost); redirect != nil {
			route.Policy.Redirect = redirect
		}
		routes = append(routes, route)
	}
	return routes
}
