package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Client asks all replicas at once. It is safe for concurrent use.
type Client struct {
	services []service
	token    *Token
	lookup   func(ctx context.Context, host string) ([]string, error)
}

// NewClient dials nothing. With no caFile, HTTPS trusts the system's roots.
func NewClient(urls []string, token *Token, caFile string) (*Client, error) {
	if _, err := loadRoots(caFile); err != nil {
		return nil, err
	}
	c := &Client{token: token, lookup: net.DefaultResolver.LookupHost}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil || !isServiceURL(u) {
			return nil, fmt.Errorf("%q is not a URL such as http://HOST:PORT or https://HOST:PORT", text)
		}
		c.services = append(c.services, service{url: u, transport: newTransport(u.Hostname(), caFile)})
	}
	return c, nil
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

// Wait puts the question to every address. Those in skip fail at once with ErrTimeout.
func (c *Client) Wait(ctx context.Context, q Question, skip []string) []Reply[Answer] {
	req := request{method: waitRoute.method(), path: waitRoute.pathFor(q.ID), query: q.query()}
	return sendToAll[Answer](ctx, c, req, skip)
}

// Proxies asks every address for its own proxies, and for the Rollouts that are short of pods.
func (c *Client) Proxies(ctx context.Context) []Reply[ProxyList] {
	query := url.Values{localParam: {"true"}, shortParam: {"true"}}
	req := request{method: proxiesRoute.method(), path: proxiesRoute.Path(), query: query}
	return sendToAll[ProxyList](ctx, c, req, nil)
}

// PutNotice gives a Notice to every address but those in skip. A replica that misses it only reports less.
func (c *Client) PutNotice(ctx context.Context, id input.ID, notice gate.Notice, skip []string) {
	body, _ := json.Marshal(notice) // It is plain data.
	req := request{method: noticeRoute.method(), path: noticeRoute.pathFor(id), body: body}
	sendToAll[struct{}](ctx, c, req, skip)
}

// Report merges what all replicas and their peers know. It fails if none answers.
func (c *Client) Report(ctx context.Context) (Report, error) {
	replies := Gather[Report](ctx, c, rolloutsRoute.Path(), url.Values{talliesParam: {"true"}})
	var failures []string
	for _, reply := range replies {
		if reply.Err == nil {
			return merge(reportsOf(replies)).withoutTallies(), nil
		}
		failures = append(failures, fmt.Sprintf("%s: %v", reply.Address, reply.Err))
	}
	return Report{}, fmt.Errorf("no replica answered: %s", strings.Join(failures, "; "))
}

// Gather gets a path from every address of every URL, until ctx ends. A replica that has
// several addresses is listed once.
func Gather[T any](ctx context.Context, c *Client, path string, query url.Values) []Reply[T] {
	return oncePerReplica(sendToAll[T](ctx, c, request{method: http.MethodGet, path: path, query: query}, nil))
}

func oncePerReplica[T any](replies []Reply[T]) []Reply[T] {
	seen := map[string]bool{}
	return slices.DeleteFunc(replies, func(r Reply[T]) bool {
		again := seen[r.Replica]
		seen[r.Replica] = r.Replica != ""
		return again
	})
}

// sendToAll sends a request to all addresses at once, and returns their replies, sorted by address.
func sendToAll[T any](ctx context.Context, c *Client, req request, skip []string) []Reply[T] {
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
	for _, s := range c.services {
		wg.Go(func() {
			addresses, err := c.resolve(ctx, s.url)
			if err != nil {
				add(Reply[T]{Address: s.url.Host, Err: err})
			}
			for _, address := range addresses {
				wg.Go(func() {
					reply := Reply[T]{Address: address, Err: ErrTimeout}
					if !slices.Contains(skip, address) {
						reply.Replica, reply.Err = c.send(ctx, s, address, req, &reply.Value)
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
