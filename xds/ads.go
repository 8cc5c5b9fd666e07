package xds

import (
	"errors"
	"io"
	"math/rand/v2"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ads joins gRPC streams to proxies.
type ads struct{ *Server }

func (a ads) StreamAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	return a.serve(stream, &sotwFields)
}

func (a ads) DeltaAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return a.serve(stream, &deltaFields)
}

func (a ads) serve(stream grpc.ServerStream, fields *requestFields) error {
	link := linkOf(stream.Context())
	defer link.pass.leave()
	req := &request{fields: fields}
	if err := stream.RecvMsg(req); err != nil {
		return err
	}
	// Only the first request says who this is: a later one cannot change gateway.
	id, gateway := pair(req.node)
	if err := a.admit(stream.Context(), string(id), string(gateway)); err != nil {
		if errors.Is(err, errNotReady) {
			a.knocked(node{string(gateway), string(id)})
		}
		return err
	}
	p := newProxy(&a.options, string(id), fields == &deltaFields, time.Now())
	p.link = link
	p.address = p.link.RemoteAddr().String()
	g := a.lock(string(gateway))
	p.gateway = g
	g.attach(p)
	unknown := g.mode == Unknown
	g.mu.Unlock()
	if unknown {
		a.options.Log.Warn("a proxy names a gateway that does not exist, and gets no config", zap.String("proxy", p.id), zap.String("gateway", g.name))
	}
	a.options.Log.Info("proxy connected", zap.String("proxy", p.id), zap.String("gateway", g.name), zap.String("address", p.address))

	// Reading has a goroutine of its own, as sending blocks when the proxy is slow.
	ended := make(chan error, 1)
	go func() { ended <- a.read(stream, p, req) }()
	err := write(stream, p, ended)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func newProxy(options *Options, id string, delta bool, now time.Time) *proxy {
	// Envoy may repeat a nonce from its last stream, which must not pass for an ACK on this one.
	return &proxy{options: options, id: id, delta: delta, since: now, wake: make(chan struct{}, 1), resuming: true, nonce: rand.Uint64()}
}

// read handles req and all later requests. The proxy leaves the ledger only here, after the last of them.
func (a ads) read(stream grpc.ServerStream, p *proxy, req *request) (err error) {
	g := p.gateway
	endTurn := func() {}
	for first := true; err == nil; first = false {
		if req.known {
			if req.typ == Cluster {
				a.clustersChanged(node{g.name, p.id})
			}
			g.mu.Lock()
			err = p.receive(req, time.Now())
			p.wakeIfDue()
			resuming, cost := p.resuming, g.resumeCost()
			g.mu.Unlock()
			req.release()
			if first && resuming {
				p.link.pass.leaveIfLate()
				endTurn = takeTurn(stream.Context(), a.turns, cost, maxTurn)
			} else if !resuming {
				p.link.pass.leave()
				endTurn()
			}
		}
		req.release()
		if err != nil {
			err = status.Error(codes.ResourceExhausted, err.Error())
		} else {
			err = stream.RecvMsg(req)
		}
	}
	endTurn()
	g.mu.Lock()
	if lost := g.detach(p, time.Now()); lost != nil {
		lost.letGo = !a.ready.Load()
	}
	g.mu.Unlock()
	a.tidyLater(node{g.name, p.id})
	a.options.Log.Info("proxy disconnected", zap.String("proxy", p.id), zap.String("gateway", g.name),
		zap.String("address", p.address), zap.NamedError("cause", err))
	return err
}

func write(stream grpc.ServerStream, p *proxy, ended <-chan error) error {
	var timer <-chan time.Time
	for {
		select {
		case err := <-ended:
			return err
		case <-p.wake:
		case <-timer:
		}
		p.gateway.mu.Lock()
		var responses []response
		var again time.Time
		// A detached proxy no longer keeps its slots from being reused.
		if _, attached := p.gateway.proxies[p]; attached {
			responses, again = p.push(time.Now())
		}
		p.gateway.mu.Unlock()
		for _, r := range responses {
			if err := stream.SendMsg(r); err != nil {
				return err
			}
		}
		if timer = nil; !again.IsZero() {
			timer = time.After(time.Until(again))
		}
	}
}
