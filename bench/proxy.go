package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"
	"unique"

	"github.com/cespare/xxhash/v2"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

// text is interned, so that a thousand proxies hold each name once.
type text = unique.Handle[string]

func intern(b []byte) text { return unique.Make(string(b)) }

// proxy subscribes and acknowledges as Envoy does. It asks for clusters, then their endpoints, and only
// then for listeners, scopes and tables. It withholds the ACK of clusters while one waits for its
// endpoints, and tells a new stream what it holds.
type proxy struct {
	fleet  *fleet
	node   []byte
	stream grpc.ClientStream
	// introduced says that the stream has had the node, which only its first request carries.
	introduced bool
	// unacknowledged says that the ACK of the clusters is being withheld.
	unacknowledged bool
	// mu guards the names of the clusters against the load reporter.
	mu   sync.Mutex
	subs [numTypes]subscription
	// tables maps a listener or a scope to the table that it names.
	tables map[text]text

	// round is that of the fleet's goal; changed holds what has changed since it began.
	round   int
	changed map[text]bool
	reached bool
}

type subscription struct {
	started, answered bool
	version, nonce    string
	// held maps a name to its version. Names that were asked for and have not come are there too, with none.
	held    map[text]text
	missing int
}

func newProxy(f *fleet, id string) *proxy {
	p := &proxy{fleet: f, node: appendField(appendField(nil, 1, id), 2, lab.DefaultGateway), tables: map[text]text{}}
	for t := range p.subs {
		p.subs[t].held = map[text]text{}
	}
	return p
}

// run keeps a stream open until ctx ends. Its waits between tries are those of the bootstrap.
func (p *proxy) run(ctx context.Context) {
	const firstBackoff = 100 * time.Millisecond
	for backoff := firstBackoff; ctx.Err() == nil; backoff = min(2*backoff, time.Second) {
		if p.session(ctx) {
			backoff = firstBackoff
		}
		select {
		case <-ctx.Done():
		case <-time.After(rand.N(backoff)):
		}
	}
}

func dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	// A reset leaves no port in TIME_WAIT, and 10,000 proxies have few to spare.
	return conn, conn.(*net.TCPConn).SetLinger(0)
}

func connection(server string) (*grpc.ClientConn, error) {
	// Envoy's windows are large and fixed too.
	return grpc.NewClient(
		"passthrough:///"+server,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(dial),
		grpc.WithStaticStreamWindowSize(16<<20),
		grpc.WithStaticConnWindowSize(24<<20),
		grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(1<<30)),
	)
}

