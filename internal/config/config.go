// Package config reads what a Rollout asks of us: the plugin's config, laid over that in the annotation.
//
// A wrong field is a Problem, and the other fields still count. To add a field, give Config a place for it, and
// fields.go a row and a function.
package config

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Fields of a Rollout.
const (
	RoutingField = "spec.strategy.canary.trafficRouting"

	pluginField     = RoutingField + ".plugins." + input.PluginName
	annotationField = "metadata.annotations." + input.ConfigAnnotation
)

// Config holds only valid values.
type Config struct {
	// Root is the Rollout's field that holds the config. It is empty if the Rollout has none.
	Root string
	// PlaceUnknown is set when the gateway or the path prefix cannot be read. No host is served then, as the
	// defaults would expose more than was meant.
	PlaceUnknown bool

	Hosts      []string
	PathPrefix string
	Port       string
	Gateway    string
	// Internal says whether the internal names are served. It is nil if the config leaves that to the default.
	Internal *bool
	// Routes names the rules that follow the steps. With none, all do.
	Routes []string
	// HeaderMatch is "any", "all" or empty.
	HeaderMatch string
	Sticky      traffic.Sticky
	// MinProxies is the sum of MinByGateway, where that is given.
	MinProxies   int
	MinByGateway map[string]int
	// Timeout is for the rules that the config itself makes. It is off when zero.
	Timeout time.Duration
	// NoIdleTimeout says that it was written as 0s.
	NoIdleTimeout bool
	Guard         *traffic.Guard
	Rescue        *traffic.Rescue
	// Policies are the named ones for the rules that the config itself makes, sorted. With PoliciesUnread the choice
	// is not known, and those rules answer 500.
	Policies       []string
	PoliciesUnread bool
	// Backend fills in the parts of a policy that a rule's backend leaves unsaid. It has no TLS.
	Backend traffic.ClusterPolicy

	// StableSubset and CanarySubset come from this config, else from Argo's, else from the defaults.
	StableSubset string
	CanarySubset string
	// ArgoSubsets says that Argo switches the hashes in a DestinationRule.
	ArgoSubsets bool
	// DefaultSubsets says that nobody chose the two names.
	DefaultSubsets bool
	// Subsets are the names that this config gives.
	Subsets []Subset

	// written says where each field was written, whether or not it is valid.
	written map[string]string
}

// Subset is a subset's name, and the Rollout's field that holds it.
type Subset struct{ Name, Field string }

// Exists reports whether the Rollout has a config, and so asks to be served.
func (c *Config) Exists() bool { return c.Root != "" }

// NamesHosts is true even if none of them is valid.
func (c *Config) NamesHosts() bool { return c.written["hosts"] != "" }

// HasInternalNames says whether the mesh gateway serves them. By default they are only for a Rollout with no other
// way in: isRouted says that it has hosts, or that a route object of its own leads to it.
func (c *Config) HasInternalNames(meshGateway string, isRouted bool) bool {
	if c.Internal != nil {
		return *c.Internal
	}
	return !isRouted && cmp.Or(c.Gateway, meshGateway) == meshGateway
}

// Field locates a field of the config in the Rollout, for a Problem. It is Root for one that is not written.
func (c *Config) Field(name string) string { return cmp.Or(c.written[name], c.Root) }

type parser struct {
	Config
	problems *report.List
}

// Read takes the text of the annotation, which is nil if there is none.
func Read(annotation *string, routing input.TrafficRouting, problems *report.List) Config {
	p := parser{
		Config:   Config{PathPrefix: "/", MinProxies: 1, written: map[string]string{}},
		problems: problems,
	}
	if annotation != nil {
		p.Root = annotationField
		if data, err := annotationJSON([]byte(*annotation)); err != nil {
			p.refuse(err)
		} else {
			p.read(data)
		}
	}
	if data, ok := routing.Plugins[input.PluginName]; ok {
		p.Root = pluginField
		if err := checkSize(data); err != nil {
			p.refuse(err)
		} else {
			p.read(data)
		}
	}
	p.RefuseFields(outdentedPolicies(routing), problems)
	p.completeSubsets(routing.Istio)
	return p.Config
}

// read lays one JSON object over what was read before.
func (p *parser) read(data []byte) {
	if len(data) == 0 {
		return
	}
	values, err := p.members(value{p.Root, data}, fieldNames)
	if err != nil {
		p.PlaceUnknown = true
		p.problems.Fail(input.CodeInvalidConfig, p.Root, err.Error(), "its fields are "+strings.Join(fieldNames, ", "))
	}
	p.warnOfEmptyFeatures(value{p.Root, data})
	for _, f := range fields {
		v, ok := values[f.name]
		if !ok {
			continue
		}
		p.written[f.name] = v.field
		if err := f.set(p, v); err != nil {
			p.fail(f, v, err)
		}
	}
}

func (p *parser) fail(f field, v value, err error) {
	if f.places {
		p.PlaceUnknown = true
	}
	p.failValue(v, err, "write it as in "+f.name+": "+f.example)
}

func (p *parser) failValue(v value, err error, fix string) {
	at := v.field
	cause := err.Error()
	if within, ok := errors.AsType[*jsonfield.Error](err); ok {
		at += within.Field
		cause = within.Cause
	}
	p.problems.Fail(input.CodeInvalidConfig, at, cause, fix)
}

func (p *parser) completeSubsets(istio *input.IstioRouting) {
	switch {
	case istio != nil && istio.DestinationRule != nil:
		p.ArgoSubsets = true
		p.StableSubset = cmp.Or(p.StableSubset, istio.DestinationRule.StableSubsetName)
		p.CanarySubset = cmp.Or(p.CanarySubset, istio.DestinationRule.CanarySubsetName)
	case p.Exists() && p.StableSubset == "" && p.CanarySubset == "":
		p.DefaultSubsets = true
		p.StableSubset = "stable"
		p.CanarySubset = "canary"
	}
}
