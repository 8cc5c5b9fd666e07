package input

import (
	stdjson "encoding/json"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/internal/valid"
)

// The API server takes a Rollout with half a million steps, and each list is walked again at every
// status write and pod change. So Decode reads only the start of a list that is far beyond real use.
const (
	// maxEntries is for all lists of one kind together, such as the matches of all steps.
	maxEntries = 1000
	// maxPorts leaves room for a media server's range of UDP ports.
	maxPorts = 5000
	// maxParts is for what costs more than a comparison: containers, plugins and weighted arms.
	maxParts    = 100
	maxSelector = 4096
)

const (
	stepsField   = "spec.strategy.canary.steps"
	pluginsField = "spec.strategy.canary.trafficRouting.plugins"
)

// cut is a list of which only the start was read.
type cut struct {
	field string
	// what is the plural of its entries.
	what  string
	limit int
}

// Truncated has an error for each list that Decode did not read to its end, and says whether one of them
// is in the steps. What was not read there may narrow a header or mirror route, or remove it.
func (r *Rollout) Truncated() (problems []Problem, inSteps bool) {
	for _, c := range r.Spec.cuts {
		p := Problem{
			Code:     CodeTooManyRoutes,
			Severity: Error,
			Object:   r.Ref,
			Field:    c.field,
			Cause:    fmt.Sprintf("the Rollout has more %s than the limit of %d", c.what, c.limit),
			Fix:      "have fewer; the rest are not read until then",
		}
		if strings.HasPrefix(c.field, stepsField) {
			inSteps = true
			p.Fix = "have fewer; no header or mirror route is served until then"
		}
		problems = append(problems, p)
	}
	return problems, inSteps
}

// cutter notes the cuts of one Rollout.
type cutter struct {
	cuts []cut
	// within is the field that is being decoded, if that is not the whole Rollout.
	within string
}

// quota counts the entries of one kind.
type quota struct {
	cutter *cutter
	what   string
	limit  int
	taken  int
	noted  bool
}

func (c *cutter) options() json.Options {
	of := func(limit int, what string) *quota { return &quota{cutter: c, what: what, limit: limit} }
	matches := of(maxEntries, "matches in its steps")
	references := of(maxEntries, "managed routes and route objects")
	return json.WithUnmarshalers(json.JoinUnmarshalers(
		cutList[Step](of(maxEntries, "steps")),
		cutList[headerMatch](matches),
		cutList[mirrorMatch](matches),
		cutMap[StringMatch](of(maxEntries, "headers in its mirror steps")),
		cutList[experimentTemplate](of(maxEntries, "experiment templates")),
		cutList[Named](references),
		cutList[IstioVirtualService](references),
		cutList[IstioMatch](of(maxEntries, "tcpRoutes and tlsRoutes")),
		cutList[string](of(maxEntries, "rule names, subset names and selector values")),
		cutList[Requirement](of(maxEntries, "selector expressions")),
		cutMap[string](of(maxEntries, "labels in its spec")),
		cutList[wirePort](of(maxPorts, "container ports")),
		cutList[wireContainer](of(maxParts, "containers")),
		cutMap[stdjson.RawMessage](of(maxParts, "plugins")),
		cutList[Weight](of(maxParts, "weighted experiment arms")),
		cutList[statusCondition](of(maxParts, "conditions")),
	))
}

// take counts an entry, and reports whether it is read. The first of each list always is, as an
// empty list often means the opposite: all rules, or no route.
func (q *quota) take(first bool) bool {
	q.taken++
	return q.taken <= q.limit || first
}

// end reads the bracket that closes a list, and notes the list if it is the first past the limit.
func (q *quota) end(dec *jsontext.Decoder) error {
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	if q.taken > q.limit && !q.noted {
		q.noted = true
		field := q.cutter.within + jsonfield.Path(dec.StackPointer())
		q.cutter.cuts = append(q.cutter.cuts, cut{field, q.what, q.limit})
	}
	return nil
}

func cutList[T any](q *quota) *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(dec *jsontext.Decoder, list *[]T) error {
		if dec.PeekKind() != '[' {
			return json.SkipFunc
		}
		*list = []T{}
		_, err := dec.ReadToken()
		for err == nil && dec.PeekKind() != ']' {
			if !q.take(len(*list) == 0) {
				err = dec.SkipValue()
				continue
			}
			var entry T
			err = json.UnmarshalDecode(dec, &entry)
			*list = append(*list, entry)
		}
		if err != nil {
			return err
		}
		return q.end(dec)
	})
}

func cutMap[V any](q *quota) *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(dec *jsontext.Decoder, entries *map[string]V) error {
		if dec.PeekKind() != '{' || inOwnMetadata(dec) {
			return json.SkipFunc
		}
		*entries = map[string]V{}
		_, err := dec.ReadToken()
		for err == nil && dec.PeekKind() != '}' {
			err = readEntry(dec, *entries, q)
		}
		if err != nil {
			return err
		}
		return q.end(dec)
	})
}

// inOwnMetadata is true at the Rollout's own labels and annotations. They are read whole: nothing loops over
// them later, and one may be our config.
func inOwnMetadata(dec *jsontext.Decoder) bool {
	return dec.StackDepth() == 2 && strings.HasPrefix(string(dec.StackPointer()), "/metadata/")
}

func readEntry[V any](dec *jsontext.Decoder, entries map[string]V, q *quota) error {
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	name := token.String()
	if !q.take(len(entries) == 0) && name != PluginName && name != GatewayAPIPlugin {
		return dec.SkipValue()
	}
	var value V
	err = json.UnmarshalDecode(dec, &value)
	entries[name] = value
	return err
}

// finish bounds what is parsed or passed on later, and gives the Rollout its cuts.
func (c *cutter) finish(r *Rollout) {
	c.cutGatewayPlugin(r.Routing().Plugins)
	s := &r.Status
	s.Phase = limit.Clip(s.Phase, valid.MaxName)
	s.Message = limit.Clip(s.Message, valid.MaxText)
	for i := range s.Conditions {
		s.Conditions[i].Message = limit.Clip(s.Conditions[i].Message, valid.MaxText)
	}
	// status.selector is read only where spec.selector is missing, and then the template's labels do as well.
	if len(s.Selector) > maxSelector {
		s.Selector = ""
	}
	r.Spec.cuts = c.cuts
}

// cutGatewayPlugin replaces a large config with the part of it that is read.
func (c *cutter) cutGatewayPlugin(plugins map[string]stdjson.RawMessage) {
	data := plugins[GatewayAPIPlugin]
	if len(data) <= 3*maxEntries {
		return
	}
	c.within = pluginsField + "." + GatewayAPIPlugin + "."
	var config GatewayAPIPluginConfig
	if jsonfield.Unmarshal(data, &config, c.options()) != nil {
		config = GatewayAPIPluginConfig{}
	}
	if slim, err := stdjson.Marshal(config); err == nil {
		plugins[GatewayAPIPlugin] = slim
	}
}