// session serves one connection, and reports whether the server answered on it.
func (p *proxy) session(ctx context.Context) (answered bool) {
	conn, err := connection(p.fleet.Server)
	if err != nil {
		return false
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	bothWays := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	p.stream, err = conn.NewStream(ctx, bothWays, p.fleet.protocol().method)
	if err != nil {
		return false
	}
	p.introduced = false
	p.unacknowledged = false
	p.subs[xds.Cluster].started = true
	for t := range numTypes {
		if sub := &p.subs[t]; sub.started {
			sub.answered = false
			sub.nonce = ""
			p.open(t)
		}
	}
	for {
		var buffer mem.Buffer
		if p.stream.RecvMsg(&buffer) != nil {
			return answered
		}
		answered = true
		if err := p.receive(buffer.ReadOnlyData()); err != nil {
			p.fleet.fail(err)
		}
		buffer.Free()
	}
}

func named(t xds.Type) bool { return t == xds.Endpoints || t == xds.Table }

// open sends the first request of a type on this stream.
func (p *proxy) open(t xds.Type) {
	sub := &p.subs[t]
	sub.started = true
	var b, entry []byte
	for name, version := range sub.held {
		if !p.fleet.SotW && named(t) {
			b = appendField(b, delta.subscribe, name.Value())
		}
		if !p.fleet.SotW && version != (text{}) {
			entry = appendField(appendField(entry[:0], 1, name.Value()), 2, version.Value())
			b = appendField(b, delta.versions, entry)
		}
	}
	p.send(t, b, false)
}

// send completes a request. A state-of-the-world one always repeats the nonce, the version and every name.
func (p *proxy) send(t xds.Type, b []byte, ack bool) {
	sub := &p.subs[t]
	numbers := p.fleet.protocol()
	if p.fleet.SotW {
		b = appendField(nil, sotw.version, sub.version)
		if named(t) {
			for name := range sub.held {
				b = appendField(b, sotw.subscribe, name.Value())
			}
		}
	}
	if ack || p.fleet.SotW {
		b = appendField(b, numbers.nonce, sub.nonce)
	}
	b = appendField(b, numbers.typeURL, t.URL())
	request := mem.BufferSlice{mem.SliceBuffer(b)}
	if !p.introduced {
		p.introduced = true
		request = p.withNode(numbers.node, b)
	}
	_ = p.stream.SendMsg(request) // The next receive reports a broken stream.
}

// withNode puts the node before the rest of a message. All proxies share the bytes of its extensions.
func (p *proxy) withNode(number protowire.Number, rest []byte) mem.BufferSlice {
	head := protowire.AppendTag(nil, number, protowire.BytesType)
	head = protowire.AppendVarint(head, uint64(len(p.node)+len(p.fleet.node)))
	head = append(head, p.node...)
	return mem.BufferSlice{mem.SliceBuffer(head), mem.SliceBuffer(p.fleet.node), mem.SliceBuffer(rest)}
}

func (p *proxy) receive(raw []byte) error {
	r := parseResponse(raw)
	goal := p.fleet.goal.Load()
	if p.round != goal.round {
		p.round = goal.round
		p.reached = false
		clear(p.changed)
	}
	sub := &p.subs[r.typ]
	sub.answered = true
	sub.version = r.version
	sub.nonce = r.nonce
	p.fleet.count(r.typ, len(raw), len(r.resources))
	if err := p.store(r, goal); err != nil {
		return err
	}

	endpoints := &p.subs[xds.Endpoints]
	switch r.typ {
	case xds.Cluster:
		p.want(xds.Endpoints, p.subs[xds.Cluster].held, func(name, _ text) text { return name })
		p.unacknowledged = true
	case xds.Listener, xds.Scope:
		p.want(xds.Table, p.tables, func(_, table text) text { return table })
		fallthrough
	default:
		p.send(r.typ, nil, true)
	}
	// While it starts, Envoy sends this ACK at once, and waits for the endpoints before it asks for listeners.
	if p.unacknowledged && (endpoints.missing == 0 || !p.subs[xds.Listener].started) {
		p.unacknowledged = false
		p.send(xds.Cluster, nil, true)
	}
	if !p.subs[xds.Listener].started && p.subs[xds.Cluster].answered && endpoints.missing == 0 {
		p.open(xds.Listener)
	}

	if !p.reached && p.meets(goal) {
		p.reached = true
		goal.reach()
	}
	return nil
}

// meets reports whether the proxy has had the goal's changes or, if it names none, has all its config.
func (p *proxy) meets(goal *goal) bool {
	if goal.Changes == 0 {
		return p.synced()
	}
	return len(p.changed) >= goal.Changes
}

// store takes in the resources of a response.
func (p *proxy) store(r response, goal *goal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	sub := &p.subs[r.typ]
	old := sub.held
	if p.fleet.SotW && !named(r.typ) {
		sub.held = make(map[text]text, len(old))
	}
	for _, resource := range r.resources {
		var body []byte
		var version text
		if p.fleet.SotW {
			body = field(resource, 2)
			version = unique.Make(strconv.FormatUint(xxhash.Sum64(body), 36))
		} else {
			body = field(field(resource, 2), 2)
			version = intern(field(resource, 1))
		}
		// Each of the five types has its name first.
		name := intern(field(body, 1))
		before, wanted := old[name]
		if wanted && before == (text{}) {
			sub.missing--
		}
		if wanted || !named(r.typ) {
			sub.held[name] = version
		}
		if before != version && r.typ == goal.Type && goal.Changes > 0 {
			if p.changed == nil {
				p.changed = map[text]bool{}
			}
			p.changed[name] = true
			goal.sample(body)
		}
		switch r.typ {
		case xds.Scope:
			p.tables[name] = intern(field(body, 2))
		case xds.Listener:
			if err := p.listen(name, body); err != nil {
				return err
			}
		}
	}
	if named(r.typ) {
		return nil
	}
	for _, name := range r.removed {
		delete(sub.held, intern(name))
		delete(p.tables, intern(name))
	}
	if p.fleet.SotW {
		for name := range old {
			if _, kept := sub.held[name]; !kept {
				delete(p.tables, name)
			}
		}
	}
	return nil
}

// listen follows a listener to its scopes, or to its one table.
func (p *proxy) listen(name text, body []byte) error {
	var listener listenerv3.Listener
	var manager hcmv3.HttpConnectionManager
	if err := proto.Unmarshal(body, &listener); err != nil {
		return err
	}
	if len(listener.FilterChains) == 0 || len(listener.FilterChains[0].Filters) == 0 {
		return errors.New("a listener has no filter")
	}
	if err := managerOf(&listener).UnmarshalTo(&manager); err != nil {
		return err
	}
	if rds := manager.GetRds(); rds != nil {
		p.tables[name] = unique.Make(rds.RouteConfigName)
	} else if !p.subs[xds.Scope].started {
		p.open(xds.Scope)
	}
	return nil
}

// want makes the subscription of a named type equal to the names that from refers to.
func (p *proxy) want(t xds.Type, from map[text]text, refers func(key, value text) text) {
	sub := &p.subs[t]
	var b []byte
	wanted := make(map[text]text, len(from))
	for key, value := range from {
		name := refers(key, value)
		if _, twice := wanted[name]; twice {
			continue
		}
		version, had := sub.held[name]
		wanted[name] = version
		if !had {
			b = appendField(b, delta.subscribe, name.Value())
			sub.missing++
		}
	}
	for name, version := range sub.held {
		if _, kept := wanted[name]; !kept {
			b = appendField(b, delta.unsubscribe, name.Value())
			if version == (text{}) {
				sub.missing--
			}
		}
	}
	sub.held = wanted
	if len(b) > 0 {
		sub.started = true
		p.send(t, b, false)
	}
}

// synced reports whether the proxy has all that it asked for. A delta server need not answer for
// tables that are up to date.
func (p *proxy) synced() bool {
	for t := range numTypes {
		sub := &p.subs[t]
		answerDue := p.fleet.SotW || t != xds.Table
		unanswered := sub.started && !sub.answered && answerDue
		if sub.missing > 0 || unanswered {
			return false
		}
	}
	return p.subs[xds.Listener].started
}
