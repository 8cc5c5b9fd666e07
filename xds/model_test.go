package xds

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
)

// fake makes a resource of a name and a line of text; the server never looks inside one.
// A table's or forwarder's text is its clusters, a scope's is its table if that has another name, and a listener's
// names its forwarders. A model proxy rejects any text that holds "bad".
// Endpoints whose text starts with "stable" succeed all others.
func fake(t Type, name, text string) Resource {
	r, err := Encode(Key{t, name}, &routev3.VirtualHost{Name: name, Domains: strings.Fields(text)})
	if err != nil {
		panic(err)
	}
	r.Empty = t == Endpoints && text == ""
	if t == Endpoints {
		r.Lineage = &Lineage{Family: "f", Lines: []string{"stable"}}
		if strings.HasPrefix(text, "stable") {
			r.Lineage.Succeeds = r.Lineage.Lines
		}
	}
	if t == Table || t == Forwarder {
		for _, cluster := range clustersOf(text) {
			r.Needs = append(r.Needs, Key{Cluster, cluster}, Key{Endpoints, cluster})
		}
	}
	if t == Scope {
		r.Needs = []Key{{Table, cmp.Or(text, name)}}
	}
	return r
}

func clustersOf(text string) []string {
	return slices.DeleteFunc(strings.Fields(text), func(word string) bool { return word[0] != 'c' })
}

func forwardersOf(listeners map[string]string) (names []string) {
	for _, text := range listeners {
		names = append(names, slices.DeleteFunc(strings.Fields(text), func(word string) bool { return word[0] != 'f' })...)
	}
	slices.Sort(names)
	return names
}

