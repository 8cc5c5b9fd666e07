package xds

import (
	"errors"
	"io"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ads is Envoy's aggregated discovery service. It makes a proxy of each stream.
type ads struct{ *Server }

type (
	sotwStream  = discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer
	deltaStream = discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer
)

func (a ads) StreamAggregatedResources(stream sotwStream) error { return a.serve(stream, &sotwFields) }

func (a ads) DeltaAggregatedResources(stream deltaStream) error { return a.serve(stream, &deltaFields) }

// serve runs one stream until it ends.
func (a ads) serve(stream grpc.ServerStream, fields *requestFields) error {
	conn := connectionOf(stream.Context())
	defer conn.ticket.leave()
	req := &request{fields: fields}
	if err := stream.RecvMsg(req); err != nil {
		return err
	}
	// Only the first request says who this is: a later one cannot change gateway.
	from := parseNode(req.node)
	if err := a.admit(stream.Context(), from); err != nil {
		if errors.Is(err, errNotReady) {
			a.extendGrace(from)
		}
		return err
	}
	p := a.connect(from, conn, fields == &deltaFields)

	// The reader has a goroutine of its own, as the writer blocks when the proxy is slow.
	ended := make(chan error, 1)
	go func() {
		err := a.read(stream, p, req)
		// The proxy is detached only here, so that none of its requests is handled afterwards.
		a.disconnect(p, err)
		ended <- err
	}()
	err := write(stream, p, ended)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// connect attaches a new proxy to its gateway.
func (a ads) connect(from node, conn *connection, delta bool) *proxy {
	p := newProxy(&a.options, from.id, delta, time.Now())
	p.conn = conn
	p.address = conn.RemoteAddr().String()

	g := a.lockGateway(from.gateway)
	p.gateway = g
	g.attach(p)
	unknown := g.mode == Unknown
	g.mu.Unlock()

	if unknown {
		a.options.Log.Warn("a proxy names a gateway that does not exist, and gets no config",
			zap.String("proxy", p.id), zap.String("gateway", g.name))
	}
	a.options.Log.Info("proxy connected",
		zap.String("proxy", p.id), zap.String("gateway", g.name), zap.String("address", p.address))
	return p
}

// write is the stream's writer. It sends what push returns, each time that it is woken.
func write(stream grpc.ServerStream, p *proxy, ended <-chan error) error {
	var retry <-chan time.Time
	for {
		select {
		case err := <-ended:
			return err
		case <-p.wake:
		case <-retry:
		}

		var responses []response
		var retryAt time.Time
		p.gateway.mu.Lock()
		// Once a proxy is detached, its slot ids may be reused for other resources.
		if _, attached := p.gateway.proxies[p]; attached {
			responses, retryAt = p.push(time.Now())
		}
		p.gateway.mu.Unlock()

		for _, r := range responses {
			if err := stream.SendMsg(r); err != nil {
				return err
			}
		}
		retry = nil
		if !retryAt.IsZero() {
			retry = time.After(time.Until(retryAt))
		}
	}
}

// read is the stream's reader. It handles req and all later requests, and returns why the stream ended.
func (a ads) read(stream grpc.ServerStream, p *proxy, req *request) error {
	releaseBudget := func() {}
	defer func() { releaseBudget() }()
	for first := true; ; first = false {
		if req.knownType {
			resuming, cost, err := a.handle(p, req)
			req.release()
			// A resuming proxy has more long requests to come. They are read only within the resume budget.
			if !resuming {
				p.conn.ticket.leave()
				releaseBudget()
			} else if first {
				p.conn.ticket.leaveIfLate()
				releaseBudget = acquireFor(stream.Context(), a.resumeBudget, cost, maxResumeTime)
			}
			if err != nil {
				return status.Error(codes.ResourceExhausted, err.Error())
			}
		} else {
			req.release()
		}
		if err := stream.RecvMsg(req); err != nil {
			return err
		}
	}
}

// handle records one request. It also says whether the proxy is still resuming, and at what cost to the budget.
func (a ads) handle(p *proxy, req *request) (resuming bool, cost int64, err error) {
	g := p.gateway
	g.mu.Lock()
	defer g.mu.Unlock()
	err = p.receive(req, time.Now())
	p.wakeIfDue()
	return p.resuming, g.resumeCost(), err
}

// disconnect turns a proxy into a lost one.
func (a ads) disconnect(p *proxy, cause error) {
	g := p.gateway
	g.mu.Lock()
	if lost := g.detach(p, time.Now()); lost != nil {
		lost.letGo = !a.ready.Load()
	}
	g.mu.Unlock()
	a.forgetAfterGrace(p.node())
	a.options.Log.Info("proxy disconnected", zap.String("proxy", p.id), zap.String("gateway", g.name),
		zap.String("address", p.address), zap.NamedError("cause", cause))
}
