package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const maxHosts = 256

type field struct {
	name    string
	example string
	// set stores no part of the value that is wrong.
	set func(*parser, value) error
	// places is true of a field that says where the hosts are served.
	places bool
}

var fields = []field{
	{name: "hosts", example: "[shop.example.com]", set: (*parser).setHosts},
	{name: "pathPrefix", example: "/cart", set: (*parser).setPathPrefix, places: true},
	{name: "port", example: "http", set: (*parser).setPort},
	{name: "gateway", example: "default", set: (*parser).setGateway, places: true},
	{name: "internal", example: "true", set: (*parser).setInternal},
	{name: "headerMatch", example: "any", set: (*parser).setHeaderMatch},
	{name: "sticky", example: "{header: x-user}", set: (*parser).setSticky},
	{name: "minProxies", example: "2, or by gateway as in {default: 2}", set: (*parser).setMinProxies},
	{name: "subsets", example: "{stable: stable, canary: canary}", set: (*parser).setSubsets},
	{name: "routes", example: "[primary]", set: (*parser).setRoutes},
	{name: "timeout", example: "30s", set: (*parser).setTimeout},
	{name: "guard", example: "{}", set: (*parser).setGuard},
	{name: "rescue", example: "{}", set: (*parser).setRescue},
	{name: "backend", example: "{balancer: leastRequest}", set: (*parser).setBackend},
	{name: "policies", example: "[staff-only]", set: (*parser).setPolicies},
}

var fieldNames = namesOf(fields)

func namesOf(fields []field) []string {
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	return names
}

func (p *parser) setHosts(v value) error {
	entries, err := decode[[]json.RawMessage](v.data)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		delete(p.written, "hosts")
	}
	p.Hosts = nil
	seen := map[string]bool{}
	invalid := p.problems.Series(input.CodeInvalidHost)
	defer invalid.End()
	for i, data := range entries {
		host, err := decode[string](data)
		host = strings.ToLower(host)
		switch {
		case err != nil || !hostname.Valid(host):
			if invalid.Next() {
				invalid.Fail(jsonfield.Index(v.field, i), fmt.Sprintf("%s is not a host name", data),
					"give a name such as shop.example.com or *.example.com, with no scheme, port or path")
			}
		case len(p.Hosts) == maxHosts:
			cause := fmt.Sprintf("only the first %d hosts are served", maxHosts)
			p.problems.Fail(input.CodeTooManyRoutes, jsonfield.Index(v.field, i), cause, "use a wildcard host")
			return nil
		case !seen[host]:
			seen[host] = true
			p.Hosts = append(p.Hosts, host)
		}
	}
	return nil
}

func (p *parser) setPathPrefix(v value) error {
	prefix, err := decode[string](v.data)
	if err != nil {
		return err
	}
	prefix = cmp.Or(prefix, "/")
	if err := cmp.Or(valid.CheckPath(prefix), valid.CheckText(prefix)); err != nil {
		return err
	}
	p.PathPrefix = cmp.Or(strings.TrimRight(prefix, "/"), "/")
	return nil
}

func (p *parser) setPort(v value) error {
	port, err := decode[input.IntOrString](v.data)
	if err != nil {
		return err
	}
	if port != "" && !valid.IsPort(string(port)) {
		return fmt.Errorf("%q is neither a port's name nor its number", port)
	}
	p.Port = string(port)
	return nil
}

func (p *parser) setGateway(v value) error {
	gateway, err := decode[string](v.data)
	if err != nil {
		return err
	}
	p.Gateway = gateway
	return nil
}

func (p *parser) setInternal(v value) error {
	internal, err := decode[bool](v.data)
	if err != nil {
		return err
	}
	// Only the right spelling opens anything: "external" is as near to it as any typo.
	if !internal || strings.HasSuffix(v.field, ".internal") {
		p.Internal = &internal
	}
	return nil
}

func (p *parser) setHeaderMatch(v value) error {
	match, err := decode[string](v.data)
	if err != nil {
		return err
	}
	if match != "any" && match != "all" {
		return fmt.Errorf("%q is neither any nor all", match)
	}
	p.HeaderMatch = match
	return nil
}

func (p *parser) setSticky(v value) error {
	sticky, err := p.headerOrCookie(v)
	if err == nil {
		p.Sticky = sticky
	}
	return err
}

// headerOrCookie reads what tells one user from another.
func (p *parser) headerOrCookie(v value) (traffic.Sticky, error) {
	given, err := p.stringMembers(v, "header", "cookie")
	if err != nil {
		return traffic.Sticky{}, err
	}
	header := given["header"]
	cookie := given["cookie"]
	if (header == "") == (cookie == "") {
		return traffic.Sticky{}, errors.New("needs either a header or a cookie")
	}
	if name := cmp.Or(header, cookie); valid.CheckHeaderName(name) != nil {
		return traffic.Sticky{}, fmt.Errorf("%q is not a valid name", name)
	}
	return traffic.Sticky{Header: strings.ToLower(header), Cookie: cookie}, nil
}

// setMinProxies takes a number, or a number for each gateway.
func (p *parser) setMinProxies(v value) error {
	if byGateway, err := decode[map[string]json.RawMessage](v.data); err == nil {
		return p.setMinByGateway(byGateway)
	}
	p.MinByGateway = nil
	n, err := decodeCount(v.data)
	if err != nil {
		return err
	}
	p.MinProxies = n
	return nil
}

func (p *parser) setMinByGateway(written map[string]json.RawMessage) error {
	if len(written) == 0 {
		return errors.New("names no gateway")
	}
	counts := map[string]int{}
	sum := 0
	for _, gateway := range slices.Sorted(maps.Keys(written)) {
		n, err := decodeCount(written[gateway])
		if err != nil {
			return &jsonfield.Error{Field: "." + gateway, Cause: err.Error()}
		}
		counts[gateway] = n
		sum += n
	}
	p.MinByGateway = counts
	p.MinProxies = sum
	return nil
}

func decodeCount(data json.RawMessage) (int, error) {
	// YAML reads {edge:2}, with no space, as a name with no value.
	if string(data) == "null" {
		return 0, errors.New("has no number")
	}
	n, err := decode[int](data)
	if err == nil && n < 0 {
		err = fmt.Errorf("%s is negative", data)
	}
	return n, err
}

// setSubsets keeps a name that the annotation gave, unless the plugin's config gives that one too.
func (p *parser) setSubsets(v value) error {
	given, err := p.stringMembers(v, "stable", "canary")
	if name := given["stable"]; name != "" {
		p.StableSubset = name
		p.noteSubset(name, v, ".stable")
	}
	if name := given["canary"]; name != "" {
		p.CanarySubset = name
		p.noteSubset(name, v, ".canary")
	}
	return err
}

func (p *parser) noteSubset(name string, subsets value, member string) {
	p.Subsets = slices.DeleteFunc(p.Subsets, func(s Subset) bool { return strings.HasSuffix(s.Field, member) })
	p.Subsets = append(p.Subsets, Subset{Name: name, Field: subsets.field + member})
}

func (p *parser) setRoutes(v value) error {
	routes, err := decode[[]string](v.data)
	if err != nil {
		return err
	}
	p.Routes = routes
	return nil
}
