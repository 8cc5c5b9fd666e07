package rollout

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	routingField    = "spec.strategy.canary.trafficRouting"
	pluginField     = routingField + ".plugins." + PluginName
	annotationField = "metadata.annotations." + ConfigAnnotation
	maxHosts        = 256
	// maxGuesses bounds the unknown fields that may be read as another.
	maxGuesses = 100
)

var configFields = []string{"hosts", "pathPrefix", "port", "gateway", "headerMatch", "sticky", "minProxies", "subsets", "routes"}

// config is the plugin's config laid over the annotation's. It holds only valid values.
type config struct {
	// root is the field that holds the config, or empty if the Rollout does not ask for us.
	root string
	// fields says where each value was written, valid or not.
	fields map[string]string
	// misplaced is set when the gateway or the path cannot be read. The defaults would expose more than was meant.
	misplaced bool

	hosts, routes             []string
	pathPrefix, port, gateway string
	headerMatch               string
	sticky                    Sticky
	// minProxies is the sum of minByGateway, where that is given.
	minProxies   int
	minByGateway map[string]int

	// stableSubset and canarySubset come from our config, else from Argo's (argoSubsets), else from
	// our config's defaults (defaultSubsets). subsets are those that our config gives.
	stableSubset, canarySubset  string
	argoSubsets, defaultSubsets bool
	subsets                     []NameAt
}

// field locates a value, or the config where there is none.
func (c *config) field(name string) string { return cmp.Or(c.fields[name], c.root) }

func readConfig(r *Rollout, rep *report) config {
	c := config{fields: map[string]string{}, pathPrefix: "/", minProxies: 1}
	routing := r.Routing()
	if text, ok := r.Annotations[ConfigAnnotation]; ok {
		c.root = annotationField
		if data, err := annotationJSON([]byte(text)); err != nil {
			c.refuse(err, rep)
		} else {
			c.read(data, rep)
		}
	}
	if data, ok := routing.Plugins[PluginName]; ok {
		c.root = pluginField
		if err := checkConfigSize(data); err != nil {
			c.refuse(err, rep)
		} else {
			c.read(data, rep)
		}
	}
	c.completeSubsets(routing.Istio)
	return c
}

func (c *config) completeSubsets(istio *IstioRouting) {
	switch {
	case istio != nil && istio.DestinationRule != nil:
		c.argoSubsets = true
		c.stableSubset = cmp.Or(c.stableSubset, istio.DestinationRule.StableSubsetName)
		c.canarySubset = cmp.Or(c.canarySubset, istio.DestinationRule.CanarySubsetName)
	case c.root != "" && c.stableSubset == "" && c.canarySubset == "":
		c.defaultSubsets = true
		c.stableSubset = "stable"
		c.canarySubset = "canary"
	}
}

// setSubsets keeps a name that the annotation gave, unless the plugin's config gives that one too.
func (c *config) setSubsets(value rawField, rep *report) error {
	var given [2]string
	sides := [2]string{"stable", "canary"}
	err := readPair(value, sides, [2]*string{&given[0], &given[1]}, rep)
	for i, into := range []*string{&c.stableSubset, &c.canarySubset} {
		if given[i] == "" {
			continue
		}
		*into = given[i]
		c.subsets = slices.DeleteFunc(c.subsets, func(n NameAt) bool { return strings.HasSuffix(n.Field, "."+sides[i]) })
		c.subsets = append(c.subsets, NameAt{given[i], value.field + "." + sides[i]})
	}
	return err
}

func (c *config) read(data []byte, rep *report) {
	if len(data) == 0 {
		return
	}
	values, err := readFields(data, c.root, configFields, rep)
	if err != nil {
		c.misplaced = true
		rep.fail(CodeInvalidConfig, c.root, err.Error(), "its fields are "+strings.Join(configFields, ", "))
	}
	for name, value := range values {
		c.fields[name] = value.field
		if err := c.set(name, value, rep); err != nil {
			field := value.field
			if bad, ok := errors.AsType[*FieldError](err); ok && bad.Field != "" {
				field, err = field+bad.Field, errors.New(bad.Cause)
			}
			c.misplaced = c.misplaced || name == "gateway" || name == "pathPrefix"
			rep.fail(CodeInvalidConfig, field, err.Error(), "write it as in "+name+": "+configExamples[name])
		}
	}
}

var configExamples = map[string]string{
	"hosts": "[shop.example.com]", "pathPrefix": "/cart", "port": "http", "gateway": "default", "headerMatch": "any",
	"sticky": "{header: x-user}", "minProxies": "2, or by gateway as in {default: 2}", "subsets": "{stable: stable, canary: canary}", "routes": "[primary]",
}

type rawField struct {
	field string
	data  json.RawMessage
}

