package admin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout"
)

const maxAnswer = 256 << 20

// Client asks all replicas at once. It is safe for concurrent use.
type Client struct {
	servers []server
	token   *Token
	lookup  func(ctx context.Context, host string) ([]string, error)
}

// server is one URL, whose host may stand for many replicas.
type server struct {
	url       *url.URL
	transport *http.Transport
}

// NewClient dials nothing. With no caFile, HTTPS trusts the system's roots.
func NewClient(urls []string, token *Token, caFile string) (*Client, error) {
	if _, err := roots(caFile); err != nil {
		return nil, err
	}
	c := &Client{token: token, lookup: net.DefaultResolver.LookupHost}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" {
			return nil, fmt.Errorf("%q is not a URL such as http://HOST:PORT or https://HOST:PORT", text)
		}
		c.servers = append(c.servers, server{u, &http.Transport{
			MaxIdleConnsPerHost: 16,
			IdleConnTimeout:     time.Minute,
			// Requests go to an address, but the certificate is for the name. The CA may be renewed.
			DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				pool, err := roots(caFile)
				if err != nil {
					return nil, err
				}
				ctx, cancel := context.WithTimeout(ctx, time.Minute)
				defer cancel()
				dialer := tls.Dialer{Config: &tls.Config{ServerName: u.Hostname(), RootCAs: pool}}
				return dialer.DialContext(ctx, network, address)
			},
		}})
	}
	return c, nil
}

func roots(caFile string) (*x509.CertPool, error) {
	if caFile == "" {
		return nil, nil
	}
	data, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return pool, nil
}

// Reply is one replica's answer, or the failure of one address.
type Reply[T any] struct {
	Address string
	// Replica is the Replica.ID of whoever answered, even with an error.
	Replica string
	Value   T
	Err     error
}

// ErrTimeout is the Err of an address that did not answer in time.
var ErrTimeout = errors.New("no answer in time")

// Gather gets a path from every address of every server, until ctx ends. A replica that has
// several addresses is listed once.
func Gather[T any](ctx context.Context, c *Client, path string, query url.Values) []Reply[T] {
	replies := gather[T](ctx, c, call{http.MethodGet, path, query, nil}, nil)
	seen := map[string]bool{}
	return slices.DeleteFunc(replies, func(r Reply[T]) bool {
		again := seen[r.Replica]
		seen[r.Replica] = r.Replica != ""
		return again
	})
}

// call is a request, to any replica.
type call struct {
	method, path string
	query        url.Values
	body         []byte
}

func gather[T any](ctx context.Context, c *Client, what call, skip []string) []Reply[T] {
	var (
		wg      sync.WaitGroup
		mu      sync.Mutex
		replies []Reply[T]
	)
	add := func(reply Reply[T]) {
		mu.Lock()
		defer mu.Unlock()
		replies = append(replies, reply)
	}
	for _, s := range c.servers {
		wg.Go(func() {
			addresses, err := c.resolve(ctx, s.url)
			if err != nil {
				add(Reply[T]{Address: s.url.Host, Err: err})
			}
			for _, address := range addresses {
				wg.Go(func() {
					reply := Reply[T]{Address: address, Err: ErrTimeout}
					if !slices.Contains(skip, address) {
						reply.Replica, reply.Err = c.do(ctx, s, address, what, &reply.Value)
					}
					add(reply)
				})
			}
		})
	}
	wg.Wait()
	slices.SortFunc(replies, func(a, b Reply[T]) int { return cmp.Compare(a.Address, b.Address) })
	return replies
}

func (c *Client) resolve(ctx context.Context, u *url.URL) ([]string, error) {
	hosts := []string{u.Hostname()}
	// The two addresses of localhost are one replica, which may listen on only one of them.
	if hosts[0] != "localhost" {
		var err error
		if hosts, err = c.lookup(ctx, u.Hostname()); err != nil {
			return nil, plain(err)
		}
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	var addresses []string
	for _, host := range hosts {
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	return addresses, nil
}

// do follows no redirect and uses no proxy, so the token goes only where it was meant to.
func (c *Client) do(ctx context.Context, s server, address string, what call, value any) (replica string, err error) {
	u := url.URL{Scheme: s.url.Scheme, Host: address, Path: strings.TrimSuffix(s.url.Path, "/") + what.path, RawQuery: what.query.Encode()}
	req, err := http.NewRequestWithContext(ctx, what.method, u.String(), bytes.NewReader(what.body))
	if err != nil {
		return "", err
	}
	req.Host = s.url.Host
	if c.token != nil {
		req.Header.Set("Authorization", "Bearer "+c.token.Current())
	}
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return "", plain(err)
	}
	defer resp.Body.Close()
	replica = resp.Header.Get(replicaHeader)
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	var failure errorBody
	switch {
	case err != nil:
		return replica, plain(err)
	case replica == "":
		return "", fmt.Errorf("the answer (%s) is not from the admin API of rollout-xds; check the port, and http or https", resp.Status)
	case resp.StatusCode != http.StatusOK:
		_ = json.Unmarshal(body, &failure) // the status will do if it is not JSON
		return replica, errors.New(cmp.Or(failure.Error, resp.Status))
	}
	if err := json.Unmarshal(body, value); err != nil {
		return replica, fmt.Errorf("bad answer: %w", err)
	}
	return replica, nil
}

// plain drops the ephemeral ports from an error, so that one cause always reads the same.
func plain(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		if dns.IsNotFound {
			return errors.New("no such host")
		}
		return errors.New("the DNS lookup failed")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrTimeout
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// Report merges what all replicas and their peers know. It fails if none answers.
func (c *Client) Report(ctx context.Context) (Report, error) {
	replies := Gather[Report](ctx, c, "/v1/rollouts", nil)
	var failures []string
	for _, reply := range replies {
		if reply.Err == nil {
			return merge(reportsOf(replies)), nil
		}
		failures = append(failures, fmt.Sprintf("%s: %v", reply.Address, reply.Err))
	}
	return Report{}, fmt.Errorf("no replica answered: %s", strings.Join(failures, "; "))
}

// Wait puts the question to every address. Those in skip fail at once with ErrTimeout.
func (c *Client) Wait(ctx context.Context, q Question, skip []string) []Reply[Answer] {
	return gather[Answer](ctx, c, call{http.MethodGet, "/v1/rollouts/" + q.String() + "/wait", q.query(), nil}, skip)
}

// Roll asks every address for its own proxies, and for the Rollouts that are short of pods.
func (c *Client) Roll(ctx context.Context) []Reply[Roll] {
	query := url.Values{localParam: {"true"}, shortParam: {"true"}}
	return gather[Roll](ctx, c, call{http.MethodGet, "/v1/proxies", query, nil}, nil)
}

// Tell gives a Notice to every address but those in skip. A replica that misses it only reports less.
func (c *Client) Tell(ctx context.Context, id rollout.ID, notice gate.Notice, skip []string) {
	body, _ := json.Marshal(notice) // It is plain data.
	gather[struct{}](ctx, c, call{http.MethodPut, "/v1/rollouts/" + id.String() + "/notice", nil, body}, skip)
}
