package lab

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

const requestIDsHeader = "X-Lab-Request-Ids"

// Calls turns backends into a chain of services. Each answers with the versions of the chain from itself on,
// as in "v2 v1 v1", or with 502 if its own call failed. None retries.
type Calls struct {
	// Next has the call that each Rollout's pods make, by the Rollout's name. The last of the chain has none.
	Next map[string]Client
	// Forward names the only headers that are passed on.
	Forward []string
}

// callNext adds what the rest of the chain reports to the headers of the answer.
func (c *Calls) callNext(got Received, answer http.Header) error {
	if c == nil {
		return nil
	}
	id := got.Header.Get("x-request-id")
	answer.Set(requestIDsHeader, id)
	next, ok := c.Next[got.Rollout()]
	if !ok {
		return nil
	}
	for _, name := range c.Forward {
		for _, value := range got.Header.Values(name) {
			next = next.With(name, value)
		}
	}
	resp, err := next.Do()
	if err != nil {
		return err
	}
	if resp.Status != http.StatusOK {
		return fmt.Errorf("%s answered %d: %s", next.host, resp.Status, resp.Body)
	}
	answer.Set(versionHeader, got.Version+" "+resp.Version)
	answer.Set(requestIDsHeader, id+" "+resp.Header.Get(requestIDsHeader))
	return nil
}

// Rollout is the name of the pod's Rollout: the pod's own, less its hash and its random end.
func (r Received) Rollout() string {
	parts := strings.Split(r.Pod, "-")
	return strings.Join(parts[:max(len(parts)-2, 0)], "-")
}

// RequestIDs are those that the services of a chain got, in their order.
func (r Response) RequestIDs() []string { return strings.Fields(r.Header.Get(requestIDsHeader)) }

// Dial connects to a name and port, as a pod's network does.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// DialEnvoy leads every address to this Envoy.
func DialEnvoy(e *Envoy) Dial {
	return func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, e.Addr)
	}
}

// HTTP returns a client that sends GET / to an address such as cart:8080.
func (d Dial) HTTP(t T, address string) Client {
	c := NewClient(t, address, address)
	c.http.Transport.(*http.Transport).DialContext = d
	return c
}

// GRPC returns a client that makes unary calls to an address, over one channel that stays open.
func (d Dial) GRPC(t T, address string) Client {
	t.Helper()
	dial := func(ctx context.Context, address string) (net.Conn, error) { return d(ctx, "tcp", address) }
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithContextDialer(dial),
		grpc.WithDisableRetry(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	c := NewClient(t, address, address).Path("/lab.Sample/Call")
	c.channels = map[string]*grpc.ClientConn{address: conn}
	return c
}