// readFields takes an object apart. A misspelt name is an error, but is read as the name that was
// meant: without it a host would go off the air, or move to the default gateway.
func readFields(data []byte, at string, known []string, rep *report) (map[string]rawField, error) {
	var written map[string]json.RawMessage
	if err := unmarshal(data, &written); err != nil {
		return nil, err
	}
	values := map[string]rawField{}
	unknown := rep.series(CodeUnknownField)
	defer unknown.end()
	for _, name := range slices.Sorted(maps.Keys(written)) {
		meant := ""
		if slices.Contains(known, name) || unknown.found < maxGuesses {
			meant = Nearest(name, known)
		}
		if meant != name && unknown.next() {
			unknown.fail(at+"."+name, "there is no such field", unknown.didYouMean(name, known, "the fields are "+strings.Join(known, ", ")))
		}
		if _, taken := written[meant]; meant != "" && (meant == name || !taken) && string(written[name]) != "null" {
			values[meant] = rawField{at + "." + name, written[name]}
		}
	}
	return values, nil
}

// readValue changes into only if the value has the right type and passes the check.
func readValue[T any](value rawField, into *T, check func(T) error) error {
	var v T
	if err := unmarshal(value.data, &v); err != nil {
		return err
	}
	if check != nil {
		if err := check(v); err != nil {
			return err
		}
	}
	*into = v
	return nil
}

func unless(ok bool, format, value string) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, value)
}

func (c *config) set(name string, value rawField, rep *report) error {
	switch name {
	case "hosts":
		return c.setHosts(value, rep)
	case "routes":
		return readValue(value, &c.routes, nil)
	case "gateway":
		return readValue(value, &c.gateway, nil)
	case "pathPrefix":
		err := readValue(value, &c.pathPrefix, func(s string) error { return Text{Op: Prefix, Value: cmp.Or(s, "/")}.validatePath() })
		c.pathPrefix = cmp.Or(strings.TrimRight(c.pathPrefix, "/"), "/")
		return err
	case "port":
		return readValue(value, (*IntOrString)(&c.port), func(s IntOrString) error {
			return unless(s == "" || isPort(string(s)), "%q is neither a port's name nor its number", string(s))
		})
	case "headerMatch":
		return readValue(value, &c.headerMatch, func(s string) error { return unless(s == "any" || s == "all", "%q is neither any nor all", s) })
	case "minProxies":
		return c.setMinProxies(value)
	case "subsets":
		return c.setSubsets(value, rep)
	default:
		var s Sticky
		if err := readPair(value, [2]string{"header", "cookie"}, [2]*string{&s.Header, &s.Cookie}, rep); err != nil {
			return err
		} else if (s.Header == "") == (s.Cookie == "") {
			return errors.New("needs either a header or a cookie")
		} else if validateHeaderName(s.Header+s.Cookie) != nil {
			return fmt.Errorf("%q is not a valid name", s.Header+s.Cookie)
		}
		c.sticky = Sticky{strings.ToLower(s.Header), s.Cookie}
		return nil
	}
}

// setMinProxies takes a number, or a number for each gateway.
func (c *config) setMinProxies(value rawField) error {
	var written map[string]json.RawMessage
	if unmarshal(value.data, &written) != nil {
		c.minByGateway = nil
		return readCount(value.data, &c.minProxies)
	}
	if len(written) == 0 {
		return errors.New("names no gateway")
	}
	counts, sum := map[string]int{}, 0
	for _, gateway := range slices.Sorted(maps.Keys(written)) {
		var n int
		if err := readCount(written[gateway], &n); err != nil {
			return &FieldError{"." + gateway, err.Error()}
		}
		counts[gateway] = n
		sum += n
	}
	c.minByGateway, c.minProxies = counts, sum
	return nil
}

func readCount(data json.RawMessage, into *int) error {
	// YAML reads {edge:2}, with no space, as a name with no value.
	if string(data) == "null" {
		return errors.New("has no number")
	}
	return readValue(rawField{data: data}, into, func(n int) error { return unless(n >= 0, "%s is negative", string(data)) })
}

// readPair reads an object of two strings.
func readPair(value rawField, names [2]string, into [2]*string, rep *report) error {
	values, err := readFields(value.data, value.field, names[:], rep)
	for i, name := range names {
		if v, ok := values[name]; ok {
			if bad := readValue(v, into[i], nil); bad != nil {
				err = &FieldError{strings.TrimPrefix(v.field, value.field), bad.Error()}
			}
		}
	}
	return err
}

func (c *config) setHosts(value rawField, rep *report) error {
	var written []json.RawMessage
	if err := readValue(value, &written, nil); err != nil {
		return err
	}
	if len(written) == 0 {
		delete(c.fields, "hosts")
	}
	c.hosts = nil
	seen := map[string]bool{}
	invalid := rep.series(CodeInvalidHost)
	defer invalid.end()
	field := func(i int) string { return fmt.Sprintf("%s[%d]", value.field, i) }
	for i, data := range written {
		host := ""
		err := unmarshal(data, &host)
		switch host = strings.ToLower(host); {
		case err != nil || !isHost(host):
			if invalid.next() {
				invalid.fail(field(i), fmt.Sprintf("%s is not a host name", data), "give a name such as shop.example.com or *.example.com, with no scheme, port or path")
			}
		case len(c.hosts) == maxHosts:
			rep.fail(CodeTooManyRoutes, field(i), fmt.Sprintf("only the first %d hosts are served", maxHosts), "use a wildcard host")
			return nil
		case !seen[host]:
			seen[host] = true
			c.hosts = append(c.hosts, host)
		}
	}
	return nil
}
