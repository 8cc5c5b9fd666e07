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
	"strings"
	"time"
)

// maxAnswer bounds the body that is read from one replica, in bytes.
const maxAnswer = 256 << 20

// service is one URL of the admin API. Its host may resolve to many replicas, as that of a headless Service does.
type service struct {
	url       *url.URL
	transport *http.Transport
}

// request is what is sent to each address.
type request struct {
	method, path string
	query        url.Values
	body         []byte
}

func isServiceURL(u *url.URL) bool {
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Hostname() != "" && u.User == nil && u.RawQuery == ""
}

// newTransport checks certificates against serverName, although requests go to an address.
func newTransport(serverName, caFile string) *http.Transport {
	return &http.Transport{
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Minute,
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			// The CA is read for each connection, as it may have been renewed.
			pool, err := loadRoots(caFile)
			if err != nil {
				return nil, err
			}
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			dialer := tls.Dialer{Config: &tls.Config{ServerName: serverName, RootCAs: pool}}
			return dialer.DialContext(ctx, network, address)
		},
	}
}

// loadRoots returns nil, which means the system's roots, if there is no caFile.
func loadRoots(caFile string) (*x509.CertPool, error) {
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

// resolve lists the addresses of a URL's host, each as HOST:PORT.
func (c *Client) resolve(ctx context.Context, u *url.URL) ([]string, error) {
	hosts := []string{u.Hostname()}
	// The two addresses of localhost are one replica, which may listen on only one of them.
	if hosts[0] != "localhost" {
		var err error
		hosts, err = c.lookup(ctx, u.Hostname())
		if err != nil {
			return nil, bareCause(err)
		}
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	var addresses []string
	for _, host := range hosts {
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	return addresses, nil
}

// send decodes one address's answer into value, and returns the ID of the replica that gave it.
// It follows no redirect and uses no proxy, so the token goes only where it was meant to.
func (c *Client) send(ctx context.Context, s service, address string, r request, value any) (string, error) {
	u := url.URL{
		Scheme:   s.url.Scheme,
		Host:     address,
		Path:     strings.TrimSuffix(s.url.Path, "/") + r.path,
		RawQuery: r.query.Encode(),
	}
	req, err := http.NewRequestWithContext(ctx, r.method, u.String(), bytes.NewReader(r.body))
	if err != nil {
		return "", err
	}
	req.Host = s.url.Host
	if c.token != nil {
		req.Header.Set("Authorization", "Bearer "+c.token.Current())
	}
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return "", bareCause(err)
	}
	defer resp.Body.Close()
	return resp.Header.Get(replicaHeader), decodeAnswer(resp, value)
}

func decodeAnswer(resp *http.Response, value any) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return bareCause(err)
	}
	if resp.Header.Get(replicaHeader) == "" {
		return fmt.Errorf("the answer (%s) is not from the admin API of rollout-xds; check the port, and http or https",
			resp.Status)
	}
	if resp.StatusCode != http.StatusOK {
		var failure errorBody
		_ = json.Unmarshal(body, &failure) // the status will do if it is not JSON
		return errors.New(cmp.Or(failure.Error, resp.Status))
	}
	if err := json.Unmarshal(body, value); err != nil {
		return fmt.Errorf("bad answer: %w", err)
	}
	return nil
}

// bareCause drops the ephemeral ports from an error, so that one cause always reads the same.
func bareCause(err error) error {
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
