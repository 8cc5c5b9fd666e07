package lab

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/rollout-xds/rollout-xds/internal/certs"
)

// Mount puts files into a folder as the kubelet does for a Secret: all at once, by swapping a link.
func Mount(t T, dir string, files map[string][]byte) {
	t.Helper()
	version := ".." + rand.Text()
	for name, data := range files {
		WriteFile(t, filepath.Join(dir, version), name, string(data))
	}
	must(t, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
	must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	for name := range files {
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !os.IsExist(err) {
			must(t, err)
		}
	}
}

// WrongCertificates are those that a proxy of the default gateway must be refused with, by name.
func WrongCertificates(t T, ca certs.Pair) map[string]certs.Pair {
	t.Helper()
	issued := func(pair certs.Pair, err error) certs.Pair {
		must(t, err)
		return pair
	}
	tomorrow := time.Now().Add(24 * time.Hour)
	return map[string]certs.Pair{
		"no-certificate":  {},
		"foreign-ca":      issued(certs.IssueGateway(issued(certs.NewAuthority()), DefaultGateway, tomorrow)),
		"expired":         issued(certs.IssueGateway(ca, DefaultGateway, time.Now().Add(-time.Minute))),
		"another-gateway": issued(certs.IssueGateway(ca, "other", tomorrow)),
	}
}

// Ask opens each kind of stream as a proxy of the default gateway, and acknowledges nothing.
// It returns what ended the wait for each first answer, which is nil if one came.
func Ask(t T, address, id string, caCert []byte, pair certs.Pair) map[string]error {
	t.Helper()
	var certificate tls.Certificate
	if pair.Cert != nil {
		var err error
		certificate, err = tls.X509KeyPair(pair.Cert, pair.Key)
		must(t, err)
	}
	// By itself Go would not offer a certificate from a CA that the server does not name.
	config := &tls.Config{
		RootCAs: x509.NewCertPool(),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &certificate, nil
		},
	}
	config.RootCAs.AppendCertsFromPEM(caCert)
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(config)))
	must(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	node := &corev3.Node{Id: id, Cluster: DefaultGateway}
	ads := discoveryv3.NewAggregatedDiscoveryServiceClient(conn)
	loads := loadv3.NewLoadReportingServiceClient(conn)
	return map[string]error{
		"sotw": firstAnswer(ctx, ads.StreamAggregatedResources,
			&discoveryv3.DiscoveryRequest{Node: node, TypeUrl: clusterType}),
		"delta": firstAnswer(ctx, ads.DeltaAggregatedResources,
			&discoveryv3.DeltaDiscoveryRequest{Node: node, TypeUrl: clusterType}),
		"load":  firstAnswer(ctx, loads.StreamLoadStats, &loadv3.LoadStatsRequest{Node: node}),
		"tries": reportNoTries(ctx, accesslogv3.NewAccessLogServiceClient(conn), node),
	}
}

// reportNoTries ends its stream, as that service answers only then.
func reportNoTries(ctx context.Context, client accesslogv3.AccessLogServiceClient, node *corev3.Node) error {
	stream, err := client.StreamAccessLogs(ctx)
	if err != nil {
		return err
	}
	identifier := &accesslogv3.StreamAccessLogsMessage_Identifier{Node: node}
	_ = stream.Send(&accesslogv3.StreamAccessLogsMessage{Identifier: identifier})
	_, err = stream.CloseAndRecv()
	return err
}

func firstAnswer[Request, Response any, Stream interface {
	Send(*Request) error
	Recv() (*Response, error)
}](ctx context.Context, open func(context.Context, ...grpc.CallOption) (Stream, error), request *Request) error {
	stream, err := open(ctx)
	if err != nil {
		return err
	}
	_ = stream.Send(request) // a broken stream shows in Recv
	_, err = stream.Recv()
	return err
}
