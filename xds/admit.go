package xds

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// GatewayURI is the URI SAN that lets a certificate's holder be a proxy of this gateway.
func GatewayURI(gateway string) string { return "spiffe://rollout-xds/gateway/" + gateway }

var errNotReady = status.Error(codes.Unavailable, "this replica is not in step with the API server")

// admit decides whether a stream of any kind may start. One that may not is not added to the
// ledger, and so cannot hold a step.
func (s *Server) admit(ctx context.Context, n node) error {
	switch {
	case n.id == "" || n.gateway == "":
		return status.Error(codes.InvalidArgument, "the first request needs node.id, and the gateway's name in node.cluster")
	case len(n.id) > maxNodeBytes || len(n.gateway) > maxNodeBytes:
		return status.Errorf(codes.InvalidArgument,
			"node.id or node.cluster is longer than the limit of %d bytes", maxNodeBytes)
	case s.options.TLS != nil && !slices.Contains(certifiedURIs(ctx), GatewayURI(n.gateway)):
		s.options.Log.Warn("refused a proxy whose certificate is not for its gateway",
			zap.String("proxy", n.id), zap.String("gateway", n.gateway))
		return status.Errorf(codes.PermissionDenied, "the client certificate lacks the URI SAN %s", GatewayURI(n.gateway))
	case !s.ready.Load():
		return errNotReady
	}
	return nil
}

// certifiedURIs returns the URI SANs of a stream's client certificate.
func certifiedURIs(ctx context.Context) (uris []string) {
	from, ok := peer.FromContext(ctx)
	if !ok {
		return nil
	}
	leaf := verifiedLeaf(from.AuthInfo)
	if leaf == nil {
		return nil
	}
	for _, uri := range leaf.URIs {
		uris = append(uris, uri.String())
	}
	return uris
}

func verifiedLeaf(auth credentials.AuthInfo) *x509.Certificate {
	if info, ok := auth.(credentials.TLSInfo); ok && len(info.State.VerifiedChains) > 0 {
		return info.State.VerifiedChains[0][0]
	}
	return nil
}

// expiringTLS closes a connection when its client's certificate expires. Ending the stream would
// not do: Envoy would open the next one on the same connection, and never show its renewed certificate.
type expiringTLS struct {
	credentials.TransportCredentials
}

func mutualTLS(config *tls.Config) credentials.TransportCredentials {
	return expiringTLS{credentials.NewTLS(config)}
}

func (c expiringTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, auth, err := c.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	leaf := verifiedLeaf(auth)
	if leaf == nil {
		return nil, nil, errors.Join(errors.New("no verified client certificate"), conn.Close())
	}
	if accepted, ok := raw.(*connection); ok {
		accepted.mustQueue = true
		accepted.certificateExpiry = firstExpiry(auth.(credentials.TLSInfo).State.VerifiedChains[0])
	}
	expiry := time.AfterFunc(time.Until(leaf.NotAfter), func() { _ = raw.Close() })
	return expiringConn{conn, expiry}, auth, nil
}

func firstExpiry(chain []*x509.Certificate) time.Time {
	return slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
}

type expiringConn struct {
	net.Conn
	expiry *time.Timer
}

func (c expiringConn) Close() error {
	c.expiry.Stop()
	return c.Conn.Close()
}