func unfake(b []byte) (name, text string) {
	var m routev3.VirtualHost
	must(proto.Unmarshal(b, &m))
	return m.GetName(), strings.Join(m.GetDomains(), " ")
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// model behaves as Envoy does where it matters to the order of a push: clusters warm until they get
// endpoints, the CDS ACK waits for that, and a rejected batch is applied up to its bad resource.
type model struct {
	delta bool
	has   [numTypes]map[string]string
	// warming clusters take no requests, unless an older copy is active.
	warming, active map[string]bool
	// closed forwarders outlived the last listener, so their port has refused connections since they were sent.
	closed  map[string]bool
	started bool
	muxes   [numTypes]mux
	out     [][]byte
	// received counts resources by type.
	received [numTypes]int
}

// mux is Envoy's client state for one type.
type mux struct {
	watched, greeted, pending bool
	names, added, removed     map[string]bool
	versions                  map[string]string
	// unrecorded were applied from a rejected response, so versions is wrong about them.
	unrecorded     map[string]bool
	version, nonce string
	reason         string
}

func newModel(delta bool) *model {
	m := &model{delta: delta, warming: map[string]bool{}, active: map[string]bool{}, closed: map[string]bool{}}
	for t := range numTypes {
		m.has[t] = map[string]string{}
		m.muxes[t] = mux{names: map[string]bool{}, added: map[string]bool{}, removed: map[string]bool{},
			versions: map[string]string{}, unrecorded: map[string]bool{}}
	}
	m.muxes[Cluster].watched = true
	return m
}

func (m *model) connect() {
	m.out = nil
	for t := range numTypes {
		x := &m.muxes[t]
		x.greeted, x.pending, x.reason = false, x.watched, ""
	}
	m.flush()
}

func (m *model) watch(t Type, name string) {
	x := &m.muxes[t]
	x.watched, x.pending, x.names[name], x.added[name] = true, true, true, true
	delete(x.removed, name)
}

func (m *model) unwatch(t Type, name string) {
	x := &m.muxes[t]
	x.pending, x.removed[name] = true, true
	for _, set := range []map[string]bool{x.names, x.added, x.unrecorded} {
		delete(set, name)
	}
	delete(x.versions, name)
	delete(m.has[t], name)
}

func (m *model) flush() {
	if !m.started && m.muxes[Cluster].nonce != "" && len(m.warming) == 0 {
		m.started, m.muxes[Listener].watched, m.muxes[Listener].pending = true, true, true
	}
	for t := range numTypes {
		if x := &m.muxes[t]; x.pending && (t != Cluster || !m.started || len(m.warming) == 0) {
			// The order of a map would otherwise keep a failing seed from failing again.
			b, err := proto.MarshalOptions{Deterministic: true}.Marshal(m.request(t))
			must(err)
			m.out, x.pending, x.greeted, x.reason = append(m.out, b), false, true, ""
		}
	}
}

func (m *model) request(t Type) proto.Message {
	x := &m.muxes[t]
	var detail *status.Status
	if x.reason != "" {
		detail = &status.Status{Code: 13, Message: x.reason}
	}
	if !m.delta {
		return &discoveryv3.DiscoveryRequest{
			TypeUrl:       t.URL(),
			VersionInfo:   x.version,
			ResponseNonce: x.nonce,
			ResourceNames: sortedKeys(x.names),
			ErrorDetail:   detail,
		}
	}
	req := &discoveryv3.DeltaDiscoveryRequest{TypeUrl: t.URL(), ResponseNonce: x.nonce, ErrorDetail: detail,
		ResourceNamesSubscribe: sortedKeys(x.added), ResourceNamesUnsubscribe: sortedKeys(x.removed)}
	if !x.greeted {
		req.ResourceNamesSubscribe, req.ResourceNamesUnsubscribe, req.InitialResourceVersions = sortedKeys(
			x.names,
		), nil, x.versions
	}
	clear(x.added)
	clear(x.removed)
	return req
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

type delivery struct{ name, text, version string }

func (m *model) receive(b []byte) {
	var url, nonce, version string
	var puts []delivery
	var removed []string
	if m.delta {
		var res discoveryv3.DeltaDiscoveryResponse
		must(proto.Unmarshal(b, &res))
		url, nonce, removed = res.GetTypeUrl(), res.GetNonce(), res.GetRemovedResources()
		for _, r := range res.GetResources() {
			_, text := unfake(r.GetResource().GetValue())
			puts = append(puts, delivery{r.GetName(), text, r.GetVersion()})
		}
	} else {
		var res discoveryv3.DiscoveryResponse
		must(proto.Unmarshal(b, &res))
		url, nonce, version = res.GetTypeUrl(), res.GetNonce(), res.GetVersionInfo()
		for _, r := range res.GetResources() {
			name, text := unfake(r.GetValue())
			puts = append(puts, delivery{name, text, ""})
		}
	}
	t, _ := typeOf([]byte(url))
	if !m.delta && t.wildcard() {
		removed = slices.DeleteFunc(sortedKeys(m.has[t]), func(name string) bool {
			return slices.ContainsFunc(puts, func(d delivery) bool { return d.name == name })
		})
	}
	m.received[t] += len(puts)
	m.apply(t, puts, removed, version)
	m.followScopes()
	m.followListeners()
	m.muxes[t].nonce, m.muxes[t].pending = nonce, true
	m.flush()
}

// followScopes watches the tables that a scope names. One that stays named through a response is kept.
func (m *model) followScopes() {
	named := map[string]bool{}
	for scope, table := range m.has[Scope] {
		named[cmp.Or(table, scope)] = true
	}
	for _, table := range sortedKeys(m.muxes[Table].names) {
		if !named[table] {
			m.unwatch(Table, table)
		}
	}
	for _, table := range sortedKeys(named) {
		if !m.muxes[Table].names[table] {
			m.watch(Table, table)
		}
	}
}

// followListeners watches the forwarders that a listener names. It goes on watching others until drain.
func (m *model) followListeners() {
	for _, name := range forwardersOf(m.has[Listener]) {
		if !m.muxes[Forwarder].names[name] {
			m.watch(Forwarder, name)
		}
	}
}

// drain ends the filter chains that listeners have lost.
func (m *model) drain() {
	for _, name := range sortedKeys(m.muxes[Forwarder].names) {
		if !slices.Contains(forwardersOf(m.has[Listener]), name) {
			m.unwatch(Forwarder, name)
		}
	}
	m.flush()
}

// routed reports whether a host has a scope, and that scope its table.
func (m *model) routed(host string) bool {
	table, scoped := m.has[Scope][host]
	_, loaded := m.has[Table][cmp.Or(table, host)]
	return scoped && loaded
}

func (m *model) apply(t Type, puts []delivery, removed []string, version string) {
	x := &m.muxes[t]
	puts = slices.DeleteFunc(puts, func(d delivery) bool { return !t.wildcard() && !x.names[d.name] })
	for _, name := range removed {
		delete(x.versions, name)
		m.remove(t, name)
	}
	for _, d := range puts {
		if !strings.Contains(d.text, "bad") {
			m.put(t, d)
			x.unrecorded[d.name] = true
		} else if x.reason = "cannot take " + d.name; !t.wildcard() {
			break
		}
	}
	if x.reason != "" {
		return
	}
	x.version = version
	for _, d := range puts {
		x.versions[d.name] = d.version
		delete(x.unrecorded, d.name)
	}
}

func (m *model) put(t Type, d delivery) {
	old, had := m.has[t][d.name]
	switch {
	case t == Cluster && !had:
		m.warming[d.name] = true
		m.watch(Endpoints, d.name)
	case t == Cluster && old != d.text:
		m.warming[d.name] = true
	case t == Endpoints:
		m.warm(d.name)
	case t == Forwarder:
		m.closed[d.name] = len(m.has[Listener]) == 0
	case t == Listener && !m.muxes[Scope].watched:
		m.muxes[Scope].watched, m.muxes[Scope].pending = true, true
	case t == Scope && len(m.has[Listener]) == 0:
		return // Nobody is watching.
	}
	m.has[t][d.name] = d.text
}

func (m *model) warm(cluster string) {
	delete(m.warming, cluster)
	m.active[cluster] = true
}

func (m *model) remove(t Type, name string) {
	if _, had := m.has[t][name]; !had {
		return
	}
	delete(m.has[t], name)
	delete(m.muxes[t].unrecorded, name)
	switch {
	case t == Cluster:
		delete(m.warming, name)
		delete(m.active, name)
		m.unwatch(Endpoints, name)
	case t == Listener && len(m.has[Listener]) == 0:
		for _, scope := range sortedKeys(m.has[Scope]) {
			m.remove(Scope, scope)
		}
		for forwarder := range m.has[Forwarder] {
			m.closed[forwarder] = true
		}
	}
}
