package telemetry

import "time"

var (
	ownExpiry = describe("certificate_expiry_timestamp_seconds",
		"When this replica's certificate expires. It is absent without TLS.")
	proxyExpiry = describe("proxy_certificate_expiry_timestamp_seconds",
		"The first expiry among the certificates, CAs included, that this replica's proxies connected with.", "gateway")
)

func (c collector) certificates(out scrape) {
	if c.CertificateExpiry != nil {
		out.gauge(ownExpiry, float64(c.CertificateExpiry().Unix()))
	}
	first := map[string]time.Time{}
	for _, p := range c.source.Proxies() {
		if !p.Connected || p.CertificateExpiry.IsZero() {
			continue
		}
		if known, ok := first[p.Gateway]; !ok || p.CertificateExpiry.Before(known) {
			first[p.Gateway] = p.CertificateExpiry
		}
	}
	for gateway, expiry := range first {
		out.gauge(proxyExpiry, float64(expiry.Unix()), gateway)
	}
}
