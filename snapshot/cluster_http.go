package snapshot

import (
	"cmp"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// http1IdleTimeout has the proxy close an idle connection before its pod does, as gunicorn would after 2 s, and
// Node after 5 s. A POST that crossed the pod's close could not be retried.
const http1IdleTimeout = 1500 * time.Millisecond

// httpOptions says how a cluster speaks HTTP to its pods.
func (b *builder) httpOptions(isHTTP2 bool, policy traffic.ClusterPolicy) map[string]*anypb.Any {
	pool := policy.Pool
	options := upstreamHTTP1()
	idleTimeout := cmp.Or(pool.IdleTimeout, http1IdleTimeout)
	if isHTTP2 {
		options = http2(podHTTP2Options(pool.MaxStreams))
		// An HTTP/2 pod says which requests it did not take, and those are sent again.
		idleTimeout = pool.IdleTimeout
	}
	options.CommonHttpProtocolOptions = &corev3.HttpProtocolOptions{
		IdleTimeout:              durationOrNil(idleTimeout),
		MaxConnectionDuration:    durationOrNil(pool.MaxAge),
		MaxRequestsPerConnection: countOrNil(pool.RequestsPerConnection),
	}
	if tls := policy.TLS; tls.ByHost {
		options.UpstreamHttpProtocolOptions = &corev3.UpstreamHttpProtocolOptions{
			AutoSni:           true,
			AutoSanValidation: tls.Names == "" && !tls.SkipVerify,
		}
	}
	if policy.Copies {
		boundCopyStreams(options)
	}
	return protocolOptions(b.pack(options))
}

func upstreamHTTP1() *upstreamv3.HttpProtocolOptions {
	return &upstreamv3.HttpProtocolOptions{UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{
				HttpProtocolOptions: &corev3.Http1ProtocolOptions{},
			},
		},
	}}
}

func http2(options *corev3.Http2ProtocolOptions) *upstreamv3.HttpProtocolOptions {
	return &upstreamv3.HttpProtocolOptions{UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{
				Http2ProtocolOptions: options,
			},
		},
	}}
}

func protocolOptions(options *anypb.Any) map[string]*anypb.Any {
	return map[string]*anypb.Any{string(options.MessageName()): options}
}
