package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Client sends one kind of request to some proxies in turn. It is a value: With, Path and the like
// return a changed copy.
type Client struct {
	t                  T
	addrs              []string
	host, method, path string
	header             http.Header
	timeout            time.Duration
	http               *http.Client
	channels           map[string]*grpc.ClientConn
	turn               *atomic.Uint64
	// inFlight is read-locked by each request, so a Lock waits for those that have begun.
	inFlight *sync.RWMutex
}

// NewClient returns a client that sends GET / for the host to the addresses.
func NewClient(t T, host string, addrs ...string) Client {
	c := Client{
		t:        t,
		addrs:    addrs,
		host:     host,
		path:     "/",
		header:   http.Header{},
		turn:     new(atomic.Uint64),
		inFlight: new(sync.RWMutex),
	}
	c.http = &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(c.http.CloseIdleConnections)
	return c
}

// With adds a header.
func (c Client) With(name, value string) Client {
	c.header = c.header.Clone()
	c.header.Add(name, value)
	return c
}

// Canary adds the header that the [Header] step matches.
func (c Client) Canary() Client { return c.With("x-canary", "yes") }

// Host sets the host.
func (c Client) Host(host string) Client { c.host = host; return c }

// Path sets the path and query.
func (c Client) Path(path string) Client { c.path = path; return c }

// Method sets the method.
func (c Client) Method(method string) Client { c.method = method; return c }

// Timeout makes the client give up sooner than after [Patience].
func (c Client) Timeout(d time.Duration) Client { c.timeout = d; return c }

// Via sends to one Envoy alone.
func (c Client) Via(e *Envoy) Client { c.addrs = []string{e.Addr}; return c }

// HTTP2 sends over HTTP/2 without TLS.
func (c Client) HTTP2() Client {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetUnencryptedHTTP2(true)
	c.http = &http.Client{Transport: transport, CheckRedirect: c.http.CheckRedirect}
	c.t.Cleanup(c.http.CloseIdleConnections)
	return c
}

// GRPC makes unary calls instead, over one channel per proxy that stays open. The path is the method.
func (c Client) GRPC() Client {
	c.t.Helper()
	if c.path == "/" {
		c.path = "/lab.Sample/Call"
	}
	c.channels = map[string]*grpc.ClientConn{}
	for _, addr := range c.addrs {
		conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithAuthority(c.host), grpc.WithNoProxy(),
			grpc.WithDisableRetry(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(c.t, err)
		c.t.Cleanup(func() { _ = conn.Close() })
		c.channels[addr] = conn
	}
	return c
}

func (c Client) String() string {
	return fmt.Sprintf("%s %s%s %v", cmp.Or(c.method, "GET"), c.host, c.path, c.header)
}

func (c Client) next() string { return c.addrs[c.turn.Add(1)%uint64(len(c.addrs))] }

// Response is an answer.
type Response struct {
	Status int
	Header http.Header
	Body   string
	// Version and Pod are empty if Envoy itself answered.
	Version, Pod string
}

// Received is the request as the backend saw it.
func (r Response) Received() (got Received) {
	_ = json.Unmarshal([]byte(r.Body), &got)
	return got
}

// Do sends one request. Any goroutine may call it.
func (c Client) Do() (Response, error) {
	c.inFlight.RLock()
	defer c.inFlight.RUnlock()
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(c.timeout, Patience))
	defer cancel()
	if c.channels != nil {
		return c.call(ctx)
	}
	// A body that cannot be rewound keeps net/http from hiding a broken connection behind a retry.
	resp, err := c.send(ctx, noReplay{})
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	return read(resp)
}

type noReplay struct{}

func (noReplay) Read([]byte) (int, error) { return 0, io.EOF }

// Send sends one request, which must get an answer of some status.
func (c Client) Send() Response {
	c.t.Helper()
	resp, err := c.Do()
	must(c.t, err)
	return resp
}

func (c Client) send(ctx context.Context, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, c.method, "http://"+c.next()+c.path, body)
	if err != nil {
		return nil, err
	}
	req.Host = c.host
	req.Header = c.header.Clone()
	return c.http.Do(req)
}

func read(resp *http.Response) (Response, error) {
	body, err := io.ReadAll(resp.Body)
	return Response{
		Status:  resp.StatusCode,
		Header:  resp.Header,
		Body:    string(body),
		Version: resp.Header.Get(versionHeader),
		Pod:     resp.Header.Get(podHeader),
	}, err
}

func (c Client) call(ctx context.Context) (Response, error) {
	for name := range c.header {
		ctx = metadata.AppendToOutgoingContext(ctx, name, c.header.Get(name))
	}
	var md metadata.MD
	channel := c.channels[c.next()]
	if err := channel.Invoke(ctx, c.path, new(emptypb.Empty), new(emptypb.Empty), grpc.Header(&md)); err != nil {
		return Response{}, err
	}
	header := http.Header{}
	for name, values := range md {
		header[http.CanonicalHeaderKey(name)] = values
	}
	return Response{
		Status:  http.StatusOK,
		Header:  header,
		Version: header.Get(versionHeader),
		Pod:     header.Get(podHeader),
	}, nil
}

// Begin sends a request that has reached its backend when Begin returns, and stays in flight until
// finish is called. That must end well.
func (c Client) Begin() (finish func() Response) {
	c.t.Helper()
	body, upload := io.Pipe()
	c.t.Cleanup(func() { _ = upload.Close() })
	held := c.Method(http.MethodPost).With(holdHeader, "true")
	resp, err := held.send(context.Background(), body) //nolint:bodyclose // finish does
	must(c.t, err)
	return func() Response {
		c.t.Helper()
		defer resp.Body.Close()
		_ = upload.Close()
		r, err := read(resp)
		if err != nil || r.Status != http.StatusOK || r.Received().Pod == "" {
			c.t.Fatalf("a request in flight ended with %d %q, %v", r.Status, r.Body, err)
		}
		return r
	}
}

// WebSocket opens one. Each call of ask sends a message, and returns the version that answers.
func (c Client) WebSocket() (ask func() (string, error)) {
	c.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	c.t.Cleanup(cancel)
	options := &websocket.DialOptions{HTTPClient: c.http, Host: c.host, HTTPHeader: c.header}
	conn, _, err := websocket.Dial(ctx, "ws://"+c.next()+c.path, options) //nolint:bodyclose // the connection owns it
	must(c.t, err)
	c.t.Cleanup(func() { _ = conn.CloseNow() })
	return func() (string, error) {
		ctx, cancel := context.WithTimeout(ctx, Patience)
		defer cancel()
		if err := conn.Write(ctx, websocket.MessageText, []byte("version?")); err != nil {
			return "", err
		}
		_, version, err := conn.Read(ctx)
		return string(version), err
	}
}
