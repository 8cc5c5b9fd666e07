# Every field of the settings. It takes two gateways, as trustedHops and trustedRanges exclude each other.
gateways:
  default:
    accessLog: {enabled: false}
    trustedHops: 2
    proxyProtocol: true
  edge:
    accessLog:
      enabled: true
      fields: {user_agent: "%REQ(user-agent)%", upstream: ""}
    revisionHeader: x-revision
    trustedRanges: [10.0.0.0/8]
    hostOwners:
      shop.example.com: &owners [shop]
      "*.example.com": *owners
    filters:
      - name: envoy.filters.http.header_mutation
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
          mutations:
            response_mutations:
              - append: {header: {key: x-filtered, value: "yes"}}
      - name: envoy.filters.http.cdn_loop
        typed_config:
          "@type": type.googleapis.com/xds.type.v3.TypedStruct
          type_url: type.googleapis.com/envoy.extensions.filters.http.cdn_loop.v3.CdnLoopConfig
          value: {cdn_id: shop}
    tracing:
      random_sampling: {value: 1}
      provider:
        name: envoy.tracers.opentelemetry
        typed_config:
          "@type": type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig
          service_name: gateway
          grpc_service: {envoy_grpc: {cluster_name: collector}}
    clusters:
      - name: collector
        type: STATIC
        typed_extension_protocol_options:
          envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
            "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
            explicit_http_config: {http2_protocol_options: {}}
        load_assignment:
          cluster_name: collector
          endpoints:
            - lb_endpoints:
                - endpoint: {address: {socket_address: {address: 127.0.0.9, port_value: 28081}}}
